#include "probe/needs.h"

#include <errno.h>

#include "objfile/body.h"

/* How many functions below an acquire are read before it is taken to be capable of anything. */
#define MAX_CALLEES 16

static bool is_plain_callee(struct objfile *file, const struct call_target *target, int *budget);

/* Whether the function can do nothing but return: not throw, switch fibers or release a lock. */
static bool is_plain(struct objfile *file, const struct symbol *function, int *budget)
{
	g_autofree struct call_target *callees = NULL;
	size_t count, tail_count;

	if (--*budget < 0 || !placement_callees(file, function, &callees, &count, &tail_count))
		return false;
	while (count && is_plain_callee(file, &callees[count - 1], budget))
		count--;
	return !count;
}

static bool is_plain_callee(struct objfile *file, const struct call_target *target, int *budget)
{
	struct symbol callee;

	if (target->import)
		return is_plain_function(target->import);
	if (!target->vaddr || !body_find(file, target->vaddr, &callee))
		return false;
	if (is_plain_function(callee.name))
		return true;
	return !is_brief_function(callee.name) && is_plain(file, &callee, budget);
}

/* Whether a tail call to @target can hit no probe in a deeper frame. */
static bool is_dead_end(struct objfile *file, const struct call_target *target)
{
	g_autofree struct call_target *callees = NULL;
	size_t count, tail_count;
	struct symbol callee;

	if (target->import)
		return is_plain_function(target->import) || is_brief_function(target->import);
	if (!target->vaddr || !body_find(file, target->vaddr, &callee))
		return false;
	if (is_pthread_function(callee.name))
		return true;
	if (!placement_callees(file, &callee, &callees, &count, &tail_count))
		return false;
	for (size_t i = 0; i < count; i++) {
		const char *import = callees[i].import;

		if (!import || !is_plain_function(import) || is_pthread_function(import))
			return false;
	}
	return true;
}

static unsigned int custom_flags(struct objfile *file, const struct choice *choice)
{
	g_autofree struct call_target *callees = NULL;
	int budget = MAX_CALLEES;
	unsigned int flags = 0;
	size_t count, tail_count;

	if (!placement_callees(file, &choice->symbol, &callees, &count, &tail_count))
		return FUNCTION_JUMPS;
	for (size_t i = count - tail_count; i < count; i++)
		flags |= FUNCTION_JUMPS | (is_dead_end(file, &callees[i]) ? 0 : FUNCTION_DELEGATES);
	if (choice->function.op == OP_ACQUIRE && is_plain(file, &choice->symbol, &budget))
		flags |= FUNCTION_PLAIN;
	return flags;
}

static bool can_be_held_twice(const struct config_function *custom)
{
	return custom->recursive || custom->roles[CONFIG_ACQUIRE_SHARED].glob ||
	       custom->roles[CONFIG_TRY_ACQUIRE_SHARED].glob;
}

static bool wants_exits(const struct lock_function *function, const struct placement *entry)
{
	if (function->flags & FUNCTION_SPAN)
		return true;
	if (function_may_fail(function))
		return !function_has_owner_field(function);
	if (!function->custom)
		return false;
	/* It will have left the stack, so nothing else would show which calls are its own. */
	if (function->flags & FUNCTION_DELEGATES)
		return true;
	/* Only an exit between them tells two calls from two turns of a loop. */
	if (entry->repeats && can_be_held_twice(function->custom))
		return true;
	return function->op == OP_ACQUIRE && !(function->flags & FUNCTION_PLAIN);
}

static unsigned int entry_flags(const struct lock_function *function, const struct placement *entry)
{
	bool locking = function->op == OP_ACQUIRE || function->op == OP_RELEASE;
	unsigned int flags = entry->repeats ? PROBE_REPEATS : 0;

	if (function->flags & (FUNCTION_SPAN | FUNCTION_CHECKPOINT) ||
	    (function->family != FAMILY_NONE && function->op != OP_RELEASE))
		flags |= PROBE_STACK;
	if (function->op == OP_ACQUIRE)
		flags |= PROBE_ACQUIRE;
	if (function->op == OP_LONGJMP)
		flags |= PROBE_LONGJMP;
	if (function_may_fail(function) && function_has_owner_field(function))
		flags |= PROBE_MAY_FAIL;
	if (locking && (function->family == FAMILY_SPIN || function->family == FAMILY_CUSTOM))
		flags |= PROBE_SPINS;
	if (function->flags & FUNCTION_GLIBC && function->op != OP_INIT) {
		if (function->family == FAMILY_MUTEX)
			flags |= PROBE_MUTEX;
		if (function->family == FAMILY_RWLOCK)
			flags |= PROBE_RWLOCK;
	}
	return flags;
}

/* A release is probed after its atomic write only if it must be: the next holder may be quicker. */
static int find_entry(struct objfile *file, const struct choice *choice, struct placement *entry,
		      struct error *err)
{
	const struct lock_function *function = &choice->function;
	int arg = function->lock_vaddr ? CONFIG_ARG_IMPLIED : function->arg;
	int ret = function->op == OP_ACQUIRE
			  ? -ENOTSUP
			  : placement_entry(file, &choice->symbol, arg, entry, err);

	if (ret && (function->op == OP_ACQUIRE || function->custom || function->op == OP_NONE))
		ret = placement_entry_or_late(file, &choice->symbol, arg, entry, err);
	/* The register holds whatever was there, which would make up a new lock at each call. */
	if (!ret && function->custom && entry->ignores_arg)
		return error_set(
			err, ENOTSUP,
			"cannot probe %s in %s: it makes no use of argument %d; check `arg`, which counts from 0",
			choice->symbol.name, objfile_path(file), arg);
	if (!ret &&
	    (entry->rule.cfa_offset > MAX_CFA_OFFSET || -entry->rule.bp_offset > MAX_BP_DEPTH))
		return error_set(err, E2BIG, "cannot probe %s in %s: its frame is too large",
				 choice->symbol.name, objfile_path(file));
	return ret;
}

/* A hit sends one register, so the lock and the outcome cannot both be read at one `ret`. */
static bool returns_at_entry(const struct needs *needs)
{
	return needs->exit_count && needs->exits[0].vaddr == needs->entry.vaddr &&
	       !needs->exits[0].tail_call;
}

int needs_find(struct objfile *file, const struct choice *choice, struct needs *needs,
	       struct error *err)
{
	struct lock_function *function = &needs->function;
	int ret;

	*needs = (struct needs){ .function = choice->function };
	ret = find_entry(file, choice, &needs->entry, err);
	if (ret)
		return ret;
	if (function->custom)
		function->flags |= custom_flags(file, choice);
	if (needs->entry.late)
		function->flags |= FUNCTION_LATE;
	needs->entry_flags = entry_flags(function, &needs->entry);
	if (!wants_exits(function, &needs->entry))
		return 0;

	ret = placement_exits(file, &choice->symbol, &needs->exits, &needs->exit_count, err);
	if (!ret && function_may_fail(function) && returns_at_entry(needs)) {
		g_clear_pointer(&needs->exits, g_free);
		needs->exit_count = 0;
		ret = error_set(
			err, ENOTSUP,
			"cannot probe %s in %s: it has no instruction to probe before its return",
			choice->symbol.name, objfile_path(file));
	}
	if (!ret)
		function->flags |= FUNCTION_EXITS;
	/* A pthread function's calls must still be seen, so that its releases make sense. */
	return function->flags & FUNCTION_SPAN || (function->custom && function_may_fail(function))
		       ? ret
		       : 0;
}
