/* What the checks have learnt of a class. */
#pragma once

#include "analysis/replay.h"
#include "analysis/sort.h"
#include "base/dict.h"

/* Kept in cls->order, which is freed with the class. */
struct class_facts {
	struct class_state *cls;
	uint64_t name_hash; /* equal in processes that run the same program */
	/* One thread has released what another took: it is a semaphore, and has no owner. */
	bool handed_off;
	bool matched;
	const struct config_lock *entry; /* once matched: the first whose `variable` names it */
	void *node;			 /* in the graph of classes */
};

struct class_facts *class_facts(struct class_state *cls);

static inline struct class_state *class_state_of(const struct lock_class *cls)
{
	return (struct class_state *)cls;
}
