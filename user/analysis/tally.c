#include "analysis/tally.h"

#include <stddef.h>

void tally_add(struct tally *tally, uint64_t key, const void *detail, uint64_t amount)
{
	struct tally_slot *slot = tally->slots;

	if (!amount)
		return;
	for (size_t i = 0; i < TALLY_SLOTS; i++) {
		if (tally->slots[i].key == key) {
			slot = &tally->slots[i];
			break;
		}
		if (tally->slots[i].rank < slot->rank)
			slot = &tally->slots[i];
	}
	if (slot->key != key)
		*slot = (struct tally_slot){ .key = key, .rank = slot->rank };
	slot->detail = detail ?: slot->detail;
	slot->amount += amount;
	slot->rank += amount;
}

void tally_merge(struct tally *tally, const struct tally *other)
{
	for (size_t i = 0; i < TALLY_SLOTS; i++)
		tally_add(tally, other->slots[i].key, other->slots[i].detail,
			  other->slots[i].amount);
}

const struct tally_slot *tally_largest(const struct tally *tally)
{
	const struct tally_slot *largest = tally->slots;

	for (size_t i = 1; i < TALLY_SLOTS; i++) {
		if (tally->slots[i].amount > largest->amount)
			largest = &tally->slots[i];
	}
	return largest;
}
