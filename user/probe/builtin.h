/* Finds the functions that lockbpf knows by itself in a file, as struct choice. */
#pragma once

#include "probe/plan.h"

void builtin_find_locks(struct objfile *file, GArray *choices);
/* The ways out of a function, besides a return, that matter to @config. */
void builtin_find_escapes(struct objfile *file, const struct config *config, GArray *choices);
