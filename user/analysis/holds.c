/*
 * A lock call is seen before its effect, so an acquisition is first an attempt, and becomes a hold
 * when its thread is next seen. Until it lets go of an exclusive lock nobody else can, so at that
 * moment the lock's latest release is the previous holder's, and the hold began no earlier.
 *
 * Where the events contradict each other, some were missed: the doubtful hold is dropped, and its
 * thread's list is no longer complete.
 */
#include "analysis/holds.h"

#include "analysis/contention.h"
#include "analysis/coverage.h"
#include "analysis/findings.h"
#include "analysis/histogram.h"
#include "analysis/registry.h"

#define HOLD_FLAGS                                                                                 \
	(EVENT_SHARED | EVENT_TRY | EVENT_TIMED | EVENT_RECURSIVE | EVENT_PREFER_WRITER |          \
	 EVENT_ROBUST)

/* Mono's tracer logs a lock once it is taken, and its decoder follows each thread by itself. */
static bool is_mono(const struct replay *replay)
{
	return replay->trace->source == TRACE_MONO;
}

static struct hold *hold_new(struct replay *replay, struct thread *thread, struct lock *lock,
			     const struct stack *stack, uint32_t flags)
{
	struct hold *hold = replay->spare_holds;

	if (hold)
		replay->spare_holds = hold->next;
	else
		hold = g_new(struct hold, 1);
	*hold = (struct hold){
		.lock = lock,
		.thread = thread,
		.stack = stack,
		.since_ns = replay->now_ns,
		.flags = flags & HOLD_FLAGS,
		.nested = lock->holders && replay_find_hold(thread, lock),
		.handoffs = lock->handoffs,
		.start_known = true,
	};
	return hold;
}

static void hold_free(struct replay *replay, struct hold *hold)
{
	hold->next = replay->spare_holds;
	replay->spare_holds = hold;
}

void holds_free_spares(struct replay *replay)
{
	while (replay->spare_holds) {
		struct hold *hold = replay->spare_holds;

		replay->spare_holds = hold->next;
		g_free(hold);
	}
}

static void hold_link(struct hold *hold)
{
	struct thread *thread = hold->thread;
	struct lock *lock = hold->lock;

	if (thread->held_count == thread->held_capacity) {
		thread->held_capacity = MAX(8, thread->held_capacity * 2);
		thread->held = g_renew(struct hold *, thread->held, thread->held_capacity);
	}
	thread->held[thread->held_count++] = hold;
	hold->next = lock->holders;
	if (hold->next)
		hold->next->previous = hold;
	lock->holders = hold;
}

static void hold_unlink(struct hold *hold)
{
	struct thread *thread = hold->thread;
	struct hold *moved = NULL;

	/* The newest is the likeliest, so close the gap from that end. */
	for (uint32_t i = thread->held_count--; moved != hold;) {
		struct hold *newer = moved;

		moved = thread->held[--i];
		thread->held[i] = newer;
	}
	if (hold->next)
		hold->next->previous = hold->previous;
	if (hold->previous)
		hold->previous->next = hold->next;
	else
		hold->lock->holders = hold->next;
}

/* A hold that was cut short appears on the timeline, but would skew the statistics. */
static void hold_record(struct replay *replay, const struct hold *hold, bool whole)
{
	const struct analysis_options *options = replay->options;
	struct class_state *cls = hold->lock->cls;
	uint64_t start_ns = hold->since_ns, end_ns = replay->now_ns;

	if (hold->nested || !hold->thread->selected || !cls->selected || is_mono(replay))
		return;
	if (!hold->start_known && start_ns == end_ns)
		return;
	if (!coverage_clip(replay, &start_ns, &end_ns))
		return;
	if (whole)
		histogram_add(&cls->holds, end_ns - start_ns, 1);
	if (options->on_interval)
		options->on_interval(options->context,
				     &(struct interval){
					     .type = INTERVAL_HOLD,
					     .thread = hold->thread->ref,
					     .process = hold->thread->process->name,
					     .start_ns = start_ns,
					     .duration_ns = end_ns - start_ns,
					     .site = replay_site(replay, hold->stack),
					     .lock = &cls->public,
					     .address = hold->lock->address,
				     });
}

static void hold_end(struct replay *replay, struct hold *hold, bool whole)
{
	hold_record(replay, hold, whole);
	hold_unlink(hold);
	hold_free(replay, hold);
}

void holds_drop(struct replay *replay, struct hold *hold)
{
	hold->thread->complete = false;
	findings_thread_gap(replay->findings, hold->thread);
	hold_end(replay, hold, false);
}

static void attempt_drop(struct replay *replay, struct thread *thread)
{
	struct hold *attempt = g_steal_pointer(&thread->attempt);

	registry_put_lock(replay->registry, attempt->lock);
	hold_free(replay, attempt);
}

void holds_drop_all(struct replay *replay, struct thread *thread)
{
	if (thread->attempt)
		attempt_drop(replay, thread);
	while (thread->held_count)
		holds_drop(replay, thread->held[thread->held_count - 1]);
	thread->complete = false;
	thread->released_serial = thread->doubted_serial = 0;
}

void holds_forget(struct replay *replay, struct thread *thread)
{
	holds_drop_all(replay, thread);
	findings_thread_gap(replay->findings, thread);
}

void holds_inherit(struct replay *replay, struct thread *thread, struct lock *lock,
		   const struct hold *original)
{
	struct hold *hold = hold_new(replay, thread, lock, original->stack, original->flags);

	hold->inherited = true;
	hold_link(hold);
}

/* Drops the holds that cannot last if @hold has its lock. True if any was another thread's. */
static bool drop_rivals(struct replay *replay, struct hold *hold)
{
	struct lock *lock = hold->lock;
	bool disputed = false;

	while (lock->holders) {
		struct hold *rival = lock->holders;

		if (rival->flags & hold->flags & EVENT_SHARED)
			break;
		/* Only a plain mutex is sure not to let its owner in again. */
		if (rival->thread == hold->thread &&
		    (hold->flags & EVENT_RECURSIVE || lock->cls->public.kind != LOCK_MUTEX))
			break;
		disputed |= rival->thread != hold->thread;
		holds_drop(replay, rival);
	}
	hold->nested = hold->nested && replay_find_hold(hold->thread, lock);
	return disputed;
}

/* @exact: the lock function is returning at this very moment. */
static void time_hold(struct replay *replay, struct hold *hold, bool exact)
{
	const struct lock *lock = hold->lock;
	uint64_t free_ns =
		hold->flags & EVENT_SHARED ? lock->released_exclusive_ns : lock->released_ns;
	uint64_t called_ns = hold->since_ns;
	bool waited = !hold->nested && free_ns > called_ns;

	if (exact || !hold->start_known)
		hold->since_ns = replay->now_ns;
	else if (waited)
		hold->since_ns = free_ns;
	hold->start_known |= exact;
	if (waited)
		contention_spun(replay->contention, hold, called_ns);
}

static void count_acquisition(const struct replay *replay, const struct thread *thread,
			      const struct lock *lock)
{
	if (thread->selected && replay_in_range(replay))
		lock->cls->public.acquisitions++;
}

/* @proven: the thread's own event shows that it has the lock. */
static void settle(struct replay *replay, struct thread *thread, bool proven, bool exact)
{
	struct hold *hold = thread->attempt;
	struct lock *lock = hold->lock;
	/* A release that ended no known hold may have ended this one, from another thread. */
	bool doubtful = hold->interrupted || lock->handoffs != hold->handoffs;

	if (lock->holders && !is_mono(replay) && (proven || !doubtful))
		doubtful |= drop_rivals(replay, hold);
	if (lock->retired || (doubtful && !proven)) {
		thread->doubted_serial = lock->serial;
		attempt_drop(replay, thread);
		thread->complete = false;
		findings_thread_gap(replay->findings, thread);
		return;
	}
	if (thread->held_count >= REPLAY_MAX_HELD) {
		replay_note(
			replay,
			"A thread held more than %d locks at once. Its earlier ones were not followed.",
			REPLAY_MAX_HELD);
		holds_forget(replay, thread);
		return;
	}
	time_hold(replay, hold, exact);
	thread->attempt = NULL;
	lock->users--;
	hold_link(hold);
	count_acquisition(replay, thread, lock);
}

void holds_settle(struct replay *replay, struct thread *thread)
{
	if (thread->waits)
		contention_thread_runs(replay->contention, thread);
	if (thread->attempt)
		settle(replay, thread, false, false);
}

void holds_settle_at_exit(struct replay *replay, struct thread *thread)
{
	/* Nothing will tell whether a last try succeeded. */
	if (thread->attempt && !(thread->attempt->flags & (EVENT_TRY | EVENT_TIMED)))
		holds_settle(replay, thread);
}

static void attempt(struct replay *replay, struct hold *hold)
{
	hold->thread->attempt = hold;
	hold->lock->users++;
	findings_attempt(replay->findings, hold);
}

static void acquire(struct replay *replay, struct thread *thread, const struct event *event)
{
	struct lock *lock = registry_lock(replay->registry, thread->process, event);
	struct coverage *seen = &thread->process->coverage->public;

	seen->acquire_stacks++;
	seen->rooted_stacks += event->stack && event->stack->end == STACK_ROOT;
	attempt(replay, hold_new(replay, thread, lock, event->stack, event->flags));
	if (is_mono(replay))
		settle(replay, thread, true, false);
}

/* The call began before the window did. Whether it could have blocked is not known. */
static void acquired_unannounced(struct replay *replay, struct thread *thread,
				 const struct event *event)
{
	struct lock *lock = registry_lock(replay->registry, thread->process, event);

	if (replay_find_hold(thread, lock))
		return;
	attempt(replay, hold_new(replay, thread, lock, event->stack, event->flags | EVENT_TRY));
	settle(replay, thread, true, true);
}

static struct hold *find_by_address(const struct thread *thread, uint64_t address)
{
	for (uint32_t i = thread->held_count; i--;) {
		if (thread->held[i]->lock->address == address)
			return thread->held[i];
	}
	return NULL;
}

/* @hold is released, by its own thread or by @releaser. */
static void release_hold(struct replay *replay, struct thread *releaser, struct hold *hold)
{
	struct lock *lock = hold->lock;

	if (!hold->nested) {
		if (lock->users)
			contention_released(replay->contention, hold);
		lock->released_ns = replay->now_ns;
		if (!(hold->flags & EVENT_SHARED))
			lock->released_exclusive_ns = replay->now_ns;
		releaser->released_serial = hold->thread == releaser ? lock->serial : 0;
		releaser->released_stack = hold->stack;
		releaser->released_since_ns = contention_free_until_ns(hold);
	}
	hold_end(replay, hold, true);
}

/* @thread took @lock unseen, or lets go of it for another thread. */
static void release_unheld(struct replay *replay, struct thread *thread, struct lock *lock,
			   const struct event *event)
{
	struct hold *other = lock->holders;

	if (is_mono(replay))
		return;
	if (thread->doubted_serial == lock->serial) {
		count_acquisition(replay, thread, lock);
		thread->doubted_serial = 0;
	}
	if (other && !(other->flags & EVENT_SHARED)) {
		release_hold(replay, thread, other);
		return;
	}
	/* One of the readers' holds has ended, and nothing says whose. */
	while (thread->complete && lock->holders)
		holds_drop(replay, lock->holders);
	if (lock->users)
		contention_released_unseen(replay->contention, lock, thread, event->stack);
	thread->released_serial = 0;
	lock->released_ns = lock->released_exclusive_ns = replay->now_ns;
	lock->handoffs++;
}

/* The call is a release if anybody has the lock, and otherwise its initialisation. */
static void release_or_init(struct replay *replay, struct thread *thread, struct lock *lock,
			    const struct event *event)
{
	if (thread->complete && (!lock || (!lock->holders && !lock->users))) {
		struct event init = *event;

		init.type = EVENT_INIT;
		registry_init_lock(replay->registry, thread->process, &init);
	} else if (lock) {
		lock->watch_epoch = 0;
		release_unheld(replay, thread, lock, event);
	}
}

static void release(struct replay *replay, struct thread *thread, const struct event *event)
{
	struct hold *hold = find_by_address(thread, event->lock);
	bool has_effect = !(event->flags & EVENT_NO_EFFECT);
	struct lock *lock;

	if (hold) {
		findings_release(replay->findings, thread, hold->lock, hold, event);
		if (has_effect)
			release_hold(replay, thread, hold);
		return;
	}
	if (event->flags & EVENT_PARTIAL)
		return;
	lock = registry_find_lock(replay->registry, thread->process, event->lock);
	if (event->flags & EVENT_MAYBE_INIT) {
		release_or_init(replay, thread, lock, event);
		return;
	}
	if (!lock) {
		struct event sighting = *event;

		/* Unless it is needed for a finding, leave the naming to an acquisition. */
		sighting.stack = thread->complete ? event->stack : NULL;
		lock = registry_lock(replay->registry, thread->process, &sighting);
	}
	findings_release(replay->findings, thread, lock, NULL, event);
	if (has_effect)
		release_unheld(replay, thread, lock, event);
}

static void cond_wait(struct replay *replay, struct thread *thread, const struct event *event)
{
	struct hold *hold = find_by_address(thread, event->lock), *retake;
	struct lock *lock =
		hold ? hold->lock : registry_lock(replay->registry, thread->process, event);
	/* A timed wait's limit is on the condition. The retake waits as long as it must. */
	uint32_t flags = (event->flags | (hold ? hold->flags : 0)) & ~(EVENT_TRY | EVENT_TIMED);

	findings_cond_wait(replay->findings, thread, lock, hold, event);
	if (event->flags & EVENT_NO_EFFECT)
		return;
	if (hold)
		release_hold(replay, thread, hold);
	else
		release_unheld(replay, thread, lock, event);
	retake = hold_new(replay, thread, lock, event->stack, flags);
	retake->retake = true;
	retake->start_known = false;
	attempt(replay, retake);
}

static void destroy(struct replay *replay, struct thread *thread, const struct event *event)
{
	struct lock *lock = registry_find_lock(replay->registry, thread->process, event->lock);

	if (!lock)
		return;
	findings_destroy(replay->findings, thread, lock, event);
	if (!(event->flags & EVENT_NO_EFFECT))
		registry_retire_lock(replay->registry, thread->process, lock);
}

/* A spin lock's function may jump back to its entry each time that it sees the lock free. */
static bool is_same_spin(const struct hold *attempt, const struct event *event)
{
	return event->type == EVENT_ACQUIRE && event->kind == LOCK_SPIN &&
	       !((event->flags | attempt->flags) & EVENT_TRY) &&
	       attempt->lock->released_ns > attempt->since_ns;
}

/* Settles the thread's attempt by its next event. True if that was all the event had to say. */
static bool settle_by(struct replay *replay, struct thread *thread, const struct event *event)
{
	bool same = thread->attempt->lock->address == event->lock;
	bool exact = same && event->type == EVENT_ACQUIRED;

	if (same && is_same_spin(thread->attempt, event))
		return true;
	if (same && event->type == EVENT_FAILED) {
		attempt_drop(replay, thread);
		return true;
	}
	settle(replay, thread,
	       exact || (same && (event->type == EVENT_RELEASE || event->type == EVENT_COND_WAIT)),
	       exact);
	return exact;
}

void holds_event(struct replay *replay, struct thread *thread, const struct event *event)
{
	if (thread->waits)
		contention_thread_runs(replay->contention, thread);
	if (thread->attempt && settle_by(replay, thread, event))
		return;

	switch (event->type) {
	case EVENT_ACQUIRE:
		acquire(replay, thread, event);
		break;
	case EVENT_ACQUIRED:
		acquired_unannounced(replay, thread, event);
		break;
	case EVENT_RELEASE:
		release(replay, thread, event);
		break;
	case EVENT_COND_WAIT:
		cond_wait(replay, thread, event);
		break;
	case EVENT_INIT:
		registry_init_lock(replay->registry, thread->process, event);
		break;
	case EVENT_DESTROY:
		destroy(replay, thread, event);
		break;
	case EVENT_ASSERT:
		findings_assert(replay->findings, thread,
				event->lock
					? registry_lock(replay->registry, thread->process, event)
					: NULL,
				event);
		break;
	case EVENT_CHECKPOINT:
		findings_checkpoint(replay->findings, thread, event);
		break;
	default:
		break;
	}
}
