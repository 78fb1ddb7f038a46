/* A diff as text: findings first, then the waiting that changed, then new lock order. */
#include "report/diff.h"
#include "report/names.h"
#include "report/text.h"
#include "report/text_parts.h"

#define MAX_FINDINGS 5
#define MAX_LOCKS 8
#define MAX_HOLDERS 3
#define MAX_EDGES 8

static void print_side(struct page *page, const char *label, const struct result *result)
{
	g_autofree char *subject = text_subject(result);
	g_autofree char *coverage = text_coverage(result);

	page_line(page, 0, "%s%s%s %s %s", page_ink(page, INK_STRONG), label,
		  page_ink(page, INK_PLAIN), subject, coverage);
}

static void print_new_finding(struct page *page, const struct finding_change *change)
{
	enum severity severity = change->finding->severity;
	g_autofree char *word = g_ascii_strup(severity_name(severity), -1);
	g_autofree char *label = g_strconcat("NEW ", word, NULL);

	text_print_finding_title(page, change->finding, label,
				 severity == SEVERITY_ERROR ? INK_ERROR : INK_WARNING);
	if (!change->certain)
		page_line(page, 2, "It may be older: the first trace probed too little to tell.");
	if (severity != SEVERITY_NOTE || page->verbose) {
		text_print_evidence(page, change->finding);
		page_gap(page);
	}
}

static void print_gone_finding(struct page *page, const struct finding_change *change)
{
	text_print_finding_title(page, change->finding, change->certain ? "FIXED" : "NOT SEEN",
				 change->certain ? INK_GOOD : INK_STRONG);
	if (!change->certain)
		page_line(page, 2,
			  "It may remain: the second trace saw too little of its locks to tell.");
}

static void print_kept_finding(struct page *page, const struct finding_change *change)
{
	g_autofree char *label =
		g_strdup_printf("REMAINS (%s)", severity_name(change->finding->severity));

	text_print_finding_title(page, change->finding, label, INK_STRONG);
}

static void print_findings(struct page *page, const GArray *changes,
			   void (*print)(struct page *page, const struct finding_change *change))
{
	size_t shown = page_rows(page, changes->len, MAX_FINDINGS);

	for (size_t i = 0; i < shown; i++)
		print(page, &g_array_index(changes, struct finding_change, i));
	page_rest(page, 0, changes->len - shown);
}

static char *change_text(const struct wait_change *change)
{
	double before = change->wait_ns_per_s[BEFORE], after = change->wait_ns_per_s[AFTER];

	if (wait_change_trend(change) == TREND_SAME)
		return g_strdup("about the same");
	if (after < before)
		return g_strdup_printf("better, by %s", human_share(before - after, before).text);
	if (after > 100 * before)
		return g_strdup(before ? "worse, over 100 times" : "worse, new");
	return g_strdup_printf("worse, %.*f times", after < 10 * before, after / before);
}

static void add_row(struct table *table, const char *indent, const struct wait_change *change)
{
	g_autofree char *name = name_brief(change->name);

	table_take(table, g_strconcat(indent, name, NULL));
	for (int side = BEFORE; side < SIDE_COUNT; side++) {
		double rate = change->wait_ns_per_s[side];

		table_take(table, rate ? g_strconcat(human_duration(rate).text, "/s", NULL)
				       : g_strdup("0"));
	}
	table_take(table, change_text(change));
}

static void add_holders(const struct page *page, struct table *table, const GPtrArray *holders)
{
	for (size_t i = 0; i < page_rows(page, holders->len, MAX_HOLDERS); i++)
		if (page->verbose || wait_change_trend(holders->pdata[i]) != TREND_SAME)
			add_row(table, "  ", holders->pdata[i]);
}

static void print_waits(struct page *page, const struct diff *diff, size_t top)
{
	static const struct column columns[] = {
		{ "LOCK, HOLDER", .is_name = true },
		{ "BEFORE", .right = true },
		{ "AFTER", .right = true },
		{ "CHANGE", .spare = 1 },
	};
	g_autoptr(table_t) table = table_new(columns, G_N_ELEMENTS(columns));
	g_autofree char *verdict = change_text(&diff->total);
	const GPtrArray *locks = diff->total.parts;
	size_t limit = top ? top : page_rows(page, locks->len, MAX_LOCKS), shown = 0, same = 0;

	for (size_t i = 0; i < locks->len; i++) {
		const struct wait_change *lock = locks->pdata[i];

		if (!page->verbose && wait_change_trend(lock) == TREND_SAME) {
			same++;
		} else if (shown < limit) {
			add_row(table, "", lock);
			add_holders(page, table, lock->parts);
			shown++;
		}
	}
	page_gap(page);
	page_line(page, 0, "Waiting for locks went from %s to %s a second: %s.",
		  human_duration(diff->total.wait_ns_per_s[BEFORE]).text,
		  human_duration(diff->total.wait_ns_per_s[AFTER]).text, verdict);
	page_gap(page);
	table_print(table, page, 0);
	page_rest(page, 0, top ? 0 : locks->len - shown - same);
	if (shown && same)
		page_line(page, 0, "and %s %s%s about the same", COUNTED(same, "lock"));
}

static void print_edges(struct page *page, const GArray *changes)
{
	static const struct column columns[] = {
		{ "HOLDING", .is_name = true, .ink = INK_LOCK },
		{ "TAKES", .is_name = true, .ink = INK_LOCK },
		{ "TIMES", .right = true, .spare = 2 },
		{ "AT", .is_name = true },
		{ "", .is_name = true, .spare = 1, .ink = INK_FAINT },
		{ "", .spare = 0 },
	};
	g_autoptr(table_t) table = table_new(columns, G_N_ELEMENTS(columns));
	size_t shown = 0;

	for (size_t i = 0; i < changes->len; i++) {
		const struct edge_change *change = &g_array_index(changes, struct edge_change, i);
		const struct frame *frame = site_frame(change->edge->example.wanted_at);

		if (!page->verbose && (!change->certain || shown == MAX_EDGES))
			continue;
		shown++;
		table_take(table, name_brief(change->edge->from->name));
		table_take(table, name_brief(change->edge->to->name));
		table_add(table, human_count(change->edge->count).text);
		table_take(table, frame_label(frame));
		table_take(table, frame_location(frame));
		table_add(table, change->certain ? NULL : "(may be older)");
	}
	page_gap(page);
	if (shown) {
		page_line(page, 0, "New lock order:");
		table_print(table, page, 2);
		page_rest(page, 2, changes->len - shown);
	} else if (changes->len) {
		page_line(
			page, 0,
			"%s order %s%s in the second trace only, which the first probed too little to rule out (-v shows them).",
			COUNTED(changes->len, "edge"));
	}
}

void diff_print_text(const struct diff *diff, const struct format_options *options)
{
	g_autofree char *narrowed = text_filter(&options->filter);
	struct page page = page_start(options);

	print_side(&page, "Before:", diff->results[BEFORE]);
	print_side(&page, "After: ", diff->results[AFTER]);
	if (narrowed)
		page_line(&page, 0, "%s", narrowed);
	page_gap(&page);
	if (!diff->new_findings->len)
		page_line(&page, 0, "No new findings, with lock calls probed %s of the time.",
			  human_share(diff->results[AFTER]->coverage.probed_fraction, 1).text);
	print_findings(&page, diff->new_findings, print_new_finding);
	print_findings(&page, diff->gone_findings, print_gone_finding);
	print_findings(&page, diff->kept_findings, print_kept_finding);
	print_waits(&page, diff, options->filter.top);
	print_edges(&page, diff->new_edges);
	page_gap(&page);
	for (size_t i = 0; i < diff->caveats->len; i++)
		page_line(&page, 0, "%s", (const char *)diff->caveats->pdata[i]);
}
