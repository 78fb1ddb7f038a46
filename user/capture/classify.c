#include "capture/classify.h"

#include <glib.h>
#include <linux/futex.h>
#include <string.h>

#include "capture/runtimes.h"
#include "glibc_locks.h"
#include "probe/functions.h"

#define INNODB_WRITER (1U << 31)

static bool function_matches(globs patterns, const char *function)
{
	if (!function)
		return false;
	function += strspn(function, "_<");
	if (g_str_has_prefix(function, "GI_"))
		function += 2 + strspn(function + 2, "_");
	return globs_match(patterns, function);
}

static bool module_matches(globs patterns, const struct frame *frame)
{
	return frame->module && globs_match(patterns, frame->module->name);
}

static uint32_t frame_count(const struct evidence *evidence)
{
	return MIN(evidence->stack->depth, EVIDENCE_FRAMES);
}

/* The name that the frame at @index was called by. */
static const char *entry_of(const struct evidence *evidence, uint32_t index)
{
	if (index + 1 >= frame_count(evidence) ||
	    evidence->stack->frames[index]->type == FRAME_INLINED)
		return NULL;
	return evidence->clues[index + 1].called;
}

/* Whether the frame at @index goes by one of @patterns, under any of its names. */
static bool frame_matches(globs patterns, const struct evidence *evidence, uint32_t index)
{
	return function_matches(patterns, evidence->stack->frames[index]->function) ||
	       function_matches(patterns, evidence->clues[index].origin) ||
	       function_matches(patterns, entry_of(evidence, index));
}

/* The C library's frames */

static bool is_in_libc(const struct frame *frame)
{
	return frame->module && is_libc_path(frame->module->name);
}

bool classify_is_lock_code(const struct frame *frame, const struct runtime *runtime)
{
	return is_in_libc(frame) || function_matches(library_functions, frame->function) ||
	       (runtime && (module_matches(runtime->modules, frame) ||
			    function_matches(runtime->functions, frame->function)));
}

/* Inlined frames go with the real one that they are part of. */
static uint32_t library_depth(const struct evidence *evidence)
{
	uint32_t depth = 0;

	for (uint32_t i = 0; i < frame_count(evidence); i++) {
		const struct frame *frame = evidence->stack->frames[i];

		if (frame->type == FRAME_INLINED)
			continue;
		if (!classify_is_lock_code(frame, NULL))
			break;
		depth = i + 1;
	}
	return depth;
}

static const struct library_rule *library_rule_for(const struct evidence *evidence, uint32_t depth,
						   uint32_t traits)
{
	for (uint32_t i = 0; i < depth; i++) {
		for (const struct library_rule *rule = library_rules; rule->functions; rule++) {
			if (!(rule->when & ~traits) && frame_matches(rule->functions, evidence, i))
				return rule;
		}
	}
	return NULL;
}

static enum lock_layout pthread_layout(enum trait sleeps_on, bool glibc)
{
	if (sleeps_on == ON_MUTEX)
		return glibc ? LAYOUT_GLIBC_MUTEX : LAYOUT_MUSL_MUTEX;
	return sleeps_on == ON_RWLOCK && glibc ? LAYOUT_GLIBC_RWLOCK : LAYOUT_FUTEX;
}

/* A program's own function may have a name that makes it look like the library's. */
static bool sleeps_in_libc(const struct evidence *evidence, uint32_t depth)
{
	static const char *const sleepers[] = { "lll_lock_wait_private", "lockfile", NULL };

	for (uint32_t i = 0; i < depth; i++) {
		if (is_in_libc(evidence->stack->frames[i]) || frame_matches(sleepers, evidence, i))
			return true;
	}
	return false;
}

/* What the C library's frames alone say. Adds how the thread sleeps to @traits. */
static struct wait_class library_class(const struct evidence *evidence, uint32_t *traits)
{
	struct wait_class class = { .kind = LOCK_FUTEX, .depth = library_depth(evidence) };
	const struct library_rule *rule =
		library_rule_for(evidence, class.depth, evidence->glibc ? *traits : 0);

	if (rule) {
		*traits |= rule->sleeps_on;
		class.kind = rule->kind;
		class.flags = rule->flags;
		class.layout = pthread_layout(rule->sleeps_on, evidence->glibc);
	} else if (sleeps_in_libc(evidence, class.depth)) {
		*traits |= ON_LIBC_LOCK;
		if (evidence->glibc && *traits & PLAIN_WAIT && *traits & VALUE_TWO)
			class.kind = LOCK_LIBC;
	} else {
		*traits |= ON_FUTEX;
	}
	return class;
}

/* A runtime's frames */

static bool is_runtime_frame(const struct evidence *evidence, uint32_t index,
			     const struct runtime *runtime)
{
	const struct frame *const *frames = evidence->stack->frames;

	for (; index < frame_count(evidence); index++) {
		if (module_matches(runtime->modules, frames[index]) ||
		    frame_matches(runtime->functions, evidence, index))
			return true;
		if (frames[index]->function || !frames[index]->module ||
		    index + 1 == frame_count(evidence) ||
		    frames[index]->module != frames[index + 1]->module)
			break;
	}
	return false;
}

static uint32_t runtime_depth(const struct evidence *evidence, uint32_t depth,
			      const struct runtime *runtime)
{
	const struct frame *const *frames = evidence->stack->frames;

	if (depth < frame_count(evidence) && !frames[depth]->function &&
	    module_matches(runtime->stripped, frames[depth]))
		return depth + 1;
	while (is_runtime_frame(evidence, depth, runtime))
		depth++;
	return depth;
}

uint32_t classify_depth(const struct evidence *evidence, const struct runtime *runtime)
{
	uint32_t depth = library_depth(evidence);

	return runtime ? runtime_depth(evidence, depth, runtime) : depth;
}

static bool rule_matches(const struct wait_rule *rule, const struct evidence *evidence,
			 uint32_t depth, uint32_t traits)
{
	if (rule->when & ~traits)
		return false;
	if (rule->callers && (depth == frame_count(evidence) ||
			      !(module_matches(rule->callers, evidence->stack->frames[depth]) ||
				frame_matches(rule->callers, evidence, depth))))
		return false;
	if (!rule->functions || function_matches(rule->functions, evidence->clues[0].called))
		return true;
	for (uint32_t i = 0; i < depth; i++) {
		if (frame_matches(rule->functions, evidence, i))
			return true;
	}
	return false;
}

/* @base, as the first runtime with something to say of it has it. */
static struct wait_class runtime_class(const struct evidence *evidence, uint32_t traits,
				       struct wait_class base)
{
	for (const struct runtime *runtime = runtimes; runtime < runtimes + runtime_count;
	     runtime++) {
		uint32_t depth = runtime_depth(evidence, base.depth, runtime);
		uint32_t all_traits = traits | (depth > base.depth ? IN_RUNTIME : 0);

		for (size_t i = 0; i < runtime->rule_count; i++) {
			struct wait_class class = runtime->rules[i].class;

			if (!rule_matches(&runtime->rules[i], evidence, depth, all_traits))
				continue;
			class.flags |= base.flags;
			class.layout = class.layout ?: base.layout;
			class.runtime = runtime;
			class.depth = depth;
			return class;
		}
	}
	return base;
}

uint32_t classify_traits(const struct wire_sleep *sleep)
{
	uint32_t traits = sleep->futex_value ? VALUE_NONZERO : VALUE_ZERO;

	if (sleep->futex_value == 2)
		traits |= VALUE_TWO;
	if (sleep->futex_value == UINT32_MAX)
		traits |= VALUE_MINUS_ONE;
	if ((sleep->futex_op & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
		traits |= PLAIN_WAIT;
	return traits;
}

struct wait_class classify_wait(const struct evidence *evidence, uint32_t traits)
{
	struct wait_class class = library_class(evidence, &traits);

	class.cut_short = evidence->stack->end == STACK_BROKEN &&
			  class.depth == evidence->stack->depth &&
			  (class.kind == LOCK_LIBC || class.kind == LOCK_FUTEX);
	return runtime_class(evidence, traits | (evidence->go ? IN_GO : 0), class);
}

struct wait_class classify_call(const struct evidence *evidence)
{
	return runtime_class(evidence, IN_CALL | ON_MUTEX | ON_RWLOCK,
			     (struct wait_class){ .depth = library_depth(evidence) });
}

/* Layouts */

/* Threads sleep on one of three words. Only `readers` can hold more than two bits. */
static uint64_t rwlock_futex_offset(const struct wire_sleep *sleep)
{
	if (sleep->futex % 8)
		return offsetof(struct glibc_rwlock, writers_futex);
	return sleep->futex_value > 3 ? 0 : offsetof(struct glibc_rwlock, phase_futex);
}

uint64_t classify_lock_address(enum lock_layout layout, const struct wire_sleep *sleep)
{
	switch (layout) {
	case LAYOUT_GLIBC_RWLOCK:
		return sleep->futex - rwlock_futex_offset(sleep);
	case LAYOUT_MUSL_MUTEX: /* its type comes first */
	case LAYOUT_RUST_WRITER:
		return sleep->futex - sizeof(uint32_t);
	case LAYOUT_CONDITION: /* glibc's waiters alternate between two adjacent words */
		return sleep->futex - sleep->futex % 8;
	case LAYOUT_INNODB_LATCH:
		return sleep->futex - (sleep->futex_value & INNODB_WRITER ? sleep->futex % 8 : 0);
	case LAYOUT_PARKED:
		return sleep->lock ?: sleep->futex;
	default:
		return sleep->futex;
	}
}

uint32_t classify_owner(enum lock_layout layout, const struct wire_sleep *sleep,
			const uint32_t words[FUTEX_WORDS])
{
	struct glibc_mutex mutex;
	size_t index;

	if (layout == LAYOUT_GLIBC_MUTEX) {
		memcpy(&mutex, words, sizeof(mutex));
		return mutex.word ? glibc_mutex_owner(&mutex) : 0;
	}
	index = (offsetof(struct glibc_rwlock, writer) - rwlock_futex_offset(sleep)) /
		sizeof(*words);
	return layout == LAYOUT_GLIBC_RWLOCK && index < FUTEX_WORDS ? words[index] : 0;
}
