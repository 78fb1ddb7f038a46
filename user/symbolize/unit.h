/*
 * One compilation unit, read once into compact tables. They refer to entries by offset, and so
 * outlive libdw's own caches, which are several times their size.
 */
#pragma once

#include <glib.h>

#include "symbolize/debug_image.h"

struct unit {
	GArray *functions; /* range indexes that lead to entries */
	GArray *variables;
	GArray *lines;
	GPtrArray *files;
	uint64_t discarded_end; /* below this, the lines of discarded code mix with the others */
};

/* Copies paths into @strings. Adds to @cached_bytes about what libdw now keeps for the unit. */
struct unit *unit_new(struct debug_image *image, Dwarf_Die *root, GStringChunk *strings,
		      size_t *cached_bytes);
void unit_free(struct unit *unit);

/* The source file with DWARF's number @index, or NULL. */
const char *unit_file(const struct unit *unit, uint64_t index);
/* The source file of the instruction at @vaddr, or NULL; and its line, or 0. */
const char *unit_line(const struct unit *unit, uint64_t vaddr, uint32_t *line);
