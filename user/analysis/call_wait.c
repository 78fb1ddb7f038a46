#include "analysis/call_wait.h"

#include "analysis/coverage.h"
#include "analysis/spans.h"

static const struct blame lock_free = { .site = HOLDER_NONE };

enum wait_state call_wait_state(const struct thread *thread)
{
	return thread && thread->waits ? thread->waits->state : WAIT_OVER;
}

bool call_wait_may_spin(const struct lock *lock)
{
	return lock->cls->public.kind == LOCK_SPIN || lock->cls->public.kind == LOCK_CUSTOM;
}

/* Whole weights keep every sum exact. Carrying the fractions over keeps them unbiased. */
uint64_t call_wait_weight(const struct thread *thread, struct class_state *cls, uint32_t weight)
{
	uint64_t sum = (uint64_t)MAX(weight, EVENT_WEIGHT_ONE) + cls->weight_carry;

	cls->weight_carry = sum % EVENT_WEIGHT_ONE;
	return thread->selected && cls->selected ? sum / EVENT_WEIGHT_ONE : 0;
}

bool call_wait_of_spin(const struct hold *attempt, uint64_t called_ns, struct call_wait *spin)
{
	struct thread *thread = attempt->thread;
	uint64_t start_ns = MAX(called_ns, thread->waits ? thread->waits->end_ns : 0);

	if (!call_wait_may_spin(attempt->lock) || attempt->slept || attempt->retake ||
	    attempt->flags & EVENT_TRY)
		return false;
	*spin = (struct call_wait){
		.state = WAIT_ASLEEP,
		.wait = { .thread = thread,
			  .lock = attempt->lock,
			  .stack = attempt->stack,
			  .weight = call_wait_weight(thread, attempt->lock->cls, 0),
			  .start_ns = start_ns,
			  .charged_ns = start_ns },
	};
	return true;
}

/* Whoever has the lock of @wait now, for the time that it has not been charged for. */
static struct blame blame_owner(const struct replay *replay, const struct wait *wait)
{
	const struct hold *hold = wait->lock->holders;
	uint32_t tid = waiters_owner(wait->lock);
	const struct thread *owner = hold ? hold->thread : replay_find_thread(replay, tid);
	struct blame blame = { .site = HOLDER_UNKNOWN };

	if (!hold && !tid)
		return blame;
	if (!owner) {
		blame.thread = (struct thread_ref){ .pid = wait->thread->ref.pid, .tid = tid };
		return blame;
	}
	blame.thread = owner->ref;
	blame.stack = replay_owner_stack(owner, wait->lock);
	blame.site = blame.stack ? HOLDER_ACQUIRE : HOLDER_UNKNOWN;
	if (call_wait_state(owner) == WAIT_ASLEEP && replay->now_ns > wait->charged_ns) {
		const struct wait *own = &owner->waits->wait;
		float share = (float)(replay->now_ns - MAX(own->start_ns, wait->charged_ns)) /
			      (float)(replay->now_ns - wait->charged_ns);

		blame.activity.shares[ACTIVITY_BLOCKED] = blame.activity.blocked_share = share;
		blame.activity.blocked_on = own->lock->cls;
	}
	return blame;
}

void call_wait_end(const struct replay *replay, struct ledger *ledger, struct call_wait *waits)
{
	if (waits->state == WAIT_ENDED)
		return;
	waits->rest = waits->state == WAIT_WOKEN ? lock_free : blame_owner(replay, &waits->wait);
	if (waits->state == WAIT_WOKEN)
		wait_charge(replay, ledger, &waits->wait, replay->now_ns, &lock_free);
	waits->end_ns = replay->now_ns;
	waits->state = WAIT_ENDED;
}

bool call_wait_account(const struct replay *replay, struct ledger *ledger, struct call_wait *done,
		       struct interval *interval)
{
	struct wait *wait = &done->wait;
	const struct class_state *cls = wait->lock->cls;
	uint64_t start_ns = wait->start_ns, end_ns = done->end_ns, probed_ns;
	struct main_part main;
	bool probed;

	if (!wait->weight || !coverage_clip(replay, &start_ns, &end_ns))
		return false;
	wait_catch_up(replay, ledger, wait, done->end_ns, &done->rest);
	main = wait_main_part(replay, wait, done->end_ns, &done->rest);
	probed_ns = end_ns - start_ns - MIN(end_ns - start_ns, wait->quiet_ns + done->awake_ns);
	probed = probed_ns && !wait->quiet_ns;
	ledger_add_probed(ledger, cls, probed_ns * wait->weight);
	if (!probed) {
		ledger_charge(ledger, cls, wait->stack, &main.blame, 0, wait->weight);
		ledger_add_waits(ledger, cls, wait->quiet_ns, wait->weight);
	}
	*interval = (struct interval){
		.type = INTERVAL_WAIT,
		.thread = wait->thread->ref,
		.process = wait->thread->process->name,
		.start_ns = start_ns,
		.duration_ns = end_ns - start_ns,
		.site = replay_site(replay, wait->stack),
		.lock = &cls->public,
		.address = wait->lock->address,
		.wait_ns = (probed ? probed_ns : wait->quiet_ns) * wait->weight,
		.weight = MIN(wait->weight * EVENT_WEIGHT_ONE, UINT32_MAX),
		.probed = probed,
		.holder = main.blame.thread,
		.holder_at = replay_site(replay, main.blame.stack),
		.holder_until_ns = CLAMP(main.end_ns, start_ns, end_ns),
		.holder_site = main.blame.site,
	};
	return cls->public.kind != LOCK_FUTEX;
}

void call_wait_tell_spans(const struct replay *replay, const struct wait *wait, uint64_t end_ns)
{
	if (wait->thread->spans && wait->lock->cls->public.kind != LOCK_FUTEX)
		spans_add_wait(replay->spans, wait->thread, wait->lock->cls, wait->start_ns, end_ns,
			       wait->weight);
}

void call_wait_complete(const struct replay *replay, struct ledger *ledger, struct call_wait *done)
{
	const struct analysis_options *options = replay->options;
	struct interval interval;

	if (!call_wait_account(replay, ledger, done, &interval))
		return;
	call_wait_tell_spans(replay, &done->wait, done->end_ns);
	if (options->on_interval)
		options->on_interval(options->context, &interval);
}
