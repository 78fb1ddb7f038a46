/* What the checks have learnt of a class. */
#pragma once

#include "analysis/replay.h"
#include "analysis/sort.h"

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

/* One round of a 64-bit hash. Keys are trusted to differ: a collision can only merge findings. */
static inline uint64_t key_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}
