/*
 * A hash table from 64-bit keys to pointers, for the look-ups that every event makes. GHashTable's
 * three arrays and indirect calls cost several times as much there; everywhere else, use that.
 *
 * A zeroed dict is empty. Values are never NULL, and belong to the caller.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dict_slot {
	uint64_t key;
	void *value; /* NULL if the slot is free */
};

struct dict {
	struct dict_slot *slots; /* probed linearly; at least a quarter are free */
	size_t capacity, count;
};

/* One round of a 64-bit hash, to make one key of several values. */
static inline uint64_t key_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}

/* Mixed twice, since keys such as the addresses of an array are evenly spaced. */
static inline size_t dict_home(const struct dict *dict, uint64_t key)
{
	return (key_mix(key_mix(0, key), 0) >> 32) * dict->capacity >> 32;
}

static inline size_t dict_next(const struct dict *dict, size_t index)
{
	return index + 1 < dict->capacity ? index + 1 : 0;
}

/* For keys that are hashes, and so may repeat: the value of @key that is @equal to @wanted. */
static inline void *dict_find_equal(const struct dict *dict, uint64_t key,
				    bool (*equal)(const void *value, const void *wanted),
				    const void *wanted)
{
	if (!dict->count)
		return NULL;
	for (size_t i = dict_home(dict, key);; i = dict_next(dict, i)) {
		const struct dict_slot *slot = &dict->slots[i];

		if (!slot->value || (slot->key == key && (!equal || equal(slot->value, wanted))))
			return slot->value;
	}
}

static inline void *dict_find(const struct dict *dict, uint64_t key)
{
	return dict_find_equal(dict, key, NULL, NULL);
}

/* Starts to fetch from memory the slot that a look-up of @key will read first. */
static inline void dict_prefetch(const struct dict *dict, uint64_t key)
{
	if (dict->count)
		__builtin_prefetch(&dict->slots[dict_home(dict, key)]);
}

/* Does not replace a value that @key already has. */
void dict_add(struct dict *dict, uint64_t key, void *value);
/* @value must be there, under @key. */
void dict_remove(struct dict *dict, uint64_t key, const void *value);
/* Removes the values that @take returns true for. It may be asked twice about one that stays. */
void dict_remove_if(struct dict *dict, bool (*take)(void *value, void *context), void *context);
/* Leaves it empty. @free_value may be NULL. */
void dict_clear(struct dict *dict, void (*free_value)(void *value));
