/*
 * Names for addresses: functions, lines, inlined calls and variables, from a file's own tables or
 * its separate debug file. An address that no symbol covers gets no name.
 */
#pragma once

#include "objfile/objfile.h"
#include "recording/catalog.h"

struct symbolizer_options {
	const char *const
		*debug_dirs; /* searched before /usr/lib/debug; NULL-terminated, or NULL */
};

struct symbolizer;

struct symbolizer *symbolizer_new(struct catalog *catalog,
				  const struct symbolizer_options *options);
void symbolizer_free(struct symbolizer *symbolizer);

/*
 * Starts, in the background, to find and open the debug info of @file, which can take seconds.
 * Looks under @root_fd (the target's root; may be -1, and is not kept) and under our own root.
 * Returns whether that is done. Quick when repeated. The calls below wait for it.
 */
bool symbolizer_prepare(struct symbolizer *symbolizer, struct objfile *file, int root_fd);

/*
 * The frames at @vaddr, innermost first: inlined ones, then the native one. At least one. With
 * @is_return, @vaddr follows a call and the call itself is looked up. Each address is resolved
 * once; the array is the symbolizer's.
 */
const struct frame *const *symbolizer_frames(struct symbolizer *symbolizer, struct objfile *file,
					     uint64_t vaddr, bool is_return, size_t *count);

/*
 * The class name of a lock in static storage: "cache.lock", "shards.lock" for any element of an
 * array, or "module+0x1f00" where no symbol covers it. Interned in the catalog.
 */
const char *symbolizer_variable(struct symbolizer *symbolizer, struct objfile *file,
				uint64_t vaddr);

/* The separate debug file, whose symbols a stripped @file lacks; NULL if there is none. */
struct objfile *symbolizer_debug_file(struct symbolizer *symbolizer, struct objfile *file);

bool symbolizer_has_dwarf(struct symbolizer *symbolizer, struct objfile *file);

struct use_search {
	/* The units that have this code are searched whatever their size; the rest up to a limit.
	 */
	const uint64_t *vaddrs;
	size_t vaddr_count;
	void *context;
	bool (*is_wanted)(void *context, const char *function);
	/* @host calls @function, or has a copy of it. The names do not outlast the call. */
	void (*found)(void *context, const char *function, const char *host, bool inlined);
};

/* Finds in the DWARF of @file, if it has any, where some functions are used. */
void symbolizer_find_uses(struct symbolizer *symbolizer, struct objfile *file,
			  const struct use_search *search);

/* What the DWARF says of a pointer that a function takes. */
struct source_parameter {
	bool may_have_moved; /* the compiler has changed the function's parameters */
	int position;	     /* among the argument registers, if it stays in one; else -1 */
	uint64_t vaddr;	     /* its value, if that is a constant; else 0 */
	char *members; /* the path to a lock at the start of what it points to; NULL if unknown */
};

/* Parameter number @position of the function at @vaddr. Free its members with g_free(). */
struct source_parameter symbolizer_parameter(struct symbolizer *symbolizer, struct objfile *file,
					     uint64_t vaddr, int position);

/* The names that a JIT gives its code in /tmp/perf-PID.map, which grows as the process runs. */
struct perf_map;

/* The file must be a regular one under @root_fd, which is not kept, owned by @uid or root. */
struct perf_map *perf_map_new(struct catalog *catalog, int root_fd, uint32_t inner_pid,
			      uint32_t uid);
void perf_map_free(struct perf_map *map);
/* A jit or interpreted frame for the return address @address, or NULL if the map has none. */
const struct frame *perf_map_frame(struct perf_map *map, uint64_t address);
/* Changes whenever the map has gained a line, and so may have new answers. */
uint32_t perf_map_version(struct perf_map *map);
