/* The functions that lockbpf probes, and what a call to each means. */
#pragma once

#include <stddef.h>

#include "config/config.h"
#include "objfile/objfile.h"

enum function_op {
	OP_NONE,
	OP_ACQUIRE,
	OP_RELEASE,
	OP_COND_WAIT,
	OP_INIT,
	OP_DESTROY,
	/* Ways of leaving functions without a return. */
	OP_CATCH, /* its caller has been reached by an exception */
	OP_LONGJMP,
	OP_SWITCH, /* to another fiber */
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
	/* A function may have these as well as an op. */
	FUNCTION_SPAN = 1 << 3,
	FUNCTION_CHECKPOINT = 1 << 4,
	/* Set by the planner. */
	FUNCTION_GLIBC = 1 << 5,      /* the lock's layout is known */
	FUNCTION_EXITS = 1 << 6,      /* its returns are probed too */
	FUNCTION_ALSO_INIT = 1 << 7,  /* a release that shares its code with the init function */
	FUNCTION_PLAIN = 1 << 8,      /* an acquire that can only return, and releases nothing */
	FUNCTION_JUMPS = 1 << 9,      /* it may end in a tail call */
	FUNCTION_DELEGATES = 1 << 10, /* to a function that may call lock functions */
	FUNCTION_LATE = 1 << 11,      /* it is probed after its atomic write */
};

struct lock_function {
	const char *name;
	enum function_op op;
	enum function_family family;
	unsigned int flags;
	int arg;			      /* the lock's position, or CONFIG_ARG_IMPLIED */
	const struct config_function *custom; /* FAMILY_CUSTOM */
	uint64_t lock_vaddr; /* if the compiler has built the lock's address into it; else 0 */
};

static inline bool function_may_fail(const struct lock_function *function)
{
	return function->op == OP_ACQUIRE && function->flags & (FUNCTION_TRY | FUNCTION_TIMED);
}

/* Whether the lock's memory says if the caller got it. Readers leave no trace there. */
static inline bool function_has_owner_field(const struct lock_function *function)
{
	return function->flags & FUNCTION_GLIBC && function->family != FAMILY_SPIN &&
	       !(function->flags & FUNCTION_SHARED);
}

/* Hot ones first: the governor counts only the first few functions apart. */
extern const struct lock_function pthread_functions[];
extern const size_t pthread_function_count;

/* Probed only for a config with spans or locks of its own. */
extern const struct lock_function escape_functions[];
extern const size_t escape_function_count;

/* Whether the library function @name is sure to return, if it lets the program go on at all. */
bool is_plain_function(const char *name);
/* Whether it is over so soon, and called so often, that a tail call to it is not worth following.
 */
bool is_brief_function(const char *name);

/* Whether @name, perhaps with leading underscores, is one of them. */
bool is_pthread_function(const char *name);

/* What a function that has @role in @custom does. */
struct lock_function custom_function(const struct config_function *custom, enum config_role role);

/* Whether a path, or a soname, is that of glibc's libc or libpthread, or of musl. */
bool is_libc_path(const char *path);
/* Whether the C library in @file, be it the library or a static program, is glibc. */
bool is_glibc(const struct objfile *file);
