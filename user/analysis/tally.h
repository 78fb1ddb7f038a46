/*
 * The largest of many sums, in constant space: the Space-Saving algorithm. Any key that has more
 * than 1 / TALLY_SLOTS of the total is kept, and no key's amount is overstated.
 */
#pragma once

#include <stdint.h>

#define TALLY_SLOTS 4

struct tally_slot {
	uint64_t key;
	const void *detail; /* the latest that was not NULL */
	uint64_t amount;    /* since the key last got its slot */
	uint64_t rank;	    /* the most that it can have had */
};

struct tally {
	struct tally_slot slots[TALLY_SLOTS];
};

void tally_add(struct tally *tally, uint64_t key, const void *detail, uint64_t amount);
void tally_merge(struct tally *tally, const struct tally *other);
/* All zero if nothing was added. */
const struct tally_slot *tally_largest(const struct tally *tally);
