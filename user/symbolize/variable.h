/* The class names of locks in static storage. */
#pragma once

#include "symbolize/debug_info.h"

/*
 * The name of the lock at @vaddr, from the symbols of @file and from @info, which may be NULL.
 * NULL if no variable covers it. Free it with g_free().
 */
char *variable_lock_name(struct objfile *file, struct debug_info *info, uint64_t vaddr);
