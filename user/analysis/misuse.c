/*
 * Misuse of single locks. A listed hold is always real, so only a finding that rests on the
 * absence of one needs the thread's held set to be complete.
 */
#include "analysis/misuse.h"

void misuse_unheld(struct violations *violations, const struct thread *thread,
		   const struct lock *lock, const struct event *event)
{
	const struct hold *holder = lock->holders;
	bool owned_by_another = holder && !(holder->flags & EVENT_SHARED);
	struct violation violation = {
		.kind = FINDING_RELEASE_UNHELD,
		.severity = SEVERITY_WARNING,
		.thread = thread,
		.wants = lock->cls,
		.stack = event->stack,
	};

	if (!thread->complete && !owned_by_another)
		return;
	violations_add(violations, &violation, "The thread released a lock that it did not hold.");
}

void misuse_attempt(struct violations *violations, const struct hold *attempt)
{
	const uint32_t queued_reader = EVENT_SHARED | EVENT_PREFER_WRITER;
	struct violation violation = {
		.kind = FINDING_ORDER_CYCLE,
		.severity = SEVERITY_WARNING,
		.reason = "recursive-read",
		.thread = attempt->thread,
		.wants = attempt->lock->cls,
		.stack = attempt->stack,
		.wanted_shared = true,
	};

	if ((attempt->flags & (queued_reader | EVENT_TRY | EVENT_TIMED)) != queued_reader)
		return;
	violation.held = replay_find_hold(attempt->thread, attempt->lock);
	if (violation.held && violation.held->flags & EVENT_SHARED)
		violations_add(
			violations, &violation,
			"This lock prefers writers: one that comes between the two reads blocks "
			"the second, and is blocked by the first.");
}

void misuse_cond_wait(struct violations *violations, const struct thread *thread,
		      const struct lock *lock, const struct event *event)
{
	struct violation violation = {
		.kind = FINDING_WAIT_HOLDING,
		.severity = SEVERITY_NOTE,
		.thread = thread,
		.wants = lock->cls,
		.stack = event->stack,
	};

	for (uint32_t i = 0; i < thread->held_count; i++) {
		violation.held = thread->held[i];
		if (violation.held->lock != lock && !violation.held->nested)
			violations_add(
				violations, &violation,
				"The other lock stays held for as long as the condition wait lasts.");
	}
}

void misuse_destroy(struct violations *violations, const struct thread *thread,
		    const struct lock *lock, const struct event *event)
{
	struct violation violation = {
		.kind = FINDING_DESTROY_HELD,
		.severity = SEVERITY_WARNING,
		.thread = thread,
		.held = lock->holders,
		.wants = lock->cls,
		.stack = event->stack,
	};

	/* A forked child may discard the locks that it was born holding. */
	if (violation.held && !violation.held->inherited)
		violations_add(violations, &violation, "The lock was destroyed while it was held.");
}

void misuse_exit(struct violations *violations, const struct thread *thread)
{
	struct violation violation = {
		.kind = FINDING_EXIT_HOLDING,
		.severity = SEVERITY_WARNING,
		.thread = thread,
	};

	for (uint32_t i = 0; i < thread->held_count; i++) {
		violation.held = thread->held[i];
		if (!violation.held->nested && !violation.held->inherited)
			violations_add(violations, &violation,
				       "The thread ended while it held the lock.");
	}
}
