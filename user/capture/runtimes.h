/* What lockbpf knows of the locks of C libraries and language runtimes: the rows, and no logic. */
#pragma once

#include "capture/classify.h"

/* Shell globs, ending in NULL, over names without leading underscores or Rust's opening "<". */
typedef const char *const *globs;

struct wait_rule {
	globs functions; /* one of the lock's frames is, or was called as, one of these; or NULL */
	uint32_t when;	 /* the traits that it needs */
	struct wait_class class;
	globs callers; /* the module or the function of the frame above the lock's; or NULL */
};

struct library_rule {
	globs functions;
	uint32_t when;
	enum trait sleeps_on;
	enum lock_kind kind;
	uint32_t flags;
};

/* The innermost function that matches decides, by its first row. Ends with NULL functions. */
extern const struct library_rule library_rules[];
/* The C library's frames, where it is linked statically. */
extern const globs library_functions;

/*
 * A runtime's frames are those that follow the C library's without a break and are in one of its
 * modules, have one of its functions' names, or have no name but were called by such a frame.
 */
struct runtime {
	globs functions, modules;
	globs stripped; /* modules in which an unnamed frame that makes the system call counts */
	const struct wait_rule *rules; /* the first that matches decides */
	size_t rule_count;
};

/* The first runtime with a rule that matches decides. */
extern const struct runtime runtimes[];
extern const size_t runtime_count;

/* An exported function that hands over to others, which have no name in a stripped file. */
struct anchor {
	const char *function;
	unsigned int calls; /* how many calls away they may be; jumps are free */
};

extern const struct anchor anchors[]; /* ends with a NULL function */

/* How to make a JIT name its code and keep frame pointers. */
struct jit_advice {
	globs modules; /* NULL in the last row, which is for any other JIT */
	const char *note;
};

extern const struct jit_advice jit_advice[];
extern const char interpreter_note[];

bool globs_match(globs patterns, const char *name);
