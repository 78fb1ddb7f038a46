/*
 * Probe hits, as lock events.
 *
 * One call by the program can hit several probes: musl's functions call each other, and a custom
 * lock may be built on pthread locks. Only the outermost call is an event.
 */
#include <errno.h>
#include <string.h>

#include "capture/addresses.h"
#include "capture/deliver.h"
#include "capture/stacks.h"

static const enum lock_kind family_kinds[] = {
	[FAMILY_MUTEX] = LOCK_MUTEX,
	[FAMILY_RWLOCK] = LOCK_RWLOCK,
	[FAMILY_SPIN] = LOCK_SPIN,
	[FAMILY_CUSTOM] = LOCK_CUSTOM,
};

static const enum event_type op_events[] = {
	[OP_ACQUIRE] = EVENT_ACQUIRE,	  [OP_RELEASE] = EVENT_RELEASE,
	[OP_COND_WAIT] = EVENT_COND_WAIT, [OP_INIT] = EVENT_INIT,
	[OP_DESTROY] = EVENT_DESTROY,
};

static void emit_gap(struct session *session, struct traced_thread *thread)
{
	session_emit(session, EVENT_GAP, thread->process->pid, thread->tid);
}

static void forget_calls(struct traced_thread *thread)
{
	thread->window = thread->process->window;
	thread->open_call.function = NULL;
	thread->last_function = NULL;
	thread->attempt_address = 0;
}

static struct lock_ref lock_of(struct session *session, struct traced_process *process,
			       const struct lock_function *function, const struct wire_call *call)
{
	const struct config_function *custom = function->custom;
	struct lock_ref lock;

	if (function->arg == CONFIG_ARG_IMPLIED) {
		/* No lock lives in the first page, so its addresses are free to use as ids. */
		lock.id = custom - session->options.config->functions + 1;
		lock.name = catalog_string(session->catalog,
					   custom->name ?: custom->roles[CONFIG_ACQUIRE].glob);
		lock.flags = EVENT_STATIC;
	} else {
		lock = addresses_find(session, process, call->lock,
				      call->flags & CALL_PROCESS_SHARED)
			       ->lock;
	}
	if (custom || !lock.kind)
		lock.kind = family_kinds[function->family];
	return lock;
}

static uint32_t event_flags(const struct lock_function *function, const struct wire_call *call)
{
	bool checks_owner = call->flags & (CALL_RECURSIVE | CALL_ERRORCHECK | CALL_ROBUST);
	bool mutex = function->family == FAMILY_MUTEX;
	uint32_t flags = 0;

	if (function->flags & FUNCTION_SHARED)
		flags |= EVENT_SHARED;
	if (function->flags & FUNCTION_TRY)
		flags |= EVENT_TRY;
	if (function->flags & FUNCTION_TIMED)
		flags |= EVENT_TIMED;
	if (call->flags & CALL_ROBUST)
		flags |= EVENT_ROBUST;
	if (call->flags & CALL_PREFER_WRITER)
		flags |= EVENT_PREFER_WRITER;
	/* A mutex whose type cannot be read must not be accused of locking itself. */
	if (call->flags & CALL_RECURSIVE || (function->custom && function->custom->recursive) ||
	    (mutex && !(function->flags & FUNCTION_GLIBC)))
		flags |= EVENT_RECURSIVE;
	if (mutex && function->op == OP_RELEASE && checks_owner &&
	    !(call->flags & CALL_OWNED_BY_CALLER))
		flags |= EVENT_NO_EFFECT;
	if (mutex && function->op == OP_DESTROY && call->flags & CALL_OWNED &&
	    !(call->flags & CALL_ROBUST))
		flags |= EVENT_NO_EFFECT;
	return flags;
}

/* An owner that asks again is refused at once, or at the timeout, unless it deadlocks. */
static bool refused_to_owner(const struct lock_function *function, const struct wire_call *call)
{
	return call->flags & CALL_OWNED_BY_CALLER && !(call->flags & CALL_RECURSIVE) &&
	       !(function->flags & FUNCTION_EXITS) &&
	       (call->flags & CALL_ERRORCHECK || function->flags & (FUNCTION_TRY | FUNCTION_TIMED));
}

static bool returns_success(const struct lock_function *function, uint64_t value)
{
	if (!function->custom)
		return (int)value == 0 || (int)value == EOWNERDEAD;
	if (!(function->flags & FUNCTION_TRY))
		return true;
	/* A bool sets only the low byte, and an int the low four. */
	if (function->custom->try_success == 1)
		return (uint8_t)value == 1;
	return (int)value == (int)function->custom->try_success;
}

static void handle_exit(struct session *session, struct traced_thread *thread,
			const struct lock_function *function, const struct wire_call *call)
{
	struct open_call *open = &thread->open_call;

	if (function != open->function) {
		/* It was not thrown out of after all: a fiber has come back to it. */
		if (function == thread->abandoned) {
			thread->abandoned = NULL;
			emit_gap(session, thread);
		}
		return;
	}
	if (call->flags & CALL_TAIL) {
		open->tail_called = true;
		return;
	}
	open->function = NULL;
	if (function->op == OP_ACQUIRE)
		session_emit_lock(session,
				  returns_success(function, call->lock) ? EVENT_ACQUIRED
									: EVENT_FAILED,
				  thread, &open->lock);
}

static bool passes_through(const struct walked *walked, uint64_t return_address)
{
	for (uint32_t i = 0; i < walked->depth; i++) {
		if (walked->pcs[i] == return_address)
			return true;
	}
	return false;
}

/* Whether a call is part of the thread's open call. If it is not, that one is over. */
static bool inside_open_call(struct session *session, struct traced_thread *thread,
			     const struct wire_call *call, const struct walked *walked)
{
	struct open_call *open = &thread->open_call;
	const struct lock_function *function = open->function;

	if (!function)
		return false;
	if (open->tail_called) {
		open->function = NULL;
		if (walked && walked->pcs[0] == open->return_address) {
			thread->attempt_address = call->lock; /* its outcome is the wrapper's */
			return true;
		}
		if (function->flags & (FUNCTION_TRY | FUNCTION_TIMED))
			emit_gap(session, thread);
		return false;
	}
	if (!walked || walked->end != STACK_ROOT || passes_through(walked, open->return_address))
		return true;

	/* It has gone without returning: by an exception, longjmp or a switch of fibers. */
	open->function = NULL;
	thread->abandoned = function;
	if (function->op == OP_ACQUIRE)
		session_emit_lock(session, EVENT_FAILED, thread, &open->lock);
	return false;
}

/* Whether the thread's last call has jumped on to this one, as musl's lock does to its timedlock.
 */
static bool continues_last_call(struct traced_thread *thread, const struct lock_function *function,
				const struct wire_call *call, const struct walked *walked)
{
	const struct lock_function *last = thread->last_function;
	bool same_call = last && last != function && last->op == function->op &&
			 thread->last_lock == call->lock &&
			 thread->last_return_address == walked->pcs[0];

	thread->last_function = function;
	thread->last_lock = call->lock;
	thread->last_return_address = walked->pcs[0];
	return same_call;
}

static void emit_call(struct session *session, struct traced_thread *thread,
		      const struct lock_function *function, const struct wire_call *call,
		      const struct walked *walked)
{
	struct lock_ref lock = lock_of(session, thread->process, function, call);
	const char *callee = walked ? walked->entry : NULL;
	struct event *event;

	/* Some mutexes are held only while a runtime's own lock changes hands. */
	if (lock.kind == LOCK_PYTHON_GIL || (walked && walked->plumbing && !function->custom)) {
		thread->attempt_address = 0;
		return;
	}
	if (walked && walked->kind && !function->custom)
		lock.kind = walked->kind;
	event = session_emit_lock(session, op_events[function->op], thread, &lock);
	event->stack = walked ? walked->from_caller : NULL;
	event->flags |= event_flags(function, call);
	if (function->flags & FUNCTION_ALSO_INIT) {
		if (!callee)
			event->flags |= EVENT_MAYBE_INIT;
		else if (g_str_has_suffix(callee, "_init"))
			event->type = EVENT_INIT;
	}

	thread->call_ns = call->time_ns;
	thread->attempt = lock;
	thread->attempt_address = function->flags & FUNCTION_EXITS ? 0 : call->lock;
	if (function->flags & FUNCTION_EXITS)
		thread->open_call =
			(struct open_call){ function, lock, walked ? walked->pcs[0] : 0, false };
	else if (function->flags & FUNCTION_BLIND)
		emit_gap(session, thread);
	else if (function->op == OP_ACQUIRE && refused_to_owner(function, call))
		session_emit_lock(session, EVENT_FAILED, thread, &lock);
}

static void emit_function(struct session *session, struct traced_thread *thread,
			  enum event_type type, const struct lock_function *function,
			  uint64_t frame_address, const struct walked *walked)
{
	struct event *event = session_emit(session, type, thread->process->pid, thread->tid);

	event->name = catalog_string(session->catalog, function->name);
	event->value = frame_address;
	event->stack = walked ? walked->stack : NULL;
}

static void handle_entry(struct session *session, struct traced_thread *thread,
			 const struct lock_function *function, const struct wire_call *call)
{
	struct traced_process *process = thread->process;
	const struct walked *walked = call->flags & CALL_SITE_ONLY
					      ? stacks_find_site(session, process, call->stack)
					      : stacks_find(session, process, call->stack);

	session->failed_stacks += !walked;
	if (function->op == OP_SPAN) {
		emit_function(session, thread, EVENT_SPAN_ENTER, function, call->lock, walked);
		return;
	}
	if (inside_open_call(session, thread, call, walked))
		return;
	if (function->op == OP_CHECKPOINT) {
		emit_function(session, thread, EVENT_CHECKPOINT, function, 0, walked);
		return;
	}
	if (walked && !(function->flags & FUNCTION_GLIBC) && !function->custom &&
	    (walked->nested || continues_last_call(thread, function, call, walked)))
		return;
	emit_call(session, thread, function, call, walked);
}

static void handle_call(struct session *session, struct traced_thread *thread,
			const struct wire_call *call)
{
	const struct lock_function *function;

	if (thread->window != thread->process->window)
		forget_calls(thread);
	if (call->flags & CALL_FAILED) {
		if (thread->attempt_address == call->lock && thread->process->probed)
			session_emit_lock(session, EVENT_FAILED, thread, &thread->attempt);
		return;
	}

	function = planner_function(session->planner, call->function);
	if (!thread->process->probed && function->op != OP_INIT && function->op != OP_DESTROY)
		return;
	if (!(call->flags & CALL_EXIT))
		handle_entry(session, thread, function, call);
	else if (function->op == OP_SPAN)
		emit_function(session, thread, EVENT_SPAN_EXIT, function, call->stack, NULL);
	else
		handle_exit(session, thread, function, call);
}

uint64_t deliver_calls(struct session *session, const struct queued *item)
{
	const struct wire_calls *batch = (const void *)item->record;
	struct traced_thread *thread = deliver_sender(session, &batch->header);
	uint32_t number = batch->header.seq + item->step;

	if (!thread)
		return 0;
	if ((int32_t)(number - thread->next_call) > 0) {
		emit_gap(session, thread);
		forget_calls(thread);
	}
	if ((int32_t)(number - thread->next_call) >= 0) {
		thread->next_call = number + 1;
		handle_call(session, thread, &batch->calls[item->step]);
	}
	return item->step + 1 < batch->header.count ? batch->calls[item->step + 1].time_ns : 0;
}
