/*
 * The stack repository: strings, modules, frames and stacks, each stored once.
 *
 * Everything returned is interned by comparing contents and lives as long as the catalog, so two
 * things are equal exactly when their pointers are. Ids are dense, from 1, for use as indexes.
 *
 * Any thread may add strings. Only one at a time may add anything else.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Frames in a stack once inlined calls are expanded. */
#define STACK_MAX_DEPTH 512

struct module {
	uint32_t id;
	const char *path;     /* as the target saw it */
	const char *name;     /* the last component of the path */
	const char *build_id; /* hex; NULL if the file has none */
};

enum frame_type {
	FRAME_NATIVE,
	FRAME_INLINED, /* inlined into the next frame, whose module and offset it shares */
	FRAME_JIT,
	FRAME_INTERPRETED,
};

struct frame {
	uint32_t id;
	enum frame_type type;
	const char *function;	     /* demangled; NULL if no symbol covers the address */
	const char *file;	     /* NULL if unknown */
	uint32_t line;		     /* 0 if unknown */
	const struct module *module; /* NULL outside any file */
	uint64_t offset; /* the return address: the module's ELF vaddr, or absolute without one */
};

enum stack_end {
	STACK_ROOT,	 /* the walk reached the thread's start */
	STACK_TRUNCATED, /* deeper than the limit */
	STACK_BROKEN,	 /* the walk met a frame that it could not pass */
	STACK_SITE,	 /* only the innermost frames were asked for */
};

/* Innermost first, starting at the caller of the lock function. Never empty. */
struct stack {
	uint32_t id;
	enum stack_end end;
	uint32_t depth;
	const struct frame *frames[];
};

struct catalog;

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);

/* NULL gives NULL. The bytes come from the target: they need not be UTF-8, or printable. */
const char *catalog_string(struct catalog *catalog, const char *text);
const struct module *catalog_module(struct catalog *catalog, const char *path,
				    const char *build_id);
/* Ignores @frame's id and interns its strings. */
const struct frame *catalog_frame(struct catalog *catalog, const struct frame *frame);
/* A @depth of 0 gives NULL; past STACK_MAX_DEPTH the stack is cut and marked truncated. */
const struct stack *catalog_stack(struct catalog *catalog, const struct frame *const *frames,
				  size_t depth, enum stack_end end);

/* "native", "inlined", "jit" or "interpreted". */
const char *frame_type_name(enum frame_type type);
