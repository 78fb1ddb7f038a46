/* Calls to lock functions, as events. */
#include <errno.h>

#include "capture/addresses.h"
#include "capture/calls.h"
#include "capture/wanted.h"
#include "capture/wrapped.h"

static const enum lock_kind family_kinds[] = {
	[FAMILY_MUTEX] = LOCK_MUTEX,
	[FAMILY_RWLOCK] = LOCK_RWLOCK,
	[FAMILY_SPIN] = LOCK_SPIN,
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

static struct lock_ref lock_of(const struct hit *hit)
{
	struct traced_process *process = hit->thread->process;
	uint64_t address = hit->call->lock + hit->site->lock_offset;
	struct lock_ref lock;

	if (hit->function->custom)
		return wrapped_custom_lock(hit->session, process, hit->function->custom, address);
	lock = addresses_find(hit->session, process, address,
			      hit->call->flags & CALL_PROCESS_SHARED)
		       ->lock;
	if (lock.kind != LOCK_PYTHON_GIL && hit->walked && hit->walked->kind)
		lock.kind = hit->walked->kind;
	lock.kind = lock.kind ?: family_kinds[hit->function->family];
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
	       (call->flags & CALL_ERRORCHECK || function->flags & (FUNCTION_TRY | FUNCTION_TIMED));
}

static bool returns_success(const struct lock_function *function, uint64_t value)
{
	int64_t success;

	if (!function->custom)
		return (int)value == 0 || (int)value == EOWNERDEAD;
	if (!(function->flags & FUNCTION_TRY))
		return true;
	/* A bool sets only the low byte, and an int the low four. */
	success = function->custom->try_success;
	return success == 0 || success == 1 ? (uint8_t)value == success
					    : (int)value == (int)success;
}

/* Whether the call is one pthread function's use of another, as in musl. */
static bool is_library_own(const struct hit *hit)
{
	struct thread_calls *calls = &hit->thread->calls;
	const struct lock_function *function = hit->function, *last = calls->last_function;
	bool jumped;

	if (function->custom)
		return false;
	if (hit->inside && !calls->open.function->custom)
		return true;
	if (function->flags & FUNCTION_GLIBC || !hit->walked)
		return false;
	if (hit->walked->nested)
		return true;
	jumped = last && last != function && last->op == function->op &&
		 calls->last_lock == hit->call->lock &&
		 calls->last_return_address == hit->walked->pcs[0];
	calls->last_function = function;
	calls->last_lock = hit->call->lock;
	calls->last_return_address = hit->walked->pcs[0];
	return jumped;
}

static void emit_call(const struct hit *hit, const struct lock_ref *lock, uint32_t flags)
{
	const struct lock_function *function = hit->function;
	const char *callee = hit->walked ? hit->walked->entry : NULL;
	struct event *event =
		session_emit_lock(hit->session, op_events[function->op], hit->thread, lock);

	event->stack = hit->walked ? hit->walked->from_caller : NULL;
	event->flags |= flags;
	if (function->custom && function->op == OP_RELEASE) {
		const struct custom_lock *custom =
			wanted_lock(hit->session->wanted, function->custom);

		event->flags |= custom->partial || custom->late ? EVENT_PARTIAL : 0;
	}
	if (function->flags & FUNCTION_ALSO_INIT) {
		if (!callee)
			event->flags |= EVENT_MAYBE_INIT;
		else if (g_str_has_suffix(callee, "_init"))
			event->type = EVENT_INIT;
	}
}

static void await_outcome(const struct hit *hit, const struct lock_ref *lock)
{
	const struct lock_function *function = hit->function;
	struct thread_calls *calls = &hit->thread->calls;
	bool has_exits = function->flags & FUNCTION_EXITS &&
			 (function->custom ||
			  (function->op == OP_ACQUIRE && !function_has_owner_field(function)));

	calls->attempt = *lock;
	calls->attempt_address = has_exits ? 0 : hit->call->lock;
	if (!hit->inside && (has_exits || function->custom))
		calls->open = (struct open_call){
			.function = function,
			.lock = *lock,
			.stack = hit->walked ? hit->walked->from_caller : NULL,
			.frame = hit->call->frame,
			.return_address = hit->walked ? hit->walked->pcs[0] : 0,
			.start_ns = hit->call->time_ns,
			.awaits_exit = has_exits,
		};
	if (has_exits || function->op != OP_ACQUIRE)
		return;
	if (function_may_fail(function) && !function_has_owner_field(function))
		emit_gap(hit->session, hit->thread);
	else if (refused_to_owner(function, hit->call))
		lock_call_failed(hit->session, hit->thread, hit->call->lock);
}

void lock_call_enter(const struct hit *hit)
{
	struct session *session = hit->session;
	const struct config_function *custom = hit->function->custom;
	struct open_call *open = &hit->thread->calls.open;
	uint32_t flags = event_flags(hit->function, hit->call);
	struct lock_ref lock;

	if (is_library_own(hit) || (custom && !wanted_lock(session->wanted, custom)->probed))
		return;
	if (hit->inside && !custom && hit->call->frame == open->frame)
		open->in_library = true;
	lock = lock_of(hit);
	hit->thread->calls.attempt_address = 0;
	/* Some mutexes are held only while a runtime's own lock changes hands. */
	if (lock.kind == LOCK_PYTHON_GIL || (hit->walked && hit->walked->plumbing && !custom))
		return;
	if (session->lock_code && !wrapped_filter(hit, &lock, &flags)) {
		if (hit->function->op == OP_ACQUIRE && refused_to_owner(hit->function, hit->call))
			wrapped_failed(hit->thread, 0);
		return;
	}
	hit->thread->calls.since_switch = true;
	emit_call(hit, &lock, flags);
	await_outcome(hit, &lock);
}

void lock_call_failed(struct session *session, struct traced_thread *thread, uint64_t address)
{
	if (thread->calls.attempt_address == address)
		session_emit_lock(session, EVENT_FAILED, thread, &thread->calls.attempt);
	wrapped_failed(thread, 0);
}

/* The open call goes on in another function. Unless that one's exits are probed, it is lost. */
static void jump(const struct hit *hit, struct open_call *open)
{
	open->jumped = true;
	if (hit->site->callee && hit->site->callee->followed)
		return;
	open->awaits_exit = false;
	if (function_may_fail(open->function))
		emit_gap(hit->session, hit->thread);
	if (!open->function->custom)
		*open = (struct open_call){ 0 };
}

void lock_call_leave(const struct hit *hit)
{
	struct open_call *open = &hit->thread->calls.open;
	uint64_t value = hit->call->lock;
	bool returns = hit->site->flags & SITE_RETURN;

	if (returns && hit->function->op == OP_ACQUIRE && !returns_success(hit->function, value))
		wrapped_failed(hit->thread, hit->call->frame);
	if (!open->function || hit->call->frame < open->frame)
		return;
	if (!open->awaits_exit || hit->call->frame > open->frame) {
		if (returns)
			lock_call_abandon(hit->session, hit->thread, false);
	} else if (!returns) {
		jump(hit, open);
	} else if (open->function->op != OP_ACQUIRE) {
		*open = (struct open_call){ 0 };
	} else {
		bool acquired = returns_success(open->function, value);

		session_emit_lock(hit->session, acquired ? EVENT_ACQUIRED : EVENT_FAILED,
				  hit->thread, &open->lock);
		if (!acquired)
			wrapped_failed(hit->thread, hit->call->frame);
		*open = (struct open_call){ 0 };
	}
}

void lock_call_abandon(struct session *session, struct traced_thread *thread, bool explained)
{
	struct open_call *open = &thread->calls.open;

	if (!open->function)
		return;
	if (open->awaits_exit && open->function->op == OP_ACQUIRE) {
		session_emit_lock(session, EVENT_FAILED, thread, &open->lock);
		if (!explained)
			emit_gap(session, thread);
	}
	*open = (struct open_call){ 0 };
}
