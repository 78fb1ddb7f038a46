#include "capture/classify.h"

#include <glib.h>
#include <linux/futex.h>
#include <string.h>

#include "glibc_locks.h"
#include "probe/functions.h"

enum when {
	ALWAYS,
	/* glibc sleeps on a condition with FUTEX_WAIT_BITSET, and on the mutex with other ops. */
	RETAKING,
};

struct wait_rule {
	const char *function; /* a glob, for the name without glibc's internal prefixes */
	enum lock_kind kind;
	uint32_t flags;
	enum when when;
};

/* The innermost function that matches decides, by its first row. */
static const struct wait_rule rules[] = {
	{ "pthread_mutex_*lock*", LOCK_MUTEX, 0, ALWAYS },
	{ "pthread_rwlock_*rdlock*", LOCK_RWLOCK, EVENT_SHARED, ALWAYS },
	{ "pthread_rwlock_*wrlock*", LOCK_RWLOCK, 0, ALWAYS },
	{ "mtx_*lock", LOCK_MUTEX, 0, ALWAYS },
	{ "pthread_cond_*wait*", LOCK_MUTEX, 0, RETAKING },
	{ "pthread_cond_*wait*", LOCK_NONE, 0, ALWAYS },
	{ "pthread_*join*", LOCK_NONE, 0, ALWAYS },
	{ "thrd_join", LOCK_NONE, 0, ALWAYS },
	{ "pthread_barrier_wait", LOCK_NONE, 0, ALWAYS },
	{ "*sem_*wait*", LOCK_NONE, 0, ALWAYS },
};

static const char *plain_name(const char *function)
{
	function += strspn(function, "_");
	if (g_str_has_prefix(function, "GI_"))
		function += 2 + strspn(function + 2, "_");
	return function;
}

bool classify_is_library(const struct frame *frame)
{
	static const char *const functions[] = {
		"pthread_*", "lll_*",  "futex_*",	"futex",	 "mtx_*",      "cnd_*",
		"thrd_*",    "sem_*",  "new_sem_wait*", "do_futex_wait", "timedwait*", "syscall",
		"syscall_*", "cp_end", "cp_begin",	"wake",
	};

	if (frame->module && is_libc_path(frame->module->name))
		return true;
	for (size_t i = 0; frame->function && i < G_N_ELEMENTS(functions); i++) {
		if (g_pattern_match_simple(functions[i], plain_name(frame->function)))
			return true;
	}
	return false;
}

static const struct wait_rule *rule_for(const char *function, bool retaking)
{
	for (size_t i = 0; function && i < G_N_ELEMENTS(rules); i++) {
		if ((rules[i].when == ALWAYS || retaking) &&
		    g_pattern_match_simple(rules[i].function, plain_name(function)))
			return &rules[i];
	}
	return NULL;
}

struct wait_class classify_wait(const struct wait_evidence *evidence, uint32_t futex_op)
{
	bool retaking = evidence->glibc && (futex_op & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET;
	struct wait_class class = { .kind = LOCK_FUTEX, .depth = evidence->library_depth };
	const struct wait_rule *rule = NULL;

	for (uint32_t i = 0; !rule && i < evidence->library_depth; i++)
		rule = rule_for(evidence->stack->frames[i]->function, retaking);
	rule = rule ?: rule_for(evidence->entry, retaking);
	if (!rule)
		return class;
	class.kind = rule->kind;
	class.flags = rule->flags;
	if (evidence->glibc && rule->kind == LOCK_MUTEX)
		class.owner = OWNER_GLIBC_MUTEX;
	if (evidence->glibc && rule->kind == LOCK_RWLOCK)
		class.owner = OWNER_GLIBC_RWLOCK;
	return class;
}

/* Threads sleep on one of three words. Only `readers` can hold more than two bits. */
static uint64_t rwlock_futex_offset(const struct wire_sleep *sleep)
{
	if (sleep->futex % 8)
		return offsetof(struct glibc_rwlock, writers_futex);
	return sleep->futex_value > 3 ? 0 : offsetof(struct glibc_rwlock, phase_futex);
}

uint64_t classify_lock_address(const struct wait_class *class, const struct wire_sleep *sleep)
{
	if (class->owner == OWNER_GLIBC_RWLOCK)
		return sleep->futex - rwlock_futex_offset(sleep);
	if (class->kind == LOCK_MUTEX && class->owner == OWNER_NONE)
		return sleep->futex - sizeof(int); /* musl has the mutex's type first */
	return sleep->futex;
}

uint32_t classify_owner(enum owner_field owner, const struct wire_sleep *sleep,
			const uint32_t words[FUTEX_WORDS])
{
	struct glibc_mutex mutex;
	size_t index;

	if (owner == OWNER_GLIBC_MUTEX) {
		memcpy(&mutex, words, sizeof(mutex));
		return mutex.word ? glibc_mutex_owner(&mutex) : 0;
	}
	index = (offsetof(struct glibc_rwlock, writer) - rwlock_futex_offset(sleep)) /
		sizeof(*words);
	return owner == OWNER_GLIBC_RWLOCK && index < FUTEX_WORDS ? words[index] : 0;
}
