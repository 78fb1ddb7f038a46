/* The waiting of one lock call, through all its sleeps, and its entry in the ledger. */
#pragma once

#include "analysis/waiters.h"

enum wait_state {
	WAIT_OVER,
	WAIT_ASLEEP,
	WAIT_WOKEN, /* and not yet running */
	WAIT_ENDED, /* but the call may sleep again */
};

struct call_wait {
	enum wait_state state;
	struct wait wait;
	uint32_t flags;	      /* the WAIT's, and EVENT_INTERRUPTED */
	uint64_t lock_serial; /* outlasts the wait, as does end_ns */
	uint64_t end_ns;
	uint64_t awake_ns; /* between its sleeps, and not counted */
	struct blame rest; /* for the time after the lock's last part */
	bool cut;	   /* by a gap, so it may well be going on */
};

enum wait_state call_wait_state(const struct thread *thread);

/* The scheduler cannot be relied on to see the waits for such a lock. */
bool call_wait_may_spin(const struct lock *lock);

/* How many waits one of this sampling @weight counts for; 0 if the filter leaves it out. */
uint64_t call_wait_weight(const struct thread *thread, struct class_state *cls, uint32_t weight);

/* The wait of @attempt since @called_ns, less what the scheduler has seen of it. */
bool call_wait_of_spin(const struct hold *attempt, uint64_t called_ns, struct call_wait *spin);

/* Ends @waits now. Its wait must not be among its lock's waiters. */
void call_wait_end(const struct replay *replay, struct ledger *ledger, struct call_wait *waits);

/* Enters @done, which has ended, in @ledger. False if there is nothing of it to show. */
bool call_wait_account(const struct replay *replay, struct ledger *ledger, struct call_wait *done,
		       struct interval *interval);

/* Adds @wait, up to @end_ns, to the open spans of its thread. */
void call_wait_tell_spans(const struct replay *replay, const struct wait *wait, uint64_t end_ns);

/* Accounts for @done, and streams it. */
void call_wait_complete(const struct replay *replay, struct ledger *ledger, struct call_wait *done);
