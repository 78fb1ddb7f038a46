/* What a file's DWARF says about an address. */
#pragma once

#include <glib.h>

#include "objfile/objfile.h"
#include "symbolize/debug_image.h"
#include "symbolize/member.h"
#include "symbolize/symbolizer.h"

struct debug_info;

struct source_frame {
	char *function;	  /* NULL if unknown */
	const char *file; /* the debug_info's; NULL if unknown */
	uint32_t line;
};

struct source_variable {
	char *name;    /* qualified; NULL if unknown */
	char *members; /* ".stats.lock", or ""; NULL if unknown */
	char *unit;    /* the base name of the source file that defines it; NULL if unknown */
	struct member_array array;
};

/* Takes @image, the DWARF of @file, over and indexes it: one pass over it. NULL if it is bad. */
struct debug_info *debug_info_new(struct debug_image *image, const struct objfile *file);
void debug_info_free(struct debug_info *info);

/*
 * The source_frames at @vaddr, outermost first: the function, then each call inlined there. Never
 * empty. @info may be NULL. Free it with g_array_unref().
 */
GArray *debug_info_frames(struct debug_info *info, uint64_t vaddr);

/* The variable that starts at @vaddr, and the lock @offset bytes into it. @info may be NULL. */
struct source_variable debug_info_variable(struct debug_info *info, uint64_t vaddr,
					   uint64_t offset);
void source_variable_clear(struct source_variable *variable);

/* As symbolizer_find_uses() and symbolizer_parameter(). @info may be NULL. */
void debug_info_find_uses(struct debug_info *info, const struct use_search *search);
struct source_parameter debug_info_parameter(struct debug_info *info, uint64_t vaddr, int position);
