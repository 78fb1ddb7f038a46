/* A sorted array of ranges. See range_index.h. */
#include "symbolize/range_index.h"

/* Further ranges are ignored. The largest programs have a million functions. */
#define MAX_RANGES (1 << 21)

/* Linkers move the debug info of what they discard to address 0 or 1, from where it overlaps. */
static bool is_discarded(uint64_t start)
{
	return start <= 1;
}

GArray *range_index_new(void)
{
	return g_array_new(false, false, sizeof(struct range));
}

void range_index_add(GArray *index, uint64_t start, uint64_t end, Dwarf_Off offset)
{
	struct range range = { .start = start, .end = end, .offset = offset };

	if (!is_discarded(start) && start < end && index->len < MAX_RANGES)
		g_array_append_val(index, range);
}

uint64_t range_index_add_die(GArray *index, Dwarf_Die *die, Dwarf_Off offset)
{
	Dwarf_Addr base, start, end;
	uint64_t discarded_end = 0;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		if (is_discarded(start))
			discarded_end = MAX(discarded_end, end);
		range_index_add(index, start, end, offset);
	}
	return discarded_end;
}

static int by_start(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

void range_index_seal(GArray *index)
{
	uint64_t reach = 0;

	g_array_sort(index, by_start);
	for (guint i = 0; i < index->len; i++) {
		struct range *range = &g_array_index(index, struct range, i);

		range->reach = reach = MAX(reach, range->end);
	}
}

static size_t count_starting_by(const GArray *index, uint64_t vaddr)
{
	size_t low = 0, high = index->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (g_array_index(index, struct range, middle).start <= vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct range *range_index_next(const GArray *index, uint64_t vaddr,
				     const struct range *previous)
{
	const struct range *ranges = (const struct range *)index->data;
	size_t i = previous ? (size_t)(previous - ranges) : count_starting_by(index, vaddr);

	while (i-- > 0 && ranges[i].reach > vaddr)
		if (ranges[i].end > vaddr)
			return &ranges[i];
	return NULL;
}
