/* The tables of the text report: locks, spans and unclassified futexes. */
#include "report/names.h"
#include "report/text.h"
#include "report/text_parts.h"

/* What a first screen has room for. */
#define MAX_ROWS 8
#define MAX_MINOR_ROWS 3
#define MAX_PROCESSES 5
#define MAX_EXPLAINED 2
#define MAX_HOLDERS 3
#define MIN_EXPLAINED_SHARE 0.15
#define LITTLE_WAITING 0.01

static void add_duration(struct table *table, bool known, uint64_t ns)
{
	table_add(table, known ? human_duration(ns).text : NULL);
}

static void add_count(struct table *table, uint64_t count)
{
	table_add(table, count ? human_count(count).text : NULL);
}

static bool all_mutexes(const struct lock_class **locks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (locks[i]->kind != LOCK_MUTEX)
			return false;
	return true;
}

/* In merged recordings, two programs may each have a lock of one name. */
static bool mixes_programs(const struct result *result)
{
	for (size_t i = 1; result->trace_count > 1 && i < result->lock_count; i++)
		if (g_strcmp0(result->locks[i]->program, result->locks[0]->program) != 0)
			return true;
	return false;
}

static void print_lock_table(struct page *page, const struct lock_class **locks, size_t count,
			     uint64_t total_ns, bool with_program)
{
	static const struct column columns[] = {
		{ "LOCK", .is_name = true, .ink = INK_LOCK },
		{ "PROGRAM", .is_name = true },
		{ "KIND", .spare = 5 },
		{ "WAIT", .right = true },
		{ "SHARE", .right = true },
		{ "WAITS", .right = true, .spare = 1 },
		{ "P99", .right = true, .spare = 4 },
		{ "MAX", .right = true, .spare = 2 },
		{ "HOLD AVG", .right = true, .spare = 3 },
		{ "HOLD MAX", .right = true, .spare = 7 },
		{ "TAKEN", .right = true, .spare = 6 },
		{ "PROBED WAIT", .right = true, .spare = 8 },
	};
	g_autoptr(table_t) table = table_new(columns, G_N_ELEMENTS(columns));
	bool with_kind = page->verbose || !all_mutexes(locks, count);

	for (size_t i = 0; i < count; i++) {
		const struct lock_class *lock = locks[i];
		const struct distribution *waits = &lock->waits, *holds = &lock->holds;
		bool waited = waits->total_ns > 0;

		table_take(table, text_lock_label(lock));
		table_take(table, with_program ? name_safe(lock->program) : NULL);
		table_add(table, with_kind ? lock_kind_name(lock->kind) : NULL);
		add_duration(table, waited, waits->total_ns);
		table_add(table, waited ? human_share(waits->total_ns, total_ns).text : NULL);
		add_count(table, waits->count);
		add_duration(table, waited, waits->p99_ns);
		add_duration(table, waited, waits->max_ns);
		add_duration(table, holds->total_ns, holds->total_ns / MAX(holds->count, 1));
		add_duration(table, holds->total_ns && (page->verbose || !total_ns), holds->max_ns);
		add_count(table, page->verbose || !total_ns ? lock->acquisitions : 0);
		add_duration(table, lock->probed_wait_ns && (page->verbose || !total_ns),
			     lock->probed_wait_ns);
	}
	table_print(table, page, 0);
}

/* The locks of one process, or of all. */
struct group {
	const struct coverage *process; /* NULL if the report is not split */
	GPtrArray *locks;		/* by wait_ns */
	uint64_t wait_ns;
};

static void group_free(void *data)
{
	struct group *group = data;

	g_ptr_array_unref(group->locks);
	g_free(group);
}

static int most_waiting_first(const void *a, const void *b)
{
	const struct group *x = *(void *const *)a, *y = *(void *const *)b;

	return (x->wait_ns < y->wait_ns) - (x->wait_ns > y->wait_ns);
}

static int by_pid(const void *a, const void *b)
{
	const struct coverage *x = a, *y = b;

	return (x->pid > y->pid) - (x->pid < y->pid);
}

static const struct coverage *process_of(const struct result *result, uint32_t pid)
{
	struct coverage key = { .pid = pid };

	return bsearch(&key, result->processes, result->process_count, sizeof(key), by_pid);
}

/* Merged recordings have classes that span processes, and stay whole. */
static GPtrArray *group_locks(const struct result *result)
{
	g_autoptr(GHashTable) group_of_pid = g_hash_table_new(NULL, NULL);
	GPtrArray *groups = g_ptr_array_new_with_free_func(group_free);
	bool split = result->process_count > 1 && result->trace_count == 1;

	for (size_t i = 0; i < result->lock_count; i++) {
		const struct lock_class *lock = result->locks[i];
		void *key = GUINT_TO_POINTER(split ? lock->pid : 0);
		struct group *group = g_hash_table_lookup(group_of_pid, key);

		if (!group) {
			group = g_new0(struct group, 1);
			group->process = split ? process_of(result, lock->pid) : NULL;
			group->locks = g_ptr_array_new();
			g_hash_table_insert(group_of_pid, key, group);
			g_ptr_array_add(groups, group);
		}
		g_ptr_array_add(group->locks, (void *)lock);
		group->wait_ns += lock->waits.total_ns;
	}
	g_ptr_array_sort(groups, most_waiting_first);
	return groups;
}

static void print_process(struct page *page, const struct coverage *process)
{
	g_autofree char *name = name_safe(process->name);

	page_line(page, 0, "%s%s (pid %u)%s, %s %s%s, lock calls probed %s of the time",
		  page_ink(page, INK_STRONG), name, process->pid, page_ink(page, INK_PLAIN),
		  COUNTED(process->threads, "thread"),
		  human_share(process->probed_fraction, 1).text);
}

static int most_held_first(const void *a, const void *b)
{
	const struct lock_class *x = *(void *const *)a, *y = *(void *const *)b;

	if (x->holds.total_ns != y->holds.total_ns)
		return x->holds.total_ns < y->holds.total_ns ? 1 : -1;
	return (x->acquisitions < y->acquisitions) - (x->acquisitions > y->acquisitions);
}

/* A function's name in the LOCK column puzzles a new reader. */
static void print_legend(struct page *page, const struct lock_class *first)
{
	if (lock_is_named_by_origin(first))
		page_line(page, 0, "%sA lock on the heap is named after the code that %s it.%s",
			  page_ink(page, INK_FAINT),
			  first->origin_is_init ? "initialised" : "first took",
			  page_ink(page, INK_PLAIN));
}

static void print_group(struct page *page, const struct result *result, const struct group *group,
			size_t max_rows)
{
	uint64_t total_ns = result->wait_ns;
	const struct lock_class **locks = (const struct lock_class **)group->locks->pdata;
	size_t shown = page_rows(page, group->locks->len, max_rows);

	if (!group->wait_ns)
		g_ptr_array_sort(group->locks, most_held_first);
	while (!page->verbose && group->wait_ns && !locks[shown - 1]->waits.total_ns)
		shown--;
	page_gap(page);
	if (group->process)
		print_process(page, group->process);
	print_lock_table(page, locks, shown, group->wait_ns ? total_ns : 0, mixes_programs(result));
	if (shown < group->locks->len && group->wait_ns && !locks[shown]->waits.total_ns)
		page_line(page, 0, "%sand %s more that nobody waited for%s",
			  page_ink(page, INK_FAINT), human_count(group->locks->len - shown).text,
			  page_ink(page, INK_PLAIN));
	else
		page_rest(page, 0, group->locks->len - shown);
	print_legend(page, locks[0]);
	for (size_t i = 0; i < page_rows(page, shown, MAX_EXPLAINED); i++) {
		bool large = i == 0 || locks[i]->waits.total_ns >= MIN_EXPLAINED_SHARE * total_ns;

		if (page->verbose || (large && !text_is_deadlocked(result, locks[i])))
			text_print_holders(page, locks[i], i ? 1 : MAX_HOLDERS);
	}
}

/* Says whether the waiting is much or little, which the table's shares do not. */
static void print_total(struct page *page, const struct result *result)
{
	uint64_t total_ns = result->wait_ns;
	double waiting = (double)total_ns / measured_ns(&result->coverage);

	page_gap(page);
	if (result->traces[0].source == TRACE_MONO)
		return;
	if (!total_ns)
		page_line(page, 0, "%sNo thread waited for a lock%s%s.%s", page_ink(page, INK_GOOD),
			  page_ink(page, INK_PLAIN),
			  result->coverage.disturbed_ns ? " outside heavy probing" : "",
			  result->lock_count ? " These were held longest:" : "");
	else if (waiting >= 1)
		page_line(
			page, 0,
			"Threads waited %s for locks: on average %.1f were waiting at any moment.",
			human_duration(total_ns).text, waiting);
	else if (waiting < LITTLE_WAITING)
		page_line(
			page, 0,
			"%sLittle waiting for locks%s: %s in all, under 1%% of one thread's time.",
			page_ink(page, INK_GOOD), page_ink(page, INK_PLAIN),
			human_duration(total_ns).text);
	else
		page_line(page, 0, "Threads waited %s for locks, which is %s of one thread's time.",
			  human_duration(total_ns).text, human_share(waiting, 1).text);
}

void text_print_locks(struct page *page, const struct result *result, bool all_rows)
{
	g_autoptr(GPtrArray) groups = group_locks(result);
	size_t shown = all_rows ? groups->len : page_rows(page, groups->len, MAX_PROCESSES);
	size_t max_rows = all_rows ? SIZE_MAX : groups->len > 1 ? MAX_MINOR_ROWS : MAX_ROWS;

	while (!page->verbose && result->wait_ns && shown > 1 &&
	       !((struct group *)groups->pdata[shown - 1])->wait_ns)
		shown--;
	print_total(page, result);
	for (size_t i = 0; i < shown; i++)
		print_group(page, result, groups->pdata[i], max_rows);
	page_gap(page);
	if (shown < groups->len)
		page_line(page, 0, "The locks of %zu more process%s are left out (-v shows all).",
			  groups->len - shown, groups->len - shown == 1 ? "" : "es");
}

static char *span_waits_text(const struct page *page, const struct span *span)
{
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < page_rows(page, span->wait_count, MAX_MINOR_ROWS); i++) {
		g_autofree char *name = name_brief(span->waits[i].lock->name);

		g_string_append_printf(
			text, "%s%s %s", i ? ", " : "", name,
			human_share(span->waits[i].wait_ns, span->calls.total_ns).text);
	}
	return g_string_free(text, FALSE);
}

/* Setting the probes always takes some of the time. */
#define MOSTLY_PROBED 0.9

void text_print_spans(struct page *page, const struct result *result)
{
	static const struct column columns[] = {
		{ "SPAN", .is_name = true },
		{ "PID", .right = true, .spare = 2 },
		{ "CALLS", .right = true },
		{ "UNWOUND", .right = true, .spare = 4 },
		{ "TIME", .right = true },
		{ "P99", .right = true, .spare = 3 },
		{ "LOCK WAIT", .right = true },
		{ "SHARE OF TIME, BY LOCK", .is_name = true, .spare = 1 },
	};
	g_autoptr(table_t) table = table_new(columns, G_N_ELEMENTS(columns));
	size_t shown = page_rows(page, result->span_count, MAX_ROWS);

	for (size_t i = 0; i < shown; i++) {
		const struct span *span = &result->spans[i];

		table_take(table, name_brief(span->function));
		table_take(table,
			   result->process_count > 1 ? g_strdup_printf("%u", span->pid) : NULL);
		table_add(table, human_count(span->calls.count).text);
		add_count(table, span->unwound);
		add_duration(table, true, span->calls.total_ns);
		add_duration(table, true, span->calls.p99_ns);
		add_duration(table, true, span->wait_ns);
		table_take(table, span_waits_text(page, span));
	}
	page_gap(page);
	table_print(table, page, 0);
	page_rest(page, 0, result->span_count - shown);
	if (shown && result->coverage.probed_fraction < MOSTLY_PROBED)
		page_line(
			page, 0,
			"These are only the calls in the %s of the time that was probed; --overhead 100 sees all.",
			human_share(result->coverage.probed_fraction, 1).text);
}

void text_print_unclassified(struct page *page, const struct result *result)
{
	static const struct column columns[] = {
		{ "FUTEX", .is_name = true },
		{ "WAIT", .right = true },
		{ "WAITS", .right = true, .spare = 1 },
		{ "MAX", .right = true, .spare = 3 },
		{ "WOKEN BY", .is_name = true, .spare = 2 },
	};
	g_autoptr(table_t) table = table_new(columns, G_N_ELEMENTS(columns));
	size_t shown = page_rows(page, result->unclassified_count, MAX_MINOR_ROWS);

	if (!shown)
		return;
	for (size_t i = 0; i < shown; i++) {
		const struct lock_class *futex = result->unclassified[i];

		table_take(table, text_lock_label(futex));
		add_duration(table, true, futex->waits.total_ns);
		add_count(table, futex->waits.count);
		add_duration(table, true, futex->waits.max_ns);
		table_take(table, text_site_function(futex->holder_count ? futex->holders[0].site
									 : (struct site){ 0 }));
	}
	page_gap(page);
	page_line(
		page, 0,
		"Unclassified futex waits, each a lock or just idle waiting, and not counted above:");
	table_print(table, page, 2);
	page_rest(page, 2, result->unclassified_count - shown);
	for (size_t i = 0; page->verbose && i < shown; i++)
		text_print_holders(page, result->unclassified[i], MAX_HOLDERS);
}
