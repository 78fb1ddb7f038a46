/*
 * The waiters of one lock. Its time is cut into parts, each ended by a release or a wake and blamed
 * on one holder, and every wait is charged for the parts that it overlaps.
 */
#pragma once

#include "analysis/ledger.h"

/* A wait, as its lock sees it. */
struct wait {
	struct thread *thread;
	struct lock *lock;
	const struct stack *stack;
	uint64_t weight; /* how many waits it stands for; 0 if the filter leaves it out */
	uint64_t start_ns;
	uint64_t instant_ns; /* if it was sampled for spanning that; else 0 */
	uint64_t charged_ns; /* the ledger has it up to here */
	uint64_t quiet_ns;   /* what it has had, by the undisturbed clock and before weighting */

	/* From waiters_join() to waiters_leave(). */
	struct waiter_group *group; /* NULL until the lock's next part ends */
	uint64_t group_clock_ns;    /* the group's when it joined */
	GList link;
};

/* The part that a wait overlapped most, preferring those in which a holder is known. */
struct main_part {
	struct blame blame;
	uint64_t end_ns;
};

struct waiters *waiters_new(struct replay *replay, struct ledger *ledger);
void waiters_free(struct waiters *waiters);
void waiters_lock_freed(struct waiters *waiters, struct lock *lock);

/* The wait is charged for each part as that ends, until it leaves. */
void waiters_join(struct waiters *waiters, struct wait *wait);
void waiters_leave(struct wait *wait);
/* A copy of @wait as it would be after leaving. */
struct wait waiters_peek(const struct wait *wait);

/*
 * Ends the current part of @lock now, and blames it on @holder at @stack. Until @since_ns, if that
 * is within the part, it is blamed on @before instead.
 */
struct split {
	const struct thread *holder;
	enum holder_site site;
	const struct stack *stack;
	uint64_t since_ns;
	enum holder_site before; /* HOLDER_NONE or HOLDER_UNKNOWN */
};
void waiters_split(struct waiters *waiters, struct lock *lock, const struct split *split);

/*
 * A reader lets go. Readers overlap, so the part does not end yet: up to the release of the reader
 * that stayed longest, it is that reader's.
 */
void waiters_reader_left(struct waiters *waiters, const struct hold *hold);
void waiters_end_readers(struct waiters *waiters, struct lock *lock);

/* The owner that the lock itself named since its last part ended; 0 if none did. */
void waiters_set_owner(struct waiters *waiters, struct lock *lock, uint32_t tid);
uint32_t waiters_owner(const struct lock *lock);

/* These are for a wait that has not joined, or has left. */
void wait_charge(const struct replay *replay, struct ledger *ledger, struct wait *wait,
		 uint64_t until_ns, const struct blame *blame);
/* Charges a sampled wait, up to its wake now, to the part that holds its instant. */
void wait_charge_instant(const struct replay *replay, struct ledger *ledger, struct wait *wait);
/* Charges for the parts that have ended, and blames what is after them on @rest. */
void wait_catch_up(const struct replay *replay, struct ledger *ledger, struct wait *wait,
		   uint64_t until_ns, const struct blame *rest);
struct main_part wait_main_part(const struct replay *replay, const struct wait *wait,
				uint64_t until_ns, const struct blame *rest);
