/* The scheduler's records, as waits, wake-ups and time off CPU. Idle waits end here. */
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>

#include "capture/deliver.h"
#include "capture/identify.h"
#include "capture/stacks.h"
#include "capture/wrapped.h"

_Static_assert(WAIT_WEIGHT_ONE == EVENT_WEIGHT_ONE, "weights are passed on as they are");

enum wait_step {
	STEP_BEGIN,
	STEP_WAKE,
	STEP_END,
};

static const char *const syscall_names[] = {
#include "syscall_names.h"
};

static const char *syscall_name(int number)
{
	if (number < 0 || (size_t)number >= G_N_ELEMENTS(syscall_names))
		return "the kernel";
	return syscall_names[number] ?: "the kernel";
}

/* The owner that a lock's memory names, as we number threads; 0 if none, or not one of ours. */
static uint32_t owner_tid(struct session *session, const struct traced_thread *waiter,
			  uint32_t inner_tid)
{
	const struct traced_thread *owner =
		g_hash_table_lookup(waiter->process->threads, GUINT_TO_POINTER(inner_tid));
	GHashTableIter others;

	if (owner || !inner_tid || !(waiter->waited.lock.id & LOCK_ID_SHARED))
		return owner ? owner->tid : 0;
	if (waiter->tid == waiter->inner_tid)
		return inner_tid;
	g_hash_table_iter_init(&others, session->threads);
	for (const struct traced_thread *other;
	     g_hash_table_iter_next(&others, NULL, (void **)&other);) {
		if (other->inner_tid != inner_tid)
			continue;
		if (owner)
			return 0; /* two namespaces have such a thread */
		owner = other;
	}
	return owner ? owner->tid : 0;
}

static void wait_end(struct session *session, struct traced_thread *thread, uint32_t flags)
{
	if (thread->wait_start_ns && thread->waited.lock.kind != LOCK_NONE)
		session_emit_lock(session, EVENT_WAIT_END, thread, &thread->waited.lock)->flags |=
			flags;
	thread->wait_start_ns = 0;
}

static void wait_begin(struct session *session, struct traced_thread *thread,
		       const struct wire_wait *wait)
{
	const struct wire_sleep *sleep = &wait->sleep;
	struct waited *waited = &thread->waited;
	struct event *event;
	uint32_t owner;

	if (thread->wait_start_ns == sleep->start_ns)
		return;
	wait_end(session, thread, EVENT_INTERRUPTED);
	thread->wait_start_ns = sleep->start_ns;
	identify_wait(session, thread, sleep, waited);
	if (waited->lock.kind == LOCK_NONE)
		return;

	session->failed_stacks += !waited->stack;
	owner = owner_tid(session, thread, classify_owner(waited->layout, sleep, wait->words));
	event = session_emit_lock(session, EVENT_WAIT, thread, &waited->lock);
	event->stack = waited->stack;
	event->other_tid = owner;
	event->weight = wait->weight;
	event->value = wait->instant_ns;
	event->ago_ns = session->now_ns - MAX(sleep->start_ns, session->start_ns);
	if (wait->flags & WAIT_TIMED && !waited->polls)
		event->flags |= EVENT_TIMED;
	if (wait->flags & WAIT_EXISTING)
		event->flags |= EVENT_EXISTING;
}

static void wait_wake(struct session *session, struct traced_thread *thread,
		      const struct wire_wait *wait)
{
	struct wire_header sender = { .pid = wait->waker_pid, .tid = wait->waker_tid };
	struct traced_thread *waker;
	const struct stack *stack;
	struct walked *walked;
	struct event *event;

	if (thread->waited.lock.kind == LOCK_NONE || !wait->waker_pid)
		return;
	/* Only the GIL's timed wait ends with a release. The others end when it has been taken. */
	if (thread->waited.lock.kind == LOCK_PYTHON_GIL && !(wait->flags & WAIT_TIMED))
		return;
	waker = deliver_sender(session, &sender);
	if (!waker)
		return;
	/* A Python thread lets go of the GIL on its way into any other wait. */
	if (thread->waited.lock.kind != LOCK_PYTHON_GIL)
		waker->woken_futex = wait->sleep.futex;
	walked = stacks_find(session, waker->process, wait->waker_stack);
	session->failed_stacks += !walked;
	stack = walked ? stacks_release(session, waker->process, walked, thread->waited.runtime)
		       : NULL;
	if (thread->waited.lock.kind == LOCK_CUSTOM)
		stack = wrapped_from_caller(session, stack);
	event = session_emit_lock(session, EVENT_WAKE, waker, &thread->waited.lock);
	event->flags &= ~EVENT_SHARED;
	event->other_tid = thread->tid;
	event->stack = stack;
}

uint64_t deliver_wait_begin(struct session *session, const struct queued *item)
{
	const struct wire_wait *wait = (const void *)item->record;
	struct traced_thread *thread = deliver_sender(session, &wait->header);

	if (thread)
		wait_begin(session, thread, wait);
	return 0;
}

/* One that has no stack of its own is left to the snapshot that announced it, a moment later. */
static void ended_wait_begin(struct session *session, struct traced_thread *thread,
			     const struct wire_wait *wait)
{
	if (wait->sleep.stack || !(wait->flags & WAIT_ANNOUNCED)) {
		wait_begin(session, thread, wait);
	} else if (wait->flags & WAIT_EXISTING && wait->sleep.end_ns < thread->process->walked_ns) {
		/* It was over as we attached, and what we read of its stack may be later calls. */
		thread->wait_start_ns = wait->sleep.start_ns;
		thread->waited = (struct waited){ 0 };
	}
}

/* A wait that was not announced comes whole, at its end, and takes its place in the past. */
uint64_t deliver_wait(struct session *session, const struct queued *item)
{
	const struct wire_wait *wait = (const void *)item->record;
	struct traced_thread *thread = deliver_sender(session, &wait->header);

	if (!thread)
		return 0;
	switch (item->step) {
	case STEP_BEGIN:
		ended_wait_begin(session, thread, wait);
		return wait->sleep.woke_ns;
	case STEP_WAKE:
		if (thread->wait_start_ns == wait->sleep.start_ns)
			wait_wake(session, thread, wait);
		return wait->sleep.end_ns;
	default:
		if (thread->wait_start_ns == wait->sleep.start_ns)
			wait_end(session, thread, wait->flags & WAIT_WOKEN ? 0 : EVENT_INTERRUPTED);
		return 0;
	}
}

static struct event *emit_off_cpu(struct session *session, struct traced_thread *thread,
				  const struct lock_ref *lock, uint64_t from_ns, uint64_t to_ns)
{
	struct event *event = session_emit_lock(session, EVENT_OFF_CPU, thread, lock);

	from_ns = MAX(from_ns, session->start_ns);
	event->ago_ns = session->now_ns - from_ns;
	event->value = MAX(to_ns, from_ns) - from_ns;
	return event;
}

/* A wait for a lock lasts until the thread runs. After any other sleep, it is short of a CPU. */
static void emit_sleep(struct session *session, struct traced_thread *thread,
		       const struct wire_sleep *sleep, uint32_t flags)
{
	const struct lock_ref none = { 0 };
	struct waited waited = { 0 };
	struct event *event;

	if (sleep->futex)
		identify_past_sleep(session, thread, sleep, &waited);
	if (waited.lock.kind != LOCK_NONE && waited.lock.kind != LOCK_FUTEX) {
		event = emit_off_cpu(session, thread, &waited.lock, sleep->start_ns, sleep->end_ns);
		event->stack = waited.stack;
		event->flags |= flags;
		return;
	}
	if (sleep->woke_ns > sleep->start_ns) {
		const struct walked *walked = stacks_find(session, thread->process, sleep->stack);

		event = emit_off_cpu(session, thread, &none, sleep->start_ns, sleep->woke_ns);
		event->name = catalog_string(session->catalog, syscall_name(sleep->syscall));
		event->stack = walked ? walked->from_caller : NULL;
		event->flags = flags;
		flags = 0;
	}
	emit_off_cpu(session, thread, &none, sleep->woke_ns, sleep->end_ns)->flags =
		EVENT_PREEMPTED | flags;
}

uint64_t deliver_off_cpu(struct session *session, const struct queued *item)
{
	const struct wire_off_cpu *recent = (const void *)item->record;
	struct traced_thread *thread = deliver_sender(session, &recent->header);
	uint32_t number = recent->header.seq + item->step;
	const struct wire_sleep *sleep = &recent->sleeps[number % RECENT_SLEEPS];

	if (!thread)
		return 0;
	/* One that ended before the wait began is left out, and leaves no gap that matters. */
	if (sleep->end_ns > recent->since_ns)
		emit_sleep(session, thread, sleep,
			   number != thread->next_sleep ? EVENT_AFTER_GAP : 0);
	thread->next_sleep = number + 1;
	if (item->step + 1 == recent->header.count)
		return 0;
	return recent->sleeps[(number + 1) % RECENT_SLEEPS].end_ns;
}

static bool owner_is_dead(const struct traced_thread *waiter, uint32_t inner_tid)
{
	if (!inner_tid ||
	    g_hash_table_contains(waiter->process->threads, GUINT_TO_POINTER(inner_tid)))
		return false;
	/* It may be a thread of a process that is not traced. */
	if (waiter->waited.lock.id & LOCK_ID_SHARED)
		return waiter->tid == waiter->inner_tid && kill(inner_tid, 0) && errno == ESRCH;
	return true;
}

/*
 * Whether @waiter has run since the last snapshot only to handle signals, as under a profiler. It
 * does not count where its handler could well be what unlocks: with no other thread as the holder.
 */
static bool only_signalled(const struct traced_thread *waiter, const struct traced_thread *holder,
			   const struct wire_task *task)
{
	return holder && holder != waiter && !(task->wait.flags & WAIT_TIMED) &&
	       task->unwoken_ns <= waiter->seen_ns;
}

/*
 * A lock's memory is read just after each snapshot. An owner read after one snapshot, while the
 * waiter did not run until the next, is certainly who it was waiting for.
 */
void deliver_task_wait(struct session *session, struct traced_thread *thread,
		       const struct wire_task *task)
{
	const struct wire_wait *wait = &task->wait;
	uint32_t last_owner = thread->seen_owner, owner, tid;
	struct traced_thread *holder;
	struct event *event;

	thread->seen_owner = 0;
	if (!wait->sleep.futex)
		return;
	if (task->life.flags & TASK_NEW_WAIT || wait->flags & WAIT_ANNOUNCED)
		wait_begin(session, thread, wait);
	if (thread->wait_start_ns != wait->sleep.start_ns || thread->waited.lock.kind == LOCK_NONE)
		return;

	thread->seen_owner = classify_owner(thread->waited.layout, &wait->sleep, wait->words);
	holder = session_thread(session, owner_tid(session, thread, thread->seen_owner));
	if (holder)
		holder->waited_for_ns = session->now_ns;
	owner = thread->seen_owner == last_owner ? last_owner : 0;
	if (thread->switches != task->switches && !(owner && only_signalled(thread, holder, task)))
		return;
	tid = owner_tid(session, thread, owner);
	event = session_emit_lock(session, EVENT_BLOCKED, thread, &thread->waited.lock);
	event->stack = thread->waited.stack;
	event->other_tid = tid;
	if (wait->flags & WAIT_TIMED && !thread->waited.polls)
		event->flags |= EVENT_TIMED;
	if (owner_is_dead(thread, owner)) {
		event->flags |= EVENT_OWNER_DEAD;
		event->other_tid = thread->tid == thread->inner_tid ? owner : 0;
	}
}
