/* Where a function's code takes its argument, and where it goes on to. */
#pragma once

#include <glib.h>

#include "objfile/objfile.h"

/*
 * The registers, as GPR_BIT()s, that still hold @function's first argument when the call that ends
 * at @return_vaddr returns.
 */
uint32_t flow_argument_holders(struct objfile *file, const struct symbol *function,
			       uint64_t return_vaddr);

/* How many bytes below its CFA the frame at @vaddr has saved its caller's @gpr; 0 if it has not. */
uint32_t flow_saved_depth(struct objfile *file, uint64_t vaddr, unsigned int gpr);

/*
 * Adds to @starts (of uint64_t) the functions that the one at @vaddr leads to by direct jumps and
 * by at most @calls direct calls.
 */
void flow_reach(struct objfile *file, uint64_t vaddr, unsigned int calls, GArray *starts);
