/* What a thread was doing while it held a lock, from the intervals that it spent off CPU. */
#pragma once

#include "analysis/replay.h"

enum activity_state {
	ACTIVITY_RUNNING,
	ACTIVITY_PREEMPTED,
	ACTIVITY_ASLEEP,
	ACTIVITY_BLOCKED,
	ACTIVITY_STATE_COUNT
};

/* Shares of a stretch of time. They add up to 1, or to less if some of it is unknown. */
struct activity {
	float shares[ACTIVITY_STATE_COUNT];
	/* The sleep, and the wait for a lock, that took most of it. */
	float sleep_share, blocked_share;
	const char *sleep_call;
	const struct stack *sleep_stack;
	const struct class_state *blocked_on;
};

void activity_off_cpu(struct replay *replay, struct thread *thread, const struct event *event);
/* What @thread did before @now_ns may not have been told. */
void activity_gap(struct thread *thread, uint64_t now_ns);

struct activity activity_between(const struct thread *thread, uint64_t start_ns, uint64_t end_ns);

/* When @thread last ran again after sleeping on @lock, as far as its intervals tell; or 0. */
uint64_t activity_last_wait_ns(const struct thread *thread, const struct lock *lock);
