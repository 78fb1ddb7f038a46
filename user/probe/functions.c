#include "probe/functions.h"

#include <glib.h>
#include <string.h>

#define ROW(name, op, family, flags, arg)                                                          \
	{                                                                                          \
		name, op, family, flags, arg, NULL, 0                                              \
	}

/* C11 and C++ locks are built on these. */
const struct lock_function pthread_functions[] = {
	ROW("pthread_mutex_lock", OP_ACQUIRE, FAMILY_MUTEX, 0, 0),
	ROW("pthread_mutex_unlock", OP_RELEASE, FAMILY_MUTEX, 0, 0),
	ROW("pthread_mutex_trylock", OP_ACQUIRE, FAMILY_MUTEX, FUNCTION_TRY, 0),
	ROW("pthread_mutex_timedlock", OP_ACQUIRE, FAMILY_MUTEX, FUNCTION_TIMED, 0),
	ROW("pthread_mutex_clocklock", OP_ACQUIRE, FAMILY_MUTEX, FUNCTION_TIMED, 0),
	ROW("pthread_mutex_init", OP_INIT, FAMILY_MUTEX, 0, 0),
	ROW("pthread_mutex_destroy", OP_DESTROY, FAMILY_MUTEX, 0, 0),

	ROW("pthread_cond_wait", OP_COND_WAIT, FAMILY_MUTEX, 0, 1),
	ROW("pthread_cond_timedwait", OP_COND_WAIT, FAMILY_MUTEX, FUNCTION_TIMED, 1),
	ROW("pthread_cond_clockwait", OP_COND_WAIT, FAMILY_MUTEX, FUNCTION_TIMED, 1),

	ROW("pthread_rwlock_rdlock", OP_ACQUIRE, FAMILY_RWLOCK, FUNCTION_SHARED, 0),
	ROW("pthread_rwlock_wrlock", OP_ACQUIRE, FAMILY_RWLOCK, 0, 0),
	ROW("pthread_rwlock_unlock", OP_RELEASE, FAMILY_RWLOCK, 0, 0),
	ROW("pthread_rwlock_tryrdlock", OP_ACQUIRE, FAMILY_RWLOCK, FUNCTION_SHARED | FUNCTION_TRY,
	    0),
	ROW("pthread_rwlock_trywrlock", OP_ACQUIRE, FAMILY_RWLOCK, FUNCTION_TRY, 0),
	ROW("pthread_rwlock_timedrdlock", OP_ACQUIRE, FAMILY_RWLOCK,
	    FUNCTION_SHARED | FUNCTION_TIMED, 0),
	ROW("pthread_rwlock_timedwrlock", OP_ACQUIRE, FAMILY_RWLOCK, FUNCTION_TIMED, 0),
	ROW("pthread_rwlock_clockrdlock", OP_ACQUIRE, FAMILY_RWLOCK,
	    FUNCTION_SHARED | FUNCTION_TIMED, 0),
	ROW("pthread_rwlock_clockwrlock", OP_ACQUIRE, FAMILY_RWLOCK, FUNCTION_TIMED, 0),
	ROW("pthread_rwlock_init", OP_INIT, FAMILY_RWLOCK, 0, 0),
	ROW("pthread_rwlock_destroy", OP_DESTROY, FAMILY_RWLOCK, 0, 0),

	ROW("pthread_spin_lock", OP_ACQUIRE, FAMILY_SPIN, 0, 0),
	ROW("pthread_spin_trylock", OP_ACQUIRE, FAMILY_SPIN, FUNCTION_TRY, 0),
	ROW("pthread_spin_unlock", OP_RELEASE, FAMILY_SPIN, 0, 0),
	ROW("pthread_spin_init", OP_INIT, FAMILY_SPIN, 0, 0),
	ROW("pthread_spin_destroy", OP_DESTROY, FAMILY_SPIN, 0, 0),
};

const size_t pthread_function_count = G_N_ELEMENTS(pthread_functions);

const struct lock_function escape_functions[] = {
	ROW("__cxa_begin_catch", OP_CATCH, FAMILY_NONE, 0, CONFIG_ARG_IMPLIED),
	ROW("_Unwind_Resume", OP_CATCH, FAMILY_NONE, 0, CONFIG_ARG_IMPLIED),
	ROW("siglongjmp", OP_LONGJMP, FAMILY_NONE, 0, 0),
	ROW("__longjmp_chk", OP_LONGJMP, FAMILY_NONE, 0, 0),
	ROW("swapcontext", OP_SWITCH, FAMILY_NONE, 0, CONFIG_ARG_IMPLIED),
	ROW("setcontext", OP_SWITCH, FAMILY_NONE, 0, CONFIG_ARG_IMPLIED),
	ROW("jump_fcontext", OP_SWITCH, FAMILY_NONE, 0, CONFIG_ARG_IMPLIED),
};

const size_t escape_function_count = G_N_ELEMENTS(escape_functions);

static bool matches_any(const char *const *patterns, const char *name)
{
	while (*patterns && !g_pattern_match_simple(*patterns, name))
		patterns++;
	return *patterns;
}

/* None is a cancellation point, or calls back into the program. */
bool is_plain_function(const char *name)
{
	static const char *const patterns[] = { "pthread_*_lock",
						"pthread_*_trylock",
						"pthread_*rdlock",
						"pthread_*wrlock",
						"pthread_self",
						"sched_yield",
						"syscall",
						"gettid",
						"clock_gettime",
						"errno_location",
						"tls_get_addr",
						"stack_chk_fail",
						"assert_fail",
						"abort",
						NULL };

	return matches_any(patterns, name + strspn(name, "_"));
}

bool is_brief_function(const char *name)
{
	static const char *const patterns[] = { "pthread_*_unlock",
						"pthread_cond_signal",
						"pthread_cond_broadcast",
						"sem_post",
						"free",
						"Zd?Pv*",
						NULL };

	return matches_any(patterns, name + strspn(name, "_"));
}

bool is_pthread_function(const char *name)
{
	name += strspn(name, "_");
	for (size_t i = 0; i < pthread_function_count; i++) {
		if (!strcmp(name, pthread_functions[i].name))
			return true;
	}
	return false;
}

struct lock_function custom_function(const struct config_function *custom, enum config_role role)
{
	static const struct {
		enum function_op op;
		unsigned int flags;
	} roles[CONFIG_ROLE_COUNT] = {
		[CONFIG_ACQUIRE] = { OP_ACQUIRE, 0 },
		[CONFIG_TRY_ACQUIRE] = { OP_ACQUIRE, FUNCTION_TRY },
		[CONFIG_ACQUIRE_SHARED] = { OP_ACQUIRE, FUNCTION_SHARED },
		[CONFIG_TRY_ACQUIRE_SHARED] = { OP_ACQUIRE, FUNCTION_SHARED | FUNCTION_TRY },
		[CONFIG_RELEASE] = { OP_RELEASE, 0 },
		[CONFIG_RELEASE_SHARED] = { OP_RELEASE, FUNCTION_SHARED },
		[CONFIG_INIT] = { OP_INIT, 0 },
		[CONFIG_DESTROY] = { OP_DESTROY, 0 },
	};

	return (struct lock_function){ .op = roles[role].op,
				       .family = FAMILY_CUSTOM,
				       .flags = roles[role].flags,
				       .arg = custom->arg,
				       .custom = custom };
}

bool is_libc_path(const char *path)
{
	static const char *const patterns[] = {
		"libc.so*",  "libc-2.*", "libpthread.so*", "libpthread-2.*", "libc.musl-*",
		"ld-musl-*", NULL
	};

	return matches_any(patterns, basename(path));
}

bool is_glibc(const struct objfile *file)
{
	return objfile_has_section(file, ".note.ABI-tag");
}
