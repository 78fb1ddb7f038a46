/* The functions that lockbpf probes, and what a call to each means. */
#pragma once

#include <stddef.h>

#include "config/config.h"
#include "objfile/objfile.h"

enum function_op {
	OP_ACQUIRE,
	OP_RELEASE,
	OP_COND_WAIT,
	OP_INIT,
	OP_DESTROY,
	OP_CHECKPOINT,
	OP_SPAN,
};

enum function_family {
	FAMILY_NONE,
	FAMILY_MUTEX,
	FAMILY_RWLOCK,
	FAMILY_SPIN,
	FAMILY_CUSTOM,
};

enum function_flag {
	FUNCTION_SHARED = 1 << 0,
	FUNCTION_TRY = 1 << 1,
	FUNCTION_TIMED = 1 << 2,
	/* Set by the planner. */
	FUNCTION_GLIBC = 1 << 3,     /* the lock's layout is known */
	FUNCTION_EXITS = 1 << 4,     /* its returns are probed too */
	FUNCTION_ALSO_INIT = 1 << 5, /* a release that shares its code with the init function */
	FUNCTION_BLIND = 1 << 6,     /* it can fail, and there is no telling whether it did */
};

struct lock_function {
	const char *name;
	enum function_op op;
	enum function_family family;
	unsigned int flags;
	int arg;			      /* the lock's position, or CONFIG_ARG_IMPLIED */
	const struct config_function *custom; /* FAMILY_CUSTOM */
};

/* Hot ones first: the governor counts only the first few functions apart. */
extern const struct lock_function pthread_functions[];
extern const size_t pthread_function_count;

/* Whether @name, perhaps with leading underscores, is one of them. */
bool is_pthread_function(const char *name);

/* What a function that has @role in @custom does. */
struct lock_function custom_function(const struct config_function *custom, enum config_role role,
				     const char *name);

/* Whether a path, or a soname, is that of glibc's libc or libpthread, or of musl. */
bool is_libc_path(const char *path);
/* Whether the C library in @file, be it the library or a static program, is glibc. */
bool is_glibc(const struct objfile *file);
