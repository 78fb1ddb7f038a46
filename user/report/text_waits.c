/* The waits that had not ended: who still waits, for whom, and where that owner sleeps. */
#include "base/clock.h"
#include "report/names.h"
#include "report/text_parts.h"

/* What a first screen has room for. */
#define MAX_ROWS 8
#define MAX_OWNERS 3
#define OWNER_FRAMES 6
/* A busy lock always has waiters; only a long wait is news. */
#define MIN_OPEN_WAIT_NS (250 * NS_PER_MS)

static bool is_news(const struct page *page, const struct result *result,
		    const struct open_wait *wait)
{
	bool is_long = wait->wait_ns >= MIN_OPEN_WAIT_NS || wait->older_than_trace;

	return wait->lock->kind != LOCK_FUTEX &&
	       (page->verbose || (is_long && !text_is_deadlocked(result, wait->lock)));
}

static void add_open_wait(struct table *table, const struct open_wait *wait, size_t alike)
{
	table_take(table, thread_and_tid(&wait->thread));
	table_take(table, alike > 1 ? g_strdup_printf("+%zu", alike - 1) : NULL);
	table_take(table, g_strconcat(wait->older_than_trace ? "over " : "",
				      human_duration(wait->wait_ns).text, NULL));
	table_take(table, name_brief(wait->lock->name));
	table_take(table, text_site_function(wait->site));
	table_take(table, wait->owner.tid ? thread_and_tid(&wait->owner) : NULL);
	table_take(table, text_site_function(wait->owner_site));
}

/* Removes and counts the first of @waits, and those at the same place for the same owner. */
static size_t take_alike(GPtrArray *waits)
{
	const struct open_wait *first = waits->pdata[0];
	size_t count = waits->len, kept = 0;

	for (size_t i = 1; i < count; i++) {
		struct open_wait *wait = waits->pdata[i];

		if (wait->lock != first->lock || wait->owner.tid != first->owner.tid ||
		    site_frame(wait->site) != site_frame(first->site))
			waits->pdata[kept++] = wait;
	}
	g_ptr_array_set_size(waits, kept);
	return count - kept;
}

/* Each stack starts at the library call that sleeps, which says what the owner is waiting for. */
static void print_sleeping_owners(struct page *page, const GPtrArray *waits)
{
	g_autoptr(GHashTable) told = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < waits->len; i++) {
		const struct open_wait *wait = waits->pdata[i];
		struct site site = wait->owner_asleep;
		g_autofree char *owner = NULL;

		if (!page->verbose && g_hash_table_size(told) == MAX_OWNERS)
			return;
		if (!site.stack || !g_hash_table_add(told, GUINT_TO_POINTER(wait->owner.tid)))
			continue;
		owner = thread_and_tid(&wait->owner);
		site.frame -= site.frame > 0;
		page_line(page, 2, "The owner %s was last seen asleep at", owner);
		text_print_stack(page, 6, site, page->verbose ? UINT32_MAX : OWNER_FRAMES);
	}
}

static gboolean is_stuck_without_owner(const void *data, const void *unused G_GNUC_UNUSED)
{
	const struct open_wait *wait = data;

	return !wait->owner.tid && wait->wait_ns >= MIN_OPEN_WAIT_NS;
}

void text_print_open_waits(struct page *page, const struct result *result,
			   const struct lock_class *only)
{
	static const struct column columns[] = {
		{ "THREAD", .is_name = true },
		{ "ALIKE", .right = true, .spare = 2 },
		{ "WAITING", .right = true },
		{ "FOR", .is_name = true, .ink = INK_LOCK },
		{ "AT", .is_name = true, .spare = 3 },
		{ "OWNER", .is_name = true, .spare = 1 },
		{ "WHICH TOOK IT AT", .is_name = true, .spare = 4 },
	};
	g_autoptr(table_t) table = table_new(columns, G_N_ELEMENTS(columns));
	g_autoptr(GPtrArray) waits = g_ptr_array_new();
	g_autoptr(GPtrArray) left = NULL;

	for (size_t i = 0; i < result->open_wait_count; i++)
		if ((!only || result->open_waits[i].lock == only) &&
		    is_news(page, result, &result->open_waits[i]))
			g_ptr_array_add(waits, (void *)&result->open_waits[i]);
	if (!waits->len)
		return;
	left = g_ptr_array_copy(waits, NULL, NULL);
	page_gap(page);
	page_line(page, 0, "%s%s %s%s still waiting:%s", page_ink(page, INK_WARNING),
		  COUNTED(waits->len, "thread"), page_ink(page, INK_PLAIN));
	for (size_t i = 0; page->verbose && i < waits->len; i++)
		add_open_wait(table, waits->pdata[i], 1);
	for (size_t rows = 0; !page->verbose && left->len && rows < MAX_ROWS; rows++) {
		const struct open_wait *wait = left->pdata[0];

		add_open_wait(table, wait, take_alike(left));
	}
	table_print(table, page, 2);
	page_rest(page, 2, page->verbose ? 0 : left->len);
	print_sleeping_owners(page, waits);
	if (g_ptr_array_find_with_equal_func(waits, NULL, is_stuck_without_owner, NULL))
		page_line(
			page, 2,
			"Readers and some kinds of lock record no owner, so a deadlock cannot be ruled out.");
}
