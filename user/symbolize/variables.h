/* The class names of locks in static storage. */
#pragma once

#include "symbolize/debug_info.h"

struct variables;

/* Names the locks that the symbols of @file cover. @info may be NULL. Both must outlive it. */
struct variables *variables_new(struct objfile *file, struct debug_info *info);
void variables_free(struct variables *variables);

/* NULL if no variable covers @vaddr. Lives as long as @variables. */
const char *variables_lock_name(struct variables *variables, uint64_t vaddr);
