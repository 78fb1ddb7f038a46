/*
 * One lock call may sleep several times: after a signal, or a race for the lock that it lost. So a
 * wait that has ended is entered in the figures only once its thread is seen to have gone on.
 */
#include "analysis/contention.h"

#include "analysis/call_wait.h"
#include "analysis/classes.h"
#include "analysis/coverage.h"
#include "analysis/registry.h"
#include "analysis/sort.h"
#include "analysis/spans.h"
#include "base/clock.h"

/* Without probes, a sleep at the same stack this soon after the last is taken for the same call. */
#define RETRY_NS (20 * NS_PER_US)
#define SIGNAL_HANDLER_NS NS_PER_MS

/* A thread that is killed after waiting this long was stuck, and not merely caught by the exit. */
#define STUCK_NS NS_PER_S
#define MAX_ENDED_OPEN_WAITS 100000

/* A futex this near the start of a custom lock that is being taken is that lock's own. */
#define CUSTOM_LOCK_SIZE 64

struct contention_state {
	struct replay *replay;
	struct ledger *ledger;
	struct waiters *waiters;
	GArray *ended_open; /* struct open_wait: those whose trace or process has ended */

	struct ledger *result_ledger;
	GArray *result_open;
};

struct contention_state *contention_new(struct replay *replay)
{
	struct contention_state *contention = g_new0(struct contention_state, 1);

	contention->replay = replay;
	contention->ledger = ledger_new(replay);
	contention->waiters = waiters_new(replay, contention->ledger);
	contention->ended_open = g_array_new(false, false, sizeof(struct open_wait));
	contention->result_open = g_array_new(false, false, sizeof(struct open_wait));
	return contention;
}

void contention_free(struct contention_state *contention)
{
	g_clear_pointer(&contention->result_ledger, ledger_free);
	g_array_unref(contention->result_open);
	g_array_unref(contention->ended_open);
	waiters_free(contention->waiters);
	ledger_free(contention->ledger);
	g_free(contention);
}

void contention_lock_freed(struct contention_state *contention, struct lock *lock)
{
	waiters_lock_freed(contention->waiters, lock);
}

static void end(struct contention_state *contention, struct call_wait *waits)
{
	if (waits->state == WAIT_ASLEEP)
		waiters_leave(&waits->wait);
	call_wait_end(contention->replay, contention->ledger, waits);
}

void contention_thread_runs(struct contention_state *contention, struct thread *thread)
{
	struct call_wait *waits = thread->waits;

	if (call_wait_state(thread) == WAIT_OVER)
		return;
	end(contention, waits);
	call_wait_complete(contention->replay, contention->ledger, waits);
	waits->state = WAIT_OVER;
	registry_put_lock(contention->replay->registry, waits->wait.lock);
}

/* Sleeping waits */

static bool is_attempting(const struct thread *thread, const struct lock *lock)
{
	return thread->attempt && thread->attempt->lock == lock;
}

static bool is_part_of(const struct lock *lock, const struct event *event)
{
	if (lock->cls->public.kind == LOCK_CUSTOM && event->kind == LOCK_FUTEX)
		return event->lock - lock->address < CUSTOM_LOCK_SIZE;
	return event->lock == lock->address;
}

/* The lock that @thread sleeps on. */
static struct lock *slept_on(struct replay *replay, struct thread *thread,
			     const struct event *event)
{
	struct lock *wanted = thread->attempt ? thread->attempt->lock : NULL;

	if (wanted && !wanted->retired && is_part_of(wanted, event))
		return wanted;
	return registry_lock(replay->registry, thread->process, event);
}

/* Whether a sleep from @start_ns is part of the call whose wait has just ended. */
static bool resumes(const struct thread *thread, const struct lock *lock, const struct event *event,
		    uint64_t start_ns)
{
	const struct call_wait *waits = thread->waits;
	uint64_t awake_ns = start_ns - waits->end_ns;

	if (waits->state != WAIT_ENDED || waits->wait.lock != lock || waits->wait.weight > 1 ||
	    event->weight > EVENT_WEIGHT_ONE)
		return false;
	if (is_attempting(thread, lock))
		return true;
	if (event->stack != waits->wait.stack)
		return false;
	if ((waits->flags & (EVENT_INTERRUPTED | EVENT_TIMED)) == EVENT_INTERRUPTED)
		return awake_ns <= SIGNAL_HANDLER_NS;
	return awake_ns <= RETRY_NS;
}

static void begin(struct contention_state *contention, struct thread *thread, struct lock *lock,
		  const struct event *event, uint64_t start_ns)
{
	/* The probes count the waits for such a lock that sampling leaves out. */
	uint32_t weight =
		call_wait_may_spin(lock) && is_attempting(thread, lock) ? 0 : event->weight;
	const struct stack *stack = event->stack;

	if (!stack && is_attempting(thread, lock))
		stack = thread->attempt->stack;
	lock->users++;
	contention_thread_runs(contention, thread);
	*thread->waits = (struct call_wait){
		.wait = { .thread = thread,
			  .lock = lock,
			  .stack = stack,
			  .weight = call_wait_weight(thread, lock->cls, weight),
			  .start_ns = start_ns,
			  .instant_ns = event->type == EVENT_WAIT && event->value
						? start_ns + event->value
						: 0,
			  .charged_ns = start_ns },
		.flags = event->flags,
		.lock_serial = lock->serial,
	};
	thread->process->coverage->public.sampled_waits += weight > EVENT_WEIGHT_ONE;
}

static void fall_asleep(struct contention_state *contention, struct thread *thread,
			struct lock *lock, const struct event *event)
{
	uint64_t now_ns = contention->replay->now_ns, start_ns;
	struct call_wait *waits = thread->waits ?: g_new0(struct call_wait, 1);

	thread->waits = waits;
	if (waits->state == WAIT_ASLEEP && waits->wait.lock == lock && event->ago_ns)
		return; /* a snapshot found it first */
	if (waits->state != WAIT_OVER)
		end(contention, waits);
	start_ns = MAX(now_ns - MIN(event->ago_ns, now_ns), waits->end_ns);

	waits->wait.instant_ns = 0; /* it told nothing of a later sleep */
	if (!resumes(thread, lock, event, start_ns)) {
		begin(contention, thread, lock, event, start_ns);
	} else if (!is_attempting(thread, lock) && !(waits->flags & EVENT_INTERRUPTED)) {
		/* It may have had the lock meanwhile. */
		wait_catch_up(contention->replay, contention->ledger, &waits->wait, waits->end_ns,
			      &waits->rest);
		waits->awake_ns += coverage_clamp(contention->replay, start_ns) -
				   coverage_clamp(contention->replay, waits->end_ns);
		waits->wait.charged_ns = start_ns;
	}
	waits->state = WAIT_ASLEEP;
	waiters_join(contention->waiters, &waits->wait);
	if (is_attempting(thread, lock))
		thread->attempt->slept = true;
}

void contention_wait(struct contention_state *contention, struct thread *thread,
		     const struct event *event)
{
	struct replay *replay = contention->replay;
	struct lock *lock;

	if (event->kind == LOCK_NONE)
		return;
	/* Its last wait must not keep a lock alive whose address has been reused. */
	if (call_wait_state(thread) != WAIT_OVER &&
	    thread->waits->wait.lock->cls->public.kind != event->kind &&
	    !is_attempting(thread, thread->waits->wait.lock))
		contention_thread_runs(contention, thread);
	lock = slept_on(replay, thread, event);
	fall_asleep(contention, thread, lock, event);
	if (event->other_tid && !event->ago_ns)
		waiters_set_owner(contention->waiters, lock, event->other_tid);
	if (thread->spans)
		spans_check_stack(replay->spans, thread, event->stack);
}

struct lock *contention_blocked(struct contention_state *contention, struct thread *thread,
				const struct event *event)
{
	struct lock *lock = slept_on(contention->replay, thread, event);

	if (thread->waits && thread->waits->cut)
		fall_asleep(contention, thread, lock, event);
	if (event->other_tid)
		waiters_set_owner(contention->waiters, lock, event->other_tid);
	return lock;
}

uint64_t contention_free_until_ns(const struct hold *hold)
{
	return hold->start_known && !(hold->flags & EVENT_SHARED) ? hold->since_ns : 0;
}

/* What is known of the hold that @waker has just ended. */
static struct split describe_waker(const struct thread *waker, const struct lock *lock,
				   const struct event *event)
{
	const struct call_wait *own = waker->waits;
	struct split split = { waker, HOLDER_RELEASE, event->stack, 0, HOLDER_NONE };
	uint64_t unannounced_ns;

	if (waker->released_serial == lock->serial && waker->released_stack)
		return (struct split){ waker, HOLDER_ACQUIRE, waker->released_stack,
				       waker->released_since_ns, HOLDER_NONE };
	/* Its hold began no earlier than the end of its own wait. */
	if (own && own->lock_serial == lock->serial) {
		split.since_ns = own->end_ns;
		split.before = own->rest.site == HOLDER_NONE ? HOLDER_NONE : HOLDER_UNKNOWN;
	}
	/* If sampling left that wait out, it left out the wake that ended it too. */
	unannounced_ns = activity_last_wait_ns(waker, lock);
	if (unannounced_ns > split.since_ns) {
		split.since_ns = unannounced_ns;
		split.before = HOLDER_UNKNOWN;
	}
	return split;
}

void contention_wake(struct contention_state *contention, struct thread *waker,
		     const struct event *event)
{
	struct replay *replay = contention->replay;
	struct thread *sleeper = replay_find_thread(replay, event->other_tid);
	struct split split;
	struct lock *lock;
	bool known;

	contention_thread_runs(contention, waker);
	known = call_wait_state(sleeper) == WAIT_ASLEEP;
	lock = known ? sleeper->waits->wait.lock
		     : registry_find_lock(replay->registry, waker->process, event->lock);
	if (!lock)
		return;
	split = describe_waker(waker, lock, event);
	waiters_split(contention->waiters, lock, &split);
	if (!known)
		return;
	waiters_leave(&sleeper->waits->wait);
	if (sleeper->waits->wait.instant_ns)
		wait_charge_instant(replay, contention->ledger, &sleeper->waits->wait);
	sleeper->waits->state = WAIT_WOKEN;
}

void contention_wait_end(struct contention_state *contention, struct thread *thread,
			 const struct event *event)
{
	struct call_wait *waits = thread->waits;

	if (call_wait_state(thread) != WAIT_ASLEEP && call_wait_state(thread) != WAIT_WOKEN)
		return;
	end(contention, waits);
	waits->flags = (waits->flags & ~EVENT_INTERRUPTED) | (event->flags & EVENT_INTERRUPTED);
	if (is_attempting(thread, waits->wait.lock)) {
		thread->attempt->since_ns = waits->end_ns;
		thread->attempt->start_known = true;
		thread->attempt->interrupted = event->flags & EVENT_INTERRUPTED;
		thread->attempt->handoffs = waits->wait.lock->handoffs; /* it had no hold to lose */
	}
}

/* Releases and spins */

void contention_released(struct contention_state *contention, const struct hold *hold)
{
	if (hold->flags & EVENT_SHARED)
		waiters_reader_left(contention->waiters, hold);
	else
		waiters_split(contention->waiters, hold->lock,
			      &(struct split){ hold->thread, HOLDER_ACQUIRE, hold->stack,
					       contention_free_until_ns(hold), HOLDER_NONE });
}

void contention_released_unseen(struct contention_state *contention, struct lock *lock,
				const struct thread *thread, const struct stack *stack)
{
	/* For other locks the wake follows, with a whole stack. */
	if (call_wait_may_spin(lock))
		waiters_split(contention->waiters, lock,
			      &(struct split){ thread, HOLDER_RELEASE, stack, 0, HOLDER_NONE });
}

void contention_spun(struct contention_state *contention, const struct hold *hold,
		     uint64_t called_ns)
{
	struct call_wait spin;

	if (!call_wait_of_spin(hold, called_ns, &spin) || spin.wait.start_ns >= hold->since_ns)
		return;
	waiters_end_readers(contention->waiters, hold->lock);
	spin.end_ns = hold->since_ns;
	spin.rest.site = HOLDER_NONE;
	call_wait_complete(contention->replay, contention->ledger, &spin);
}

/* Waits that are cut short */

/* Whether @thread is still in a call for a spinning lock that another thread is known to hold. */
static bool describe_open_spin(const struct thread *thread, struct call_wait *spin)
{
	const struct hold *attempt = thread->attempt,
			  *hold = attempt ? attempt->lock->holders : NULL;

	return hold && hold->thread != thread && !(hold->flags & attempt->flags & EVENT_SHARED) &&
	       call_wait_of_spin(attempt, attempt->since_ns, spin);
}

/* Adds @waits, which has only now been ended, to @list. */
static bool list_open(const struct replay *replay, const struct call_wait *waits, GArray *list)
{
	const struct wait *wait = &waits->wait;
	uint64_t start_ns = wait->start_ns, end_ns = replay->now_ns;
	const struct thread *owner = registry_find_thread(replay->registry, waits->rest.thread.tid);
	struct open_wait open = {
		.thread = wait->thread->ref,
		.lock = &wait->lock->cls->public,
		.site = replay_site(replay, wait->stack),
		.owner = waits->rest.thread,
		.owner_site = replay_site(replay, waits->rest.stack),
		.wait_ns = end_ns - start_ns,
		.older_than_trace = waits->flags & EVENT_EXISTING,
	};

	if (!wait->weight || open.lock->kind == LOCK_FUTEX ||
	    !coverage_clip(replay, &start_ns, &end_ns) || list->len >= MAX_ENDED_OPEN_WAITS)
		return false;
	if (owner && owner->asleep_ns >= wait->start_ns)
		open.owner_asleep = replay_site(replay, owner->asleep_stack);
	g_array_append_val(list, open);
	return true;
}

/* Completes whatever @thread is waiting for, and lists it if that has lasted @min_ns. */
static void close_open_wait(struct contention_state *contention, struct thread *thread,
			    uint64_t min_ns)
{
	struct replay *replay = contention->replay;
	struct call_wait spin, *waits = thread->waits;

	if (call_wait_state(thread) == WAIT_ASLEEP) {
		end(contention, waits);
	} else {
		contention_thread_runs(contention, thread);
		if (!describe_open_spin(thread, &spin))
			return;
		waits = &spin;
		call_wait_end(replay, contention->ledger, waits);
		call_wait_complete(contention->replay, contention->ledger, waits);
		thread->attempt->slept = true; /* so that it is not counted again */
	}
	if (replay->now_ns - waits->wait.start_ns >= min_ns &&
	    list_open(replay, waits, contention->ended_open))
		waits->wait.lock->cls->left_waiting += !min_ns;
	contention_thread_runs(contention, thread);
}

void contention_tell_spans(struct contention_state *contention, struct thread *thread)
{
	if (call_wait_state(thread) == WAIT_ENDED)
		contention_thread_runs(contention, thread);
	else if (call_wait_state(thread) != WAIT_OVER)
		call_wait_tell_spans(contention->replay, &thread->waits->wait,
				     contention->replay->now_ns);
}

void contention_gap(struct contention_state *contention, struct thread *thread)
{
	bool asleep = call_wait_state(thread) == WAIT_ASLEEP;

	contention_thread_runs(contention, thread);
	if (asleep)
		thread->waits->cut = true;
}

void contention_thread_end(struct contention_state *contention, struct thread *thread, bool dying)
{
	/* The signal that kills a waiter wakes it first. */
	if (dying && call_wait_state(thread) == WAIT_ENDED &&
	    thread->waits->flags & EVENT_INTERRUPTED && !(thread->waits->flags & EVENT_TIMED) &&
	    thread->waits->end_ns - thread->waits->wait.start_ns >= STUCK_NS)
		list_open(contention->replay, thread->waits, contention->ended_open);
	if (dying)
		close_open_wait(contention, thread, STUCK_NS);
	contention_thread_runs(contention, thread);
	g_free(g_steal_pointer(&thread->waits));
}

void contention_trace_end(struct contention_state *contention)
{
	g_autoptr(GPtrArray) threads = registry_threads(contention->replay->registry);

	for (guint i = 0; i < threads->len; i++)
		close_open_wait(contention, threads->pdata[i], 0);
}

/* The result */

/* Counts the wait of @thread in the result as if it ended now, and leaves it as it is. */
static void preview(struct contention_state *contention, const struct thread *thread)
{
	struct replay *replay = contention->replay;
	struct interval interval;
	struct call_wait copy;
	bool open;

	if (call_wait_state(thread) != WAIT_OVER) {
		copy = *thread->waits;
		copy.wait = waiters_peek(&copy.wait);
	} else if (!describe_open_spin(thread, &copy)) {
		return;
	}
	open = copy.state == WAIT_ASLEEP;
	call_wait_end(replay, contention->result_ledger, &copy);
	call_wait_account(replay, contention->result_ledger, &copy, &interval);
	if (open && list_open(replay, &copy, contention->result_open))
		copy.wait.lock->cls->public.waiting_now++;
}

static int compare_open_waits(const void *left, const void *right)
{
	const struct open_wait *a = left, *b = right;

	return SORT_DESCENDING(a->wait_ns, b->wait_ns)
		       ?: SORT_ASCENDING(a->thread.tid, b->thread.tid);
}

void contention_fill(struct contention_state *contention, struct result *result)
{
	g_autoptr(GPtrArray) threads = registry_threads(contention->replay->registry);
	const GPtrArray *classes = classes_all(contention->replay->classes);
	GArray *open = contention->result_open;

	g_clear_pointer(&contention->result_ledger, ledger_free);
	/* Open waits are previewed in a copy. Once the trace has ended there are none. */
	if (threads->len)
		contention->result_ledger = ledger_copy(contention->ledger);
	g_array_set_size(open, 0);
	g_array_append_vals(open, contention->ended_open->data, contention->ended_open->len);
	for (guint i = 0; i < classes->len; i++) {
		struct class_state *cls = classes->pdata[i];

		cls->public.waiting_now = cls->left_waiting;
	}
	for (guint i = 0; i < threads->len; i++)
		preview(contention, threads->pdata[i]);

	g_array_sort(open, compare_open_waits);
	result->open_waits = (const struct open_wait *)open->data;
	result->open_wait_count = open->len;
	ledger_fill(contention->result_ledger ?: contention->ledger, result);
}
