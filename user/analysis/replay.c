/* Sends each event to the part that it concerns, and handles windows and gaps. */
#include "analysis/replay.h"

#include "analysis/activity.h"
#include "analysis/call_wait.h"
#include "analysis/contention.h"
#include "analysis/coverage.h"
#include "analysis/findings.h"
#include "analysis/holds.h"
#include "analysis/registry.h"
#include "analysis/sites.h"
#include "analysis/spans.h"

struct site replay_site(const struct replay *replay, const struct stack *stack)
{
	return sites_find(replay->sites, stack);
}

struct thread *replay_find_thread(const struct replay *replay, uint32_t tid)
{
	return registry_find_thread(replay->registry, tid);
}

struct hold *replay_find_hold(const struct thread *thread, const struct lock *lock)
{
	if (!lock->holders || lock->holders->thread == thread)
		return lock->holders;
	for (uint32_t i = thread->held_count; i--;) {
		if (thread->held[i]->lock == lock)
			return thread->held[i];
	}
	return NULL;
}

const struct stack *replay_owner_stack(const struct thread *thread, const struct lock *lock)
{
	const struct hold *hold = replay_find_hold(thread, lock) ?: thread->attempt;

	return hold && hold->lock == lock ? hold->stack : NULL;
}

bool replay_lifetime_certain(const struct process *process, const struct lock *lock)
{
	return lock->cls->public.is_static ||
	       (!process->unwatched && lock->watch_epoch == process->watch_epoch);
}

bool replay_in_range(const struct replay *replay)
{
	const struct filter *filter = &replay->options->filter;

	return replay->now_ns >= filter->from_ns &&
	       (!filter->to_ns || replay->now_ns <= filter->to_ns);
}

void replay_note(const struct replay *replay, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	coverage_add_note(replay->coverage, g_strdup_vprintf(format, args));
	va_end(args);
}

/* The thread's lock calls go unseen for a while. */
static void lose_calls(struct replay *replay, struct thread *thread)
{
	contention_tell_spans(replay->contention, thread);
	spans_interrupt(replay->spans, thread);
	holds_forget(replay, thread);
	thread->seen_since_ns = replay->now_ns;
}

void replay_probes_on(struct replay *replay, struct process *process, bool from_start)
{
	coverage_set_probed(replay->coverage, process, true, from_start);
	process->probed = true;
	process->from_start = from_start;
	process->watch_epoch += process->unwatched;
	process->unwatched = false;
	for (GList *link = process->threads.head; link; link = link->next) {
		struct thread *thread = link->data;

		if (!from_start)
			lose_calls(replay, thread);
		else if (!thread->forked) /* which knows as much as its creator did */
			thread->complete = true;
		if (call_wait_state(thread) != WAIT_OVER)
			spans_waits_at(replay->spans, thread, thread->waits->wait.stack);
	}
}

void replay_probes_off(struct replay *replay, struct process *process, bool unwatched)
{
	coverage_set_probed(replay->coverage, process, false, false);
	process->probed = process->from_start = false;
	process->unwatched |= unwatched;
	for (GList *link = process->threads.head; link; link = link->next)
		lose_calls(replay, link->data);
}

static void lose_thread(struct replay *replay, struct thread *thread)
{
	contention_gap(replay->contention, thread);
	lose_calls(replay, thread);
	activity_gap(thread, replay->now_ns);
}

static void lose_process(struct replay *replay, struct process *process)
{
	for (GList *link = process->threads.head; link; link = link->next)
		lose_thread(replay, link->data);
	process->from_start = false;
	process->watch_epoch++;
}

static void gap(struct replay *replay, struct process *process, const struct event *event)
{
	if (!process) {
		for (GList *link = registry_processes(replay->registry)->head; link;
		     link = link->next)
			lose_process(replay, link->data);
	} else if (!event->tid) {
		lose_process(replay, process);
	} else {
		lose_thread(replay, registry_thread(replay->registry, event->pid, event->tid));
		process->watch_epoch++;
	}
}

static void sleeps(struct replay *replay, struct thread *thread, const struct event *event)
{
	/* The child of a fork has run with no probes, so what it inherited may be out of date. */
	if (thread->held_count && !thread->process->probed && thread->held[0]->inherited)
		lose_calls(replay, thread);
	if (event->type == EVENT_WAIT)
		contention_wait(replay->contention, thread, event);
	else
		findings_blocked(replay->findings, thread,
				 contention_blocked(replay->contention, thread, event), event);
	spans_waits_at(replay->spans, thread, event->stack);
}

/* Events that a thread's own doings cause, from the probes or the scheduler. */
static void thread_event(struct replay *replay, struct thread *thread, const struct event *event)
{
	struct coverage *seen = &thread->process->coverage->public;

	seen->events++;
	switch (event->type) {
	case EVENT_ACQUIRE:
	case EVENT_RELEASE:
	case EVENT_COND_WAIT:
		seen->lock_calls++;
		/* fall through */
	default:
		holds_event(replay, thread, event);
		if (thread->spans && event->type == EVENT_ACQUIRE)
			spans_check_stack(replay->spans, thread, event->stack);
		break;
	case EVENT_SPAN_ENTER:
	case EVENT_SPAN_EXIT:
		if (!(event->flags & EVENT_MID_CALL))
			holds_settle(replay, thread);
		/* fall through */
	case EVENT_THREAD_STACK:
		spans_event(replay->spans, thread, event);
		break;
	case EVENT_WAIT:
	case EVENT_BLOCKED:
		sleeps(replay, thread, event);
		break;
	case EVENT_WAKE:
		contention_wake(replay->contention, thread, event);
		break;
	case EVENT_WAIT_END:
		contention_wait_end(replay->contention, thread, event);
		break;
	case EVENT_OWNER_ASLEEP:
		thread->asleep_stack = event->stack;
		thread->asleep_ns = replay->now_ns;
		break;
	case EVENT_OFF_CPU:
		activity_off_cpu(replay, thread, event);
		break;
	case EVENT_THREAD_NAME:
		registry_name_thread(replay->registry, thread, event->name);
		break;
	}
}

static void process_event(struct replay *replay, struct process *process, const struct event *event)
{
	struct thread *thread;

	switch (event->type) {
	case EVENT_PROCESS_EXIT:
		registry_end_process(replay->registry, process);
		break;
	case EVENT_THREAD_START:
		registry_start_thread(replay->registry, event);
		break;
	case EVENT_THREAD_EXIT:
		thread = registry_find_thread(replay->registry, event->tid);
		if (thread && thread->process == process)
			registry_end_thread(replay->registry, thread, event->flags & EVENT_DYING);
		break;
	case EVENT_PROBES_ON:
		replay_probes_on(replay, process, event->flags & EVENT_FROM_START);
		break;
	case EVENT_PROBES_OFF:
		replay_probes_off(replay, process, event->flags & EVENT_UNWATCHED);
		break;
	case EVENT_DISTURBED_BEGIN:
	case EVENT_DISTURBED_END:
		coverage_set_disturbed(replay->coverage, process,
				       event->type == EVENT_DISTURBED_BEGIN);
		break;
	default:
		break;
	}
}

/* Only a beginning brings a process to life: news of one that has ended may still arrive. */
static struct process *process_of(struct replay *replay, const struct event *event)
{
	if (event->type == EVENT_PROCESS_START)
		registry_start_process(replay->registry, event);
	if (event->type == EVENT_THREAD_START || event->type == EVENT_PROBES_ON)
		return registry_process(replay->registry, event->pid);
	return event->pid || event->type != EVENT_GAP
		       ? registry_find_process(replay->registry, event->pid)
		       : NULL;
}

static void other_event(struct replay *replay, const struct event *event)
{
	struct process *process = process_of(replay, event);
	struct coverage *seen =
		process ? &process->coverage->public : coverage_totals(replay->coverage);

	seen->events++;
	switch (event->type) {
	case EVENT_GAP:
		seen->lost_events += event->value;
		if (process || !event->pid)
			gap(replay, process, event);
		break;
	case EVENT_FAILED_STACKS:
		seen->failed_stacks += event->value;
		break;
	case EVENT_NOTE:
		if (event->name && (!process || process->selected))
			replay_note(replay, "%s", event->name);
		break;
	case EVENT_SNAPSHOT:
		findings_snapshot(replay->findings);
		break;
	default:
		if (process)
			process_event(replay, process, event);
	}
}

static bool is_thread_event(enum event_type type)
{
	return (type >= EVENT_ACQUIRE && type <= EVENT_BLOCKED) || type == EVENT_THREAD_STACK ||
	       type == EVENT_THREAD_NAME || type == EVENT_OWNER_ASLEEP;
}

void replay_event(struct replay *replay, const struct event *event)
{
	replay->now_ns = MAX(replay->now_ns, event->time_ns);
	if (is_thread_event(event->type))
		thread_event(replay, registry_thread(replay->registry, event->pid, event->tid),
			     event);
	else
		other_event(replay, event);
}
