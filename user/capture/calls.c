/*
 * Probe hits, in the order that each thread made them.
 *
 * One call by the program can hit several probes: musl's functions call each other, and a custom
 * lock may be built on other locks. Only the outermost call is an event. It stays the thread's open
 * call until it returns or, as most have no exit probe, until a hit is found not to be inside it.
 */
#include "capture/calls.h"

#include "capture/deliver.h"
#include "capture/wanted.h"
#include "capture/wrapped.h"
#include "objfile/placement.h"

static void forget_calls(struct traced_thread *thread)
{
	struct thread_calls *calls = &thread->calls;

	session_clear_calls(calls);
	*calls = (struct thread_calls){ .next = calls->next, .window = thread->process->window };
}

bool calls_pass_through(const struct walked *walked, uint64_t return_address)
{
	for (uint32_t i = 0; walked && i < walked->depth; i++) {
		if (walked->pcs[i] == return_address)
			return true;
	}
	return false;
}

/* A call through a pointer can lead to several functions in turn, with one return address. */
static bool is_tail_call(const struct open_call *open, const struct hit *hit)
{
	const struct lock_function *from = open->function, *to = hit->function;

	if (!from->custom)
		return open->jumped;
	return from->flags & FUNCTION_JUMPS && !open->in_library && from != to &&
	       (!to->custom || to->op == from->op) &&
	       calls_pass_through(hit->walked, open->return_address);
}

/* With no stack to go by, a deeper frame may also be that of a later call. */
static bool is_inside_unwalked(const struct open_call *open, const struct hit *hit)
{
	if (open->awaits_exit)
		return true;
	if (hit->function->custom)
		return wrapped_is_lock_code(hit->session, hit->walked);
	return !(open->function->flags & FUNCTION_PLAIN);
}

static bool is_inside(const struct open_call *open, const struct hit *hit)
{
	if (!open->function || hit->call->frame > open->frame)
		return false;
	if (hit->call->frame == open->frame)
		return is_tail_call(open, hit);
	if (!open->function->custom)
		return true;
	if (!hit->walked || hit->call->flags & CALL_SITE_ONLY)
		return is_inside_unwalked(open, hit);
	/* If it was reached by a tail call, its return address comes again with its caller's next
	 * call. */
	return calls_pass_through(hit->walked, open->return_address) &&
	       (open->awaits_exit || (open->jumped && !open->in_library) ||
		wrapped_is_lock_code(hit->session, hit->walked));
}

static void emit_checkpoint(const struct hit *hit)
{
	struct session *session = hit->session;
	struct event *event = session_emit(session, EVENT_CHECKPOINT, hit->thread->process->pid,
					   hit->thread->tid);

	event->name = catalog_string(session->catalog, hit->function->name);
	event->stack = hit->walked ? hit->walked->stack : NULL;
	event->flags = wanted_misses_holds(session->wanted) ? EVENT_PARTIAL : 0;
}

static void enter(struct hit *hit)
{
	const struct wire_call *call = hit->call;
	struct traced_process *process = hit->thread->process;

	hit->walked = call->flags & CALL_SITE_ONLY
			      ? stacks_find_site(hit->session, process, call->stack)
			      : stacks_find(hit->session, process, call->stack);
	hit->session->failed_stacks += !hit->walked;
	hit->inside = is_inside(&hit->thread->calls.open, hit);
	if (!hit->inside)
		lock_call_abandon(hit->session, hit->thread, false);

	if (process->probed && hit->function->flags & FUNCTION_SPAN)
		span_call_enter(hit);
	if (process->probed && hit->function->flags & FUNCTION_CHECKPOINT && !hit->inside)
		emit_checkpoint(hit);
	if (hit->function->family != FAMILY_NONE)
		lock_call_enter(hit);
}

static void leave(struct hit *hit)
{
	const struct open_call *open = &hit->thread->calls.open;

	if (!placement_jump_taken(hit->site->condition, hit->call->cpu_flags))
		return;
	lock_call_leave(hit);
	hit->inside = open->function && hit->call->frame <= open->frame;
	span_call_leave(hit);
}

/* Holds belong to threads. Once another fiber runs on this one, they are no longer its own. */
static void switch_fibers(const struct hit *hit)
{
	struct traced_thread *thread = hit->thread;

	lock_call_abandon(hit->session, thread, true);
	if (thread->calls.since_switch)
		session_emit(hit->session, EVENT_GAP, thread->process->pid, thread->tid);
	thread->calls.since_switch = false;
}

static void unwind(struct hit *hit)
{
	const struct open_call *open = &hit->thread->calls.open;

	hit->inside = open->function && hit->call->frame < open->frame;
	if (!hit->inside)
		lock_call_abandon(hit->session, hit->thread, hit->function->op == OP_CATCH);
	span_call_unwind(hit);
}

static void handle_call(struct session *session, struct traced_thread *thread,
			const struct wire_call *call)
{
	struct hit hit = { .session = session, .thread = thread, .call = call };
	enum function_op op;

	if (thread->calls.window != thread->process->window)
		forget_calls(thread);
	if (call->flags & CALL_FAILED) {
		if (thread->process->probed)
			lock_call_failed(session, thread, call->lock);
		return;
	}

	hit.site = planner_site(session->planner, call->function);
	hit.function = &hit.site->function;
	op = hit.site->flags & SITE_ENTRY ? hit.function->op : OP_NONE;
	if (!thread->process->probed) {
		if (op == OP_INIT || op == OP_DESTROY)
			enter(&hit);
		return;
	}
	if (op == OP_SWITCH)
		switch_fibers(&hit);
	else if (op == OP_CATCH || op == OP_LONGJMP)
		unwind(&hit);
	else if (hit.site->flags & SITE_ENTRY)
		enter(&hit);
	if (hit.site->flags & (SITE_RETURN | SITE_TAIL_CALL))
		leave(&hit);
	thread->maybe_mid_call = false;
}

uint64_t deliver_calls(struct session *session, const struct queued *item)
{
	const struct wire_calls *batch = (const void *)item->record;
	struct traced_thread *thread = deliver_sender(session, &batch->header);
	uint32_t number = batch->header.seq + item->step;

	if (!thread)
		return 0;
	if ((int32_t)(number - thread->calls.next) > 0) {
		session_emit(session, EVENT_GAP, thread->process->pid, thread->tid);
		forget_calls(thread);
	}
	if ((int32_t)(number - thread->calls.next) >= 0) {
		thread->calls.next = number + 1;
		/* Beside a lost call, the others would show holds that had ended. */
		if (session->open_losses) {
			session->dropped_calls++;
			forget_calls(thread);
		} else {
			handle_call(session, thread, &batch->calls[item->step]);
		}
	}
	return item->step + 1 < batch->header.count ? batch->calls[item->step + 1].time_ns : 0;
}

void deliver_calls_end(struct session *session, struct traced_thread *thread)
{
	if (thread->calls.window == thread->process->window)
		lock_call_abandon(session, thread, true);
}
