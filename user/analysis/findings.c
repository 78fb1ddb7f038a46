/* Hands each hook of the replay to the checks that need it, and gathers what they found. */
#include "analysis/findings.h"

#include "analysis/deadlock.h"
#include "analysis/hierarchy.h"
#include "analysis/misuse.h"
#include "analysis/order.h"
#include "analysis/order_watch.h"

struct findings {
	struct replay *replay;
	struct violations *violations;
	struct order *order;
	struct hierarchy *hierarchy;
	struct deadlocks *deadlocks;
	GPtrArray *listed;
	bool ended; /* no trace is under way */
};

const char *severity_name(enum severity severity)
{
	static const char *const names[] = {
		[SEVERITY_NOTE] = "note",
		[SEVERITY_WARNING] = "warning",
		[SEVERITY_ERROR] = "error",
	};

	return names[severity];
}

const char *finding_kind_name(enum finding_kind kind)
{
	static const char *const names[] = {
		[FINDING_DEADLOCK] = "deadlock",
		[FINDING_ORDER_CYCLE] = "order-cycle",
		[FINDING_HIERARCHY] = "hierarchy",
		[FINDING_ASSERTION] = "assertion",
		[FINDING_RECURSIVE_LEAF] = "recursive-leaf",
		[FINDING_RELEASE_ORDER] = "release-order",
		[FINDING_RELEASE_UNHELD] = "release-unheld",
		[FINDING_DESTROY_HELD] = "destroy-held",
		[FINDING_EXIT_HOLDING] = "exit-holding",
		[FINDING_WAIT_HOLDING] = "wait-holding",
	};

	return names[kind];
}

struct findings *findings_new(struct replay *replay)
{
	struct findings *findings = g_new0(struct findings, 1);

	findings->replay = replay;
	findings->violations = violations_new(replay);
	findings->order = order_new(replay);
	findings->hierarchy = hierarchy_new(replay, findings->violations);
	findings->deadlocks = deadlocks_new(replay);
	findings->listed = g_ptr_array_new();
	return findings;
}

void findings_free(struct findings *findings)
{
	g_ptr_array_unref(findings->listed);
	deadlocks_free(findings->deadlocks);
	hierarchy_free(findings->hierarchy);
	order_free(findings->order);
	violations_free(findings->violations);
	g_free(findings);
}

void findings_trace_end(struct findings *findings)
{
	findings->ended = true;
	order_trace_end(findings->order);
	deadlocks_trace_end(findings->deadlocks);
}

void findings_thread_start(struct findings *findings, struct thread *thread)
{
	findings->ended = false;
	life_begin(thread);
	deadlocks_thread_start(findings->deadlocks, thread);
}

void findings_thread_exit(struct findings *findings, struct thread *thread, bool dying)
{
	if (!dying)
		misuse_exit(findings->violations, thread);
	deadlocks_thread_exit(findings->deadlocks, thread, dying);
	life_end(thread, dying, findings->replay->now_ns);
}

void findings_thread_gap(struct findings *findings, struct thread *thread)
{
	watch_gap(thread, findings->replay->now_ns);
}

void findings_attempt(struct findings *findings, struct hold *attempt)
{
	struct life *life = attempt->thread->order;

	/* A retaken lock keeps its place in the order of release. */
	attempt->order = attempt->retake ? life->waited_hold : ++life->acquisitions;
	misuse_attempt(findings->violations, attempt);
	hierarchy_attempt(findings->hierarchy, attempt);
	order_attempt(findings->order, attempt);
}

/* @thread gave up @lock, by a release or a condition wait, without a listed hold. */
static void release_unlisted(struct findings *findings, struct thread *thread, struct lock *lock,
			     const struct event *event)
{
	struct class_facts *facts = class_facts(lock->cls);
	/* The other thread's attempt may not be a listed hold yet. */
	bool held_by_another = lock->holders ? !(lock->holders->flags & EVENT_SHARED)
					     : thread->complete && lock->users;

	if (event->flags & EVENT_NO_EFFECT || findings->replay->trace->source == TRACE_MONO)
		return;
	if (held_by_another && !facts->handed_off) {
		facts->handed_off = true;
		replay_note(
			findings->replay,
			"%s is released by threads that did not take it, so it is treated as a semaphore: it is in no cycle or deadlock.",
			lock->cls->public.name);
	}
	if (!held_by_another && !thread->complete)
		watch_late_release(thread, lock, findings->replay->now_ns);
}

void findings_release(struct findings *findings, struct thread *thread, struct lock *lock,
		      struct hold *hold, const struct event *event)
{
	bool reported = hierarchy_release(findings->hierarchy, thread, lock, event);

	if (hold) {
		watch_call(thread, findings->replay->now_ns);
		order_release(findings->order, hold);
		return;
	}
	if (!reported)
		misuse_unheld(findings->violations, thread, lock, event);
	release_unlisted(findings, thread, lock, event);
}

void findings_cond_wait(struct findings *findings, struct thread *thread, struct lock *lock,
			struct hold *hold, const struct event *event)
{
	struct life *life = thread->order;

	life->waited_hold = hold ? hold->order : 0;
	misuse_cond_wait(findings->violations, thread, lock, event);
	if (hold)
		return;
	misuse_unheld(findings->violations, thread, lock, event);
	release_unlisted(findings, thread, lock, event);
}

void findings_destroy(struct findings *findings, struct thread *thread, struct lock *lock,
		      const struct event *event)
{
	misuse_destroy(findings->violations, thread, lock, event);
}

void findings_lock_retired(struct findings *findings, struct lock *lock)
{
	order_lock_retired(findings->order, lock);
}

void findings_assert(struct findings *findings, struct thread *thread, struct lock *lock,
		     const struct event *event)
{
	hierarchy_assert(findings->hierarchy, thread, lock, event);
}

void findings_checkpoint(struct findings *findings, struct thread *thread,
			 const struct event *event)
{
	hierarchy_checkpoint(findings->hierarchy, thread, event);
}

void findings_blocked(struct findings *findings, struct thread *thread, struct lock *lock,
		      const struct event *event)
{
	deadlocks_blocked(findings->deadlocks, thread, lock, event);
}

void findings_snapshot(struct findings *findings)
{
	deadlocks_snapshot(findings->deadlocks);
}

/* The sort is stable, and each check lists its findings in an order that the trace decides. */
static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = *(struct finding *const *)left;
	const struct finding *b = *(struct finding *const *)right;

	return SORT_DESCENDING(a->severity, b->severity) ?: SORT_ASCENDING(a->kind, b->kind);
}

void findings_fill(struct findings *findings, struct result *result)
{
	GPtrArray *listed = findings->listed;

	g_ptr_array_set_size(listed, 0);
	deadlocks_list(findings->deadlocks, listed);
	violations_list(findings->violations, listed);
	order_fill(findings->order, listed, result);
	g_ptr_array_sort(listed, compare_findings);
	result->findings = (const struct finding **)listed->pdata;
	result->finding_count = listed->len;
	/* Until the end, an entry may yet be used. */
	if (findings->ended)
		hierarchy_add_notes(findings->hierarchy);
}
