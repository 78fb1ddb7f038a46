/* A thread keeps its latest intervals: one may explain its holds of several locks. */
#include "analysis/activity.h"

#include "analysis/registry.h"

#define LOG_SIZE 32

struct off_cpu {
	uint64_t start_ns, end_ns;
	enum activity_state state;
	const void *cause; /* the name of the system call, or the class of the lock */
	const struct stack *stack;
	uint64_t lock_serial;
};

struct activity_log {
	uint64_t known_since_ns; /* from here on, time that is in no interval was spent running */
	size_t count;		 /* ever logged */
	struct off_cpu ring[LOG_SIZE];
};

static const struct off_cpu *latest(const struct activity_log *log, size_t age)
{
	return log && age < MIN(log->count, LOG_SIZE)
		       ? &log->ring[(log->count - 1 - age) % LOG_SIZE]
		       : NULL;
}

void activity_gap(struct thread *thread, uint64_t now_ns)
{
	if (thread->activity)
		thread->activity->known_since_ns = now_ns;
}

/* A condition wait's own sleep tells when the lock was retaken, which no probe does. */
static void time_retake(struct hold *attempt, const struct off_cpu *sleep,
			const struct event *event)
{
	if (attempt && !attempt->start_known && sleep->start_ns >= attempt->since_ns &&
	    !(event->flags & EVENT_AFTER_GAP) && !g_strcmp0(event->name, "futex")) {
		attempt->since_ns = sleep->end_ns;
		attempt->start_known = true;
	}
}

void activity_off_cpu(struct replay *replay, struct thread *thread, const struct event *event)
{
	struct activity_log *log = thread->activity ?: g_new0(struct activity_log, 1);
	const struct off_cpu *previous = latest(log, 0);
	struct off_cpu next = { .state = ACTIVITY_ASLEEP,
				.cause = event->name,
				.stack = event->stack };

	thread->activity = log;
	next.start_ns = replay->now_ns - MIN(event->ago_ns, replay->now_ns);
	next.end_ns = next.start_ns + MIN(event->value, replay->now_ns - next.start_ns);
	if (previous) {
		next.start_ns = MAX(next.start_ns, previous->end_ns);
		next.end_ns = MAX(next.end_ns, next.start_ns);
	}
	if (event->flags & EVENT_PREEMPTED) {
		next.state = ACTIVITY_PREEMPTED;
	} else if (event->kind != LOCK_NONE) {
		const struct lock *lock = registry_lock(replay->registry, thread->process, event);

		next.state = ACTIVITY_BLOCKED;
		next.cause = lock->cls;
		next.lock_serial = lock->serial;
	} else {
		time_retake(thread->attempt, &next, event);
	}

	if (event->flags & EVENT_AFTER_GAP)
		log->known_since_ns = MAX(log->known_since_ns, next.start_ns);
	if (log->count >= LOG_SIZE)
		log->known_since_ns =
			MAX(log->known_since_ns, log->ring[log->count % LOG_SIZE].end_ns);
	log->ring[log->count++ % LOG_SIZE] = next;
}

uint64_t activity_last_wait_ns(const struct thread *thread, const struct lock *lock)
{
	const struct off_cpu *off;

	for (size_t age = 0; (off = latest(thread->activity, age)); age++) {
		if (off->lock_serial == lock->serial)
			return off->end_ns;
	}
	return 0;
}

/* The intervals of one state that have the same cause as the longest of them. */
struct main_cause {
	const struct off_cpu *longest;
	uint64_t longest_ns, total_ns;
};

static uint64_t overlap_ns(const struct off_cpu *off, uint64_t start_ns, uint64_t end_ns)
{
	return CLAMP(off->end_ns, start_ns, end_ns) - CLAMP(off->start_ns, start_ns, end_ns);
}

static struct activity sum_intervals(const struct activity_log *log, uint64_t start_ns,
				     uint64_t end_ns)
{
	struct main_cause causes[ACTIVITY_STATE_COUNT] = { 0 };
	float length = (float)(end_ns - start_ns);
	struct activity activity = { 0 };
	const struct off_cpu *off;
	uint64_t running_ns;
	size_t count;

	start_ns = CLAMP(log->known_since_ns, start_ns, end_ns);
	running_ns = end_ns - start_ns;
	for (count = 0; (off = latest(log, count)) && off->end_ns > start_ns; count++) {
		uint64_t off_ns = overlap_ns(off, start_ns, end_ns);

		running_ns -= off_ns;
		activity.shares[off->state] += (float)off_ns / length;
		if (off_ns > causes[off->state].longest_ns)
			causes[off->state] = (struct main_cause){ off, off_ns, 0 };
	}
	activity.shares[ACTIVITY_RUNNING] = (float)running_ns / length;

	while (count--) {
		struct main_cause *cause;

		off = latest(log, count);
		cause = &causes[off->state];
		if (cause->longest && off->cause == cause->longest->cause)
			cause->total_ns += overlap_ns(off, start_ns, end_ns);
	}
	if ((off = causes[ACTIVITY_ASLEEP].longest)) {
		activity.sleep_call = off->cause;
		activity.sleep_stack = off->stack;
		activity.sleep_share = (float)causes[ACTIVITY_ASLEEP].total_ns / length;
	}
	if ((off = causes[ACTIVITY_BLOCKED].longest)) {
		activity.blocked_on = off->cause;
		activity.blocked_share = (float)causes[ACTIVITY_BLOCKED].total_ns / length;
	}
	return activity;
}

struct activity activity_between(const struct thread *thread, uint64_t start_ns, uint64_t end_ns)
{
	const struct activity_log *log = thread->activity;

	if (start_ns >= end_ns || !log ||
	    MAX(latest(log, 0)->end_ns, log->known_since_ns) <= start_ns)
		return (struct activity){ .shares[ACTIVITY_RUNNING] = 1 };
	return sum_intervals(log, start_ns, end_ns);
}
