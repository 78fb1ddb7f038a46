/*
 * The kernel reports a new mapping but not an unmapping. So a region ends when other code takes its
 * place, at an exec, or when a reading of the maps file lacks it. Each such end starts an epoch.
 */
#include "target/code_map.h"

#include <string.h>

#define MAX_ANONYMOUS_RANGES 1024

struct range {
	uint64_t start, end;
	uint64_t seen_ns, ended_ns;
};

struct epoch {
	uint64_t from_ns;
	uint32_t number;
	bool is_exec;
};

struct code_map {
	GArray *regions;   /* by start; those of different times overlap */
	GArray *anonymous; /* struct range, by start, disjoint */
	GArray *epochs;	   /* by time; the first is from time 0 */
	uint32_t last_epoch;
	uint64_t exec_ns; /* the latest */
};

#define REGION(map, i) (&g_array_index((map)->regions, struct region, i))
#define RANGE(map, i) (&g_array_index((map)->anonymous, struct range, i))
#define EPOCH(map, i) (&g_array_index((map)->epochs, struct epoch, i))

/* How many elements of @array, sorted by the uint64_t that each begins with, have it <= @key. */
static size_t count_up_to(const GArray *array, size_t element_size, uint64_t key)
{
	size_t low = 0, high = array->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (*(const uint64_t *)(array->data + middle * element_size) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void region_clear(void *element)
{
	struct region *region = element;

	cached_file_unref(region->file);
	g_ref_string_release((char *)region->mapping.path);
}

struct code_map *code_map_new(void)
{
	struct code_map *map = g_new0(struct code_map, 1);

	map->regions = g_array_new(false, false, sizeof(struct region));
	g_array_set_clear_func(map->regions, region_clear);
	map->anonymous = g_array_new(false, false, sizeof(struct range));
	map->epochs = g_array_set_size(g_array_new(false, true, sizeof(struct epoch)), 1);
	return map;
}

void code_map_free(struct code_map *map)
{
	g_array_unref(map->regions);
	g_array_unref(map->anonymous);
	g_array_unref(map->epochs);
	g_free(map);
}

uint32_t code_map_epoch(const struct code_map *map, uint64_t time_ns)
{
	return EPOCH(map, count_up_to(map->epochs, sizeof(struct epoch), time_ns) - 1)->number;
}

/* A change that is learnt of late also voids what was learnt in the epochs after it. */
static struct epoch *start_epoch(struct code_map *map, uint64_t time_ns)
{
	size_t at = count_up_to(map->epochs, sizeof(struct epoch), time_ns);
	struct epoch epoch = { .from_ns = time_ns };

	if (EPOCH(map, at - 1)->from_ns == time_ns)
		at--;
	else
		g_array_insert_val(map->epochs, at, epoch);
	for (size_t i = at; i < map->epochs->len; i++)
		EPOCH(map, i)->number = ++map->last_epoch;
	return EPOCH(map, at);
}

static uint64_t next_exec_ns(const struct code_map *map, uint64_t time_ns)
{
	for (size_t i = count_up_to(map->epochs, sizeof(struct epoch), time_ns);
	     i < map->epochs->len; i++)
		if (EPOCH(map, i)->is_exec)
			return EPOCH(map, i)->from_ns;
	return STILL_MAPPED;
}

static void update_reach(struct code_map *map, size_t from)
{
	for (size_t i = from; i < map->regions->len; i++)
		REGION(map, i)->reach =
			MAX(REGION(map, i)->image_end, i ? REGION(map, i - 1)->reach : 0);
}

/* Takes its own references to the file and the path. */
static void insert_region(struct code_map *map, struct region region)
{
	size_t at = count_up_to(map->regions, sizeof(region), region.mapping.start);

	cached_file_ref(region.file);
	region.mapping.path = g_ref_string_new_intern(region.mapping.path);
	g_array_insert_val(map->regions, at, region);
	update_reach(map, at);
}

static bool is_mapped_at(const struct region *region, uint64_t time_ns)
{
	return region->made_ns <= time_ns && time_ns < region->ended_ns;
}

static bool overlaps(const struct region *region, uint64_t start, uint64_t end)
{
	return region->mapping.start < end && start < region->mapping.end;
}

/* Whether both put the same bytes at the addresses that they share. */
static bool is_same_image(const struct mapping *a, const struct mapping *b)
{
	return a->inode == b->inode && a->start - a->file_off == b->start - b->file_off &&
	       (a->device == b->device || !strcmp(a->path, b->path));
}

static bool contains(const struct mapping *outer, const struct mapping *inner)
{
	return outer->start <= inner->start && inner->end <= outer->end;
}

/* The ranges that touch or overlap [start, end) are those from *@first up to the result. */
static size_t find_ranges(const struct code_map *map, uint64_t start, uint64_t end, size_t *first)
{
	size_t last = count_up_to(map->anonymous, sizeof(struct range), end);

	for (*first = last; *first && RANGE(map, *first - 1)->end >= start;)
		--*first;
	return last;
}

/* Takes [start, end) out of the anonymous ranges. Returns whether any of it was in them. */
static bool cut_ranges(struct code_map *map, uint64_t start, uint64_t end)
{
	size_t first, last = find_ranges(map, start + 1, end - 1, &first);
	struct range below, above;

	if (first == last)
		return false;
	below = *RANGE(map, first);
	above = *RANGE(map, last - 1);
	below.end = start;
	above.start = end;
	g_array_remove_range(map->anonymous, first, last - first);
	if (above.start < above.end)
		g_array_insert_val(map->anonymous, first, above);
	if (below.start < below.end)
		g_array_insert_val(map->anonymous, first, below);
	return true;
}

static struct region region_new(const struct mapping *mapping, struct cached_file *file,
				uint64_t time_ns)
{
	struct objfile *objfile = cached_file_objfile(file);
	struct region region = {
		.mapping = *mapping,
		.bias = mapping->start - mapping->file_off,
		.made_ns = time_ns,
		.seen_ns = time_ns,
		.image_end = mapping->end,
	};

	if (objfile && objfile_load_bias(objfile, mapping->start, mapping->file_off,
					 mapping->end - mapping->start, &region.bias)) {
		region.file = file;
		region.image_end = MAX(mapping->end, region.bias + objfile_end_vaddr(objfile));
	}
	return region;
}

/* A file that could not be opened again is taken to be the one that was. */
static bool is_same_code(const struct region *old, const struct region *region)
{
	return is_same_image(&old->mapping, &region->mapping) &&
	       (!region->file || region->file == old->file);
}

/* Whether @region tells less than @old does already, as mprotect() on a part of it would. */
static bool is_restated(const struct region *old, const struct region *region)
{
	return is_mapped_at(old, region->made_ns) && is_same_code(old, region) &&
	       contains(&old->mapping, &region->mapping) &&
	       (!contains(&region->mapping, &old->mapping) || region->file != old->file);
}

/*
 * Of two regions that overlap, even in part, the earlier is taken to have been unloaded whole. That
 * goes for the same code mapped again too, since something in between may yet be reported.
 */
static void add_region(struct code_map *map, struct region region)
{
	const struct mapping *mapping = &region.mapping;
	bool replaces = cut_ranges(map, mapping->start, mapping->end), is_replaced = false;

	region.ended_ns = next_exec_ns(map, region.made_ns);
	for (size_t i = 0; i < map->regions->len; i++) {
		struct region *other = REGION(map, i);
		bool is_same;

		if (!overlaps(other, mapping->start, mapping->end) ||
		    other->ended_ns <= region.made_ns)
			continue;
		if (is_restated(other, &region))
			return;
		is_same = is_same_code(other, &region);
		if (is_same && !contains(mapping, &other->mapping))
			continue;
		if (other->made_ns <= region.made_ns) {
			region.seen_ns = MAX(region.seen_ns, is_same ? other->seen_ns : 0);
			other->ended_ns = region.made_ns;
			replaces |= !is_same;
		} else if (other->made_ns < region.ended_ns) {
			region.ended_ns = other->made_ns;
			is_replaced = !is_same;
		}
	}
	if (replaces)
		start_epoch(map, region.made_ns);
	if (is_replaced)
		start_epoch(map, region.ended_ns);
	insert_region(map, region);
}

void code_map_add_file(struct code_map *map, const struct mapping *mapping,
		       struct cached_file *file, uint64_t time_ns)
{
	add_region(map, region_new(mapping, file, time_ns));
	cached_file_unref(file);
}

/* Anonymous code may take the place of a part of a file's, as when text moves to huge pages. */
static void cut_regions(struct code_map *map, uint64_t start, uint64_t end, uint64_t time_ns)
{
	for (size_t i = 0; i < map->regions->len; i++) {
		struct region below = *REGION(map, i), above;

		if (!overlaps(&below, start, end) || !is_mapped_at(&below, time_ns))
			continue;
		REGION(map, i)->ended_ns = time_ns;
		start_epoch(map, time_ns);
		below.made_ns = time_ns;
		above = below;
		below.mapping.end = start;
		above.mapping.file_off += end - above.mapping.start;
		above.mapping.start = end;
		if (below.mapping.start < below.mapping.end)
			insert_region(map, below);
		if (above.mapping.start < above.mapping.end)
			insert_region(map, above);
	}
}

static void absorb(struct range *range, const struct range *other)
{
	range->start = MIN(range->start, other->start);
	range->end = MAX(range->end, other->end);
	range->seen_ns = MAX(range->seen_ns, other->seen_ns);
	range->ended_ns = MAX(range->ended_ns, other->ended_ns);
}

static void join_closest_ranges(struct code_map *map)
{
	size_t best = 1;

	for (size_t i = 2; i < map->anonymous->len; i++)
		if (RANGE(map, i)->start - RANGE(map, i - 1)->end <
		    RANGE(map, best)->start - RANGE(map, best - 1)->end)
			best = i;
	absorb(RANGE(map, best - 1), RANGE(map, best));
	g_array_remove_index(map->anonymous, best);
}

void code_map_add_anonymous(struct code_map *map, uint64_t start, uint64_t end, uint64_t time_ns)
{
	struct range range = { start, end, time_ns, next_exec_ns(map, time_ns) };
	size_t first, last = find_ranges(map, start, end, &first);

	cut_regions(map, start, end, time_ns);
	for (size_t i = first; i < last; i++)
		absorb(&range, RANGE(map, i));
	g_array_remove_range(map->anonymous, first, last - first);
	g_array_insert_val(map->anonymous, first, range);
	if (map->anonymous->len > MAX_ANONYMOUS_RANGES)
		join_closest_ranges(map);
}

static void end_unseen_ranges(struct code_map *map, uint64_t time_ns)
{
	for (size_t i = 0; i < map->anonymous->len; i++)
		if (RANGE(map, i)->seen_ns < time_ns)
			RANGE(map, i)->ended_ns = MIN(RANGE(map, i)->ended_ns, time_ns);
}

/* A region that was seen after the exec belongs to the new program, whatever was assumed. */
void code_map_exec(struct code_map *map, uint64_t time_ns)
{
	for (size_t i = 0; i < map->regions->len; i++) {
		struct region *region = REGION(map, i), after = *region;

		if (region->made_ns >= time_ns || region->ended_ns <= time_ns)
			continue;
		region->ended_ns = time_ns;
		after.made_ns = time_ns;
		if (after.seen_ns >= time_ns)
			insert_region(map, after);
	}
	end_unseen_ranges(map, time_ns);
	start_epoch(map, time_ns)->is_exec = true;
	map->exec_ns = MAX(map->exec_ns, time_ns);
}

bool code_map_confirm(struct code_map *map, const struct mapping *mapping, uint64_t time_ns)
{
	for (size_t i = count_up_to(map->regions, sizeof(struct region), mapping->start);
	     i-- && REGION(map, i)->reach > mapping->start;) {
		struct region *region = REGION(map, i);

		if (region->ended_ns == STILL_MAPPED && contains(&region->mapping, mapping) &&
		    is_same_image(&region->mapping, mapping)) {
			region->seen_ns = MAX(region->seen_ns, time_ns);
			return true;
		}
	}
	return false;
}

/* It counts from as far back as nothing else is known to have been there. */
void code_map_add_found(struct code_map *map, const struct mapping *mapping,
			struct cached_file *file, uint64_t time_ns)
{
	struct region region = region_new(mapping, file, map->exec_ns);

	for (size_t i = 0; i < map->regions->len; i++) {
		const struct region *other = REGION(map, i);

		if (overlaps(other, mapping->start, mapping->end))
			region.made_ns = MAX(region.made_ns, MIN(other->ended_ns, time_ns));
	}
	region.seen_ns = time_ns;
	add_region(map, region);
	cached_file_unref(file);
}

void code_map_sweep(struct code_map *map, uint64_t time_ns)
{
	bool changed = false;

	for (size_t i = 0; i < map->regions->len; i++) {
		struct region *region = REGION(map, i);

		if (region->ended_ns == STILL_MAPPED && region->seen_ns < time_ns) {
			region->ended_ns = time_ns;
			changed = true;
		}
	}
	if (changed)
		start_epoch(map, time_ns);
	end_unseen_ranges(map, time_ns);
}

static void forget_regions(struct code_map *map, uint64_t time_ns)
{
	size_t kept = 0;

	/* Those to drop gather at the end, where shortening the array clears them. */
	for (size_t i = 0; i < map->regions->len; i++) {
		struct region region = *REGION(map, i);

		if (region.ended_ns < time_ns)
			continue;
		*REGION(map, i) = *REGION(map, kept);
		*REGION(map, kept++) = region;
	}
	g_array_set_size(map->regions, kept);
	update_reach(map, 0);
}

void code_map_forget(struct code_map *map, uint64_t time_ns)
{
	size_t past_epochs = count_up_to(map->epochs, sizeof(struct epoch), time_ns) - 1;

	forget_regions(map, time_ns);
	for (size_t i = map->anonymous->len; i--;)
		if (RANGE(map, i)->ended_ns < time_ns)
			g_array_remove_index(map->anonymous, i);
	g_array_remove_range(map->epochs, 0, past_epochs);
	EPOCH(map, 0)->from_ns = 0;
}

struct code_map *code_map_copy(const struct code_map *map, uint64_t time_ns)
{
	struct code_map *copy = code_map_new();

	for (size_t i = 0; i < map->regions->len; i++) {
		struct region region = *REGION(map, i);

		if (!is_mapped_at(&region, time_ns))
			continue;
		region.made_ns = region.seen_ns = 0;
		region.ended_ns = STILL_MAPPED;
		insert_region(copy, region);
	}
	for (size_t i = 0; i < map->anonymous->len; i++) {
		struct range range = { RANGE(map, i)->start, RANGE(map, i)->end, 0, STILL_MAPPED };

		if (time_ns < RANGE(map, i)->ended_ns)
			g_array_append_val(copy->anonymous, range);
	}
	return copy;
}

static bool has_data_at(const struct region *region, uint64_t address)
{
	return region->file && address < region->image_end &&
	       objfile_is_data(cached_file_objfile(region->file), address - region->bias);
}

static const struct region *find(const struct code_map *map, uint64_t address, uint64_t time_ns,
				 bool data)
{
	for (size_t i = count_up_to(map->regions, sizeof(struct region), address);
	     i-- && REGION(map, i)->reach > address;) {
		const struct region *region = REGION(map, i);

		if (is_mapped_at(region, time_ns) &&
		    (data ? has_data_at(region, address) : address < region->mapping.end))
			return region;
	}
	return NULL;
}

const struct region *code_map_find_code(const struct code_map *map, uint64_t address,
					uint64_t time_ns)
{
	return find(map, address, time_ns, false);
}

const struct region *code_map_find_data(const struct code_map *map, uint64_t address,
					uint64_t time_ns)
{
	return find(map, address, time_ns, true);
}

bool code_map_is_anonymous(const struct code_map *map, uint64_t address, uint64_t time_ns)
{
	size_t count = count_up_to(map->anonymous, sizeof(struct range), address);

	return count && address < RANGE(map, count - 1)->end &&
	       time_ns < RANGE(map, count - 1)->ended_ns;
}

const struct region *code_map_regions(const struct code_map *map, size_t *count)
{
	*count = map->regions->len;
	return (const struct region *)map->regions->data;
}
