#include "report/export.h"

#include <string.h>

#include "report/names.h"
#include "report/text.h"

void numbering_init(struct numbering *numbering)
{
	numbering->numbers = g_hash_table_new(NULL, NULL);
	numbering->items = g_ptr_array_new();
	numbering->copies = false;
}

void numbering_init_strings(struct numbering *numbering)
{
	numbering->numbers = g_hash_table_new(g_str_hash, g_str_equal);
	numbering->items = g_ptr_array_new_with_free_func(g_free);
	numbering->copies = true;
}

void numbering_clear(struct numbering *numbering)
{
	g_clear_pointer(&numbering->numbers, g_hash_table_unref);
	g_clear_pointer(&numbering->items, g_ptr_array_unref);
}

uint32_t numbering_find(const struct numbering *numbering, const void *item)
{
	return item ? GPOINTER_TO_UINT(g_hash_table_lookup(numbering->numbers, item)) : 0;
}

uint32_t numbering_add(struct numbering *numbering, const void *item)
{
	uint32_t number = numbering_find(numbering, item);

	if (number || !item)
		return number;

	void *kept = numbering->copies ? g_strdup(item) : (void *)item;

	g_ptr_array_add(numbering->items, kept);
	g_hash_table_insert(numbering->numbers, kept, GUINT_TO_POINTER(numbering->items->len));
	return numbering->items->len;
}

void put_big_endian(GString *bytes, uint64_t value, int size)
{
	while (size--)
		g_string_append_c(bytes, (char)(value >> (8 * size)));
}

void put_leb128(GString *bytes, uint64_t value)
{
	value = MIN(value, (uint64_t)INT64_MAX);
	for (; value >= 0x80; value >>= 7)
		g_string_append_c(bytes, (char)(value | 0x80));
	g_string_append_c(bytes, (char)value);
}

char *name_without(const char *text, const char *separators)
{
	g_autofree char *safe = name_safe(text);
	GString *name = g_string_new(NULL);

	for (const char *c = safe; *c; c++) {
		if (strchr(separators, *c))
			g_string_append_printf(name, "\\x%02x", *c);
		else
			g_string_append_c(name, *c);
	}
	return g_string_free(name, FALSE);
}

char *site_label(struct site site)
{
	const struct frame *frame = site_frame(site);
	g_autofree char *label = frame_label(frame);
	g_autofree char *function = name_shorten(label, 80);
	g_autofree char *location = frame ? frame_location(frame) : NULL;

	return location ? g_strdup_printf("%s (%s)", function, location) : g_strdup(function);
}

struct site sample_site(const struct contention *row, enum stack_choice by)
{
	return by == BY_HOLDER ? row->holder : row->waiter;
}

const char *sample_placeholder(const struct contention *row, enum stack_choice by)
{
	if (by == BY_WAITER)
		return NAME_UNKNOWN;
	return row->holder_site == HOLDER_NONE ? "[lock free, waiter not yet running]"
					       : "[holder unknown]";
}

bool interval_is_contention(const struct interval *interval)
{
	return interval->type == INTERVAL_WAIT && !interval->probed;
}

uint64_t total_wait_ns(const struct result *result)
{
	uint64_t total = 0;

	for (size_t i = 0; i < result->lock_count; i++)
		total += result->locks[i]->waits.total_ns;
	return total;
}

bool finding_has_edge(const struct finding *finding, const struct order_edge *edge)
{
	if (finding->kind != FINDING_HIERARCHY && !finding_is_cycle(finding))
		return false;
	for (size_t i = 0; i < finding->step_count; i++)
		if (finding->steps[i].holds == edge->from && finding->steps[i].wants == edge->to)
			return true;
	return false;
}

const struct finding *edge_finding(const struct result *result, const struct order_edge *edge)
{
	for (size_t i = 0; edge->in_finding && i < result->finding_count; i++)
		if (finding_has_edge(result->findings[i], edge))
			return result->findings[i];
	return NULL;
}
