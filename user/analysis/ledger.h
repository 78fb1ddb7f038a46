/* The sums of waiting: by class, by waiter and holder, and by what the holder was doing. */
#pragma once

#include "analysis/activity.h"

/* Who a stretch of waiting is charged to. */
struct blame {
	enum holder_site site;
	const struct stack *stack;
	struct thread_ref thread;
	struct activity activity;
};

struct ledger *ledger_new(const struct replay *replay);
struct ledger *ledger_copy(const struct ledger *ledger);
void ledger_free(struct ledger *ledger);

/* Adds to the row of @waiter and @blame. */
void ledger_charge(struct ledger *ledger, const struct class_state *cls, const struct stack *waiter,
		   const struct blame *blame, uint64_t wait_ns, uint64_t count);
/* Adds @count waits, whose undisturbed time has been charged, to the figures of their class. */
void ledger_add_waits(struct ledger *ledger, const struct class_state *cls, uint64_t wait_ns,
		      uint64_t count);
void ledger_add_probed(struct ledger *ledger, const struct class_state *cls, uint64_t wait_ns);

/*
 * Sets the waits and holders of every class, and the locks and contention of @result. They point
 * into @ledger, until its next charge or fill.
 */
void ledger_fill(struct ledger *ledger, struct result *result);
