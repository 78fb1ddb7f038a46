#include "capture/identify.h"

#include <linux/futex.h>

#include "base/clock.h"
#include "capture/addresses.h"
#include "capture/runtimes.h"
#include "capture/stacks.h"
#include "capture/wrapped.h"

/* A semaphore's memory is soon reused, so what it was does not hold for long. */
#define PROOF_LIFE_NS NS_PER_S
#define TURNS_TO_PROVE 2

static void note_once(struct session *session, struct traced_process *process, const char *note)
{
	if (!note || g_slist_find(process->notes, note))
		return;
	process->notes = g_slist_prepend(process->notes, (void *)note);
	session_note(session, process->pid, "%s", note);
}

static const char *jit_remedy(const struct stack *whole)
{
	const struct jit_advice *advice = jit_advice;

	for (; advice->modules; advice++) {
		for (uint32_t i = 0; i < whole->depth; i++) {
			const struct module *module = whole->frames[i]->module;

			if (module && globs_match(advice->modules, module->name))
				return advice->note;
		}
	}
	return advice->note;
}

/* What is to be said if the innermost managed frame of a wait has no name of its own. */
static const char *jit_note(const struct stack *whole, const struct stack *from_user)
{
	for (uint32_t i = 0; i < from_user->depth; i++) {
		const struct frame *frame = from_user->frames[i];

		if (frame->module)
			continue;
		if (!frame->function)
			return jit_remedy(whole);
		return frame->type == FRAME_INTERPRETED && !frame->file ? interpreter_note : NULL;
	}
	return NULL;
}

/*
 * A thread that waits for a semaphore which it has just posted is taking turns with a lock. The
 * semaphore of a condition's waiter is that thread's own: it frees it too, and glibc's malloc then
 * keeps the address for that thread.
 */
static void weigh_proof(struct known_address *futex, const struct traced_thread *thread,
			const struct walked_wait *wait, const struct wire_sleep *sleep,
			uint64_t now_ns)
{
	bool is_turn = wait->glibc && thread->woken_futex == futex->address;

	futex->turns = is_turn ? futex->turns + 1 : 0;
	if (!wait->class.unproven || sleep->python_wait == PYTHON_WAIT_LOCK ||
	    futex->turns >= TURNS_TO_PROVE)
		futex->proven_ns = now_ns;
}

static bool is_proven(const struct known_address *futex, uint64_t now_ns)
{
	return futex->proven_ns && now_ns - futex->proven_ns < PROOF_LIFE_NS;
}

static bool is_libc_kind(enum lock_kind kind)
{
	return kind == LOCK_LIBC || kind == LOCK_MALLOC || kind == LOCK_STDIO;
}

/* A lock inside a stripped C library is named after the first function seen to wait for it. */
static const char *libc_lock_name(struct session *session, const struct walked *walked)
{
	g_autofree char *name = g_strdup_printf("lock in %s", walked->entry);

	return catalog_string(session->catalog, name);
}

static struct lock_ref lock_of(struct session *session, struct traced_process *process,
			       const struct walked *walked, const struct wire_sleep *sleep)
{
	const struct wait_class *class = &walked->wait->class;
	const struct known_address *known;
	struct wire_sleep placed = *sleep;
	struct lock_ref lock;

	placed.lock = sleep->lock ?: stacks_sampled_lock(process, sleep->stack);
	known = addresses_find(session, process, classify_lock_address(class->layout, &placed),
			       !(sleep->futex_op & FUTEX_PRIVATE_FLAG));
	/* fork() and a thread's exit take the locks of malloc and stdio, in unnamed functions. */
	if (class->kind == LOCK_LIBC && known->was_waited && is_libc_kind(known->waited.lock.kind))
		return known->waited.lock;

	lock = known->lock;
	lock.flags |= class->flags;
	if (lock.kind)
		return lock;
	lock.kind = class->kind;
	if (class->name)
		lock.name = catalog_string(session->catalog, class->name);
	else if (class->kind == LOCK_LIBC && lock.name && !known->has_symbol && walked->entry)
		lock.name = libc_lock_name(session, walked);
	return lock;
}

/* With no stack to tell by, a sleep is for what the last one on the same futex was. */
static void recall(const struct known_address *futex, struct waited *waited)
{
	if (futex->was_waited)
		*waited = futex->waited;
	else
		*waited = (struct waited){ .lock = { .id = futex->address, .kind = LOCK_FUTEX } };
	waited->stack = NULL;
}

static void identify(struct session *session, struct traced_thread *thread,
		     const struct wire_sleep *sleep, bool is_news, struct waited *waited)
{
	struct traced_process *process = thread->process;
	struct walked *walked = stacks_find(session, process, sleep->stack);
	struct known_address *futex = addresses_find(session, process, sleep->futex, false);
	uint32_t traits = classify_traits(sleep);
	const struct walked_wait *wait;

	if (sleep->python_wait == PYTHON_WAIT_IDLE) {
		*waited = (struct waited){ 0 };
		/* What was known here was of an earlier semaphore. */
		if (is_news)
			*futex = (struct known_address){ 0 };
		return;
	}
	if (futex->lock.kind == LOCK_PYTHON_GIL)
		traits |= AT_GIL;
	wait = walked ? stacks_wait(session, process, walked, traits) : NULL;
	if (!wait || wait->class.cut_short) {
		recall(futex, waited);
		if (session->lock_code)
			wrapped_identify(session, thread, NULL, sleep, waited);
		return;
	}
	if (is_news && wait->class.kind == LOCK_PYTHON_LOCK)
		weigh_proof(futex, thread, wait, sleep, session->now_ns);

	*waited = (struct waited){ .stack = wait->stack, .runtime = wait->class.runtime };
	if (wait->class.unproven && !is_proven(futex, session->now_ns)) {
		waited->lock = (struct lock_ref){ .id = sleep->futex, .kind = LOCK_FUTEX };
		note_once(session, process, wait->class.note);
	} else if (wait->class.kind == LOCK_NONE) {
		note_once(session, process, wait->class.note);
	} else {
		waited->lock = lock_of(session, process, walked, sleep);
		waited->layout = wait->class.layout;
		waited->polls = wait->class.polls;
		if (walked->has_jit)
			note_once(session, process, jit_note(walked->stack, wait->stack));
	}

	if (session->lock_code)
		wrapped_identify(session, thread, walked, sleep, waited);

	/* A thread's own futex says nothing of what it will be parked for next. */
	futex = addresses_find(session, process, sleep->futex, false);
	futex->was_waited = waited->layout != LAYOUT_PARKED;
	futex->waited = *waited;
}

void identify_wait(struct session *session, struct traced_thread *thread,
		   const struct wire_sleep *sleep, struct waited *waited)
{
	identify(session, thread, sleep, true, waited);
}

void identify_past_sleep(struct session *session, struct traced_thread *thread,
			 const struct wire_sleep *sleep, struct waited *waited)
{
	identify(session, thread, sleep, false, waited);
}
