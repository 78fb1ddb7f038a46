/* Address ranges, which may overlap, each leading to an offset in .debug_info. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct range {
	uint64_t start;
	uint64_t end;
	uint64_t reach; /* the furthest end of this range and those before it */
	Dwarf_Off offset;
};

/* Add the ranges, seal the index, then search it. Free it with g_array_unref(). */
GArray *range_index_new(void);
void range_index_add(GArray *index, uint64_t start, uint64_t end, Dwarf_Off offset);
/* Adds the code that @die describes. Returns the end of any that the linker discarded, or 0. */
uint64_t range_index_add_die(GArray *index, Dwarf_Die *die, Dwarf_Off offset);
void range_index_seal(GArray *index);

/* The ranges that cover @vaddr, the last to start first. Begin with a NULL @previous. */
const struct range *range_index_next(const GArray *index, uint64_t vaddr,
				     const struct range *previous);
