/* No free slot lies between a key's home and its value: a removal moves later values back. */
#include "base/dict.h"

#include <glib.h>
#include <sys/mman.h>

#define MIN_CAPACITY 16
#define SPARSE_CAPACITY 32768
#define HUGE_PAGE_SIZE (2 << 20)

static void place(struct dict *dict, struct dict_slot slot)
{
	size_t i = dict_home(dict, slot.key);

	while (dict->slots[i].value)
		i = dict_next(dict, i);
	dict->slots[i] = slot;
}

/* In a large table nearly every look-up would miss the TLB as well as the cache. */
static struct dict_slot *slots_new(size_t capacity)
{
	size_t size = capacity * sizeof(struct dict_slot);
	struct dict_slot *slots;

	if (size < HUGE_PAGE_SIZE)
		return g_malloc0(size);
	slots = g_aligned_alloc(1, size, HUGE_PAGE_SIZE);
	madvise(slots, size, MADV_HUGEPAGE);
	return memset(slots, 0, size);
}

static void grow(struct dict *dict)
{
	struct dict old = *dict;

	dict->capacity = MAX(MIN_CAPACITY, old.capacity * 2);
	dict->slots = slots_new(dict->capacity);
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].value)
			place(dict, old.slots[i]);
	g_free(old.slots);
}

/* Each collision is a mispredicted branch, so a table is kept sparse while that is cheap. */
static size_t max_count(const struct dict *dict)
{
	return dict->capacity / 4 * (dict->capacity < SPARSE_CAPACITY ? 1 : 3);
}

void dict_add(struct dict *dict, uint64_t key, void *value)
{
	if (++dict->count > max_count(dict))
		grow(dict);
	place(dict, (struct dict_slot){ key, value });
}

static size_t distance(const struct dict *dict, size_t from, size_t to)
{
	return to >= from ? to - from : to + dict->capacity - from;
}

static void vacate(struct dict *dict, size_t hole)
{
	for (size_t i = dict_next(dict, hole); dict->slots[i].value; i = dict_next(dict, i)) {
		size_t home = dict_home(dict, dict->slots[i].key);

		if (distance(dict, home, i) >= distance(dict, hole, i)) {
			dict->slots[hole] = dict->slots[i];
			hole = i;
		}
	}
	dict->slots[hole].value = NULL;
	dict->count--;
}

void dict_remove(struct dict *dict, uint64_t key, const void *value)
{
	size_t i = dict_home(dict, key);

	while (dict->slots[i].value != value)
		i = dict_next(dict, i);
	vacate(dict, i);
}

void dict_remove_if(struct dict *dict, bool (*take)(void *value, void *context), void *context)
{
	for (size_t i = 0; i < dict->capacity; i++)
		while (dict->slots[i].value && take(dict->slots[i].value, context))
			vacate(dict, i);
}

void dict_clear(struct dict *dict, void (*free_value)(void *value))
{
	for (size_t i = 0; free_value && i < dict->capacity; i++)
		if (dict->slots[i].value)
			free_value(dict->slots[i].value);
	g_free(dict->slots);
	*dict = (struct dict){ 0 };
}
