/* Findings in words, each with its evidence. */
#include <string.h>

#include "report/names.h"
#include "report/text.h"
#include "report/text_parts.h"

#define TITLE_NAME_WIDTH 60
#define MAX_TITLE_LOCKS 6
#define MAX_STEPS 8
#define MAX_STUCK_SITES 4
#define DEADLOCK_FRAMES 6

static const struct kind_words {
	const char *title;
	const char *holds, *wants; /* what a step does with its two locks */
	const char *wants_another;
} kind_words[] = {
	[FINDING_DEADLOCK] = { "deadlock", "holds", "waits for", "waits for another" },
	[FINDING_ORDER_CYCLE] = { "possible deadlock", "holds", "takes", "takes another" },
	[FINDING_HIERARCHY] = { "hierarchy violation", "holds", "takes", "takes another" },
	[FINDING_ASSERTION] = { "failed assertion", "holds", "checks", NULL },
	[FINDING_RECURSIVE_LEAF] = { "leaf lock taken recursively", "holds", "retakes", NULL },
	[FINDING_RELEASE_ORDER] = { "released out of order", "holds", "releases", NULL },
	[FINDING_RELEASE_UNHELD] = { "released but not held", "holds", "releases", NULL },
	[FINDING_DESTROY_HELD] = { "destroyed while held", "holds", "destroys", NULL },
	[FINDING_EXIT_HOLDING] = { "thread exited holding a lock", "still holds", "exits", NULL },
	[FINDING_WAIT_HOLDING] = { "condition wait with another lock held", "holds", "waits with",
				   NULL },
};

static const struct {
	const char *label;
	enum ink ink;
	size_t in_full, as_title; /* how many of them a first screen has room for */
} severities[] = {
	[SEVERITY_ERROR] = { "ERROR", INK_ERROR, 4, 8 },
	[SEVERITY_WARNING] = { "WARNING", INK_WARNING, 1, 3 },
	[SEVERITY_NOTE] = { "NOTE", INK_STRONG, 0, 0 },
};

bool finding_is_cycle(const struct finding *finding)
{
	return finding->kind == FINDING_DEADLOCK || finding->kind == FINDING_ORDER_CYCLE;
}

/*
 * Whether @step holds one lock of a class and wants a second, which by their names alone would read
 * as one lock taken twice. Readers are left out: several can be stuck on a single rwlock.
 */
static bool wants_another(const struct finding *finding, const struct step *step)
{
	for (size_t i = 0; i < finding->step_count; i++)
		if (finding->steps[i].held_shared)
			return false;
	return kind_words[finding->kind].wants_another && step->wants &&
	       step->wants == step->holds && step->wants->instances > 1 &&
	       g_strcmp0(finding->reason, "self") != 0;
}

char *text_finding_title(const struct finding *finding)
{
	bool harmless = finding->kind == FINDING_ORDER_CYCLE && finding->severity == SEVERITY_NOTE;
	GString *title =
		g_string_new(harmless ? "order inversion" : kind_words[finding->kind].title);
	bool closes = finding_is_cycle(finding) && g_strcmp0(finding->reason, "dead-owner") != 0;
	bool ordered = finding_is_cycle(finding) || finding->kind == FINDING_HIERARCHY;
	const char *separator = ordered ? " -> " : ", ";
	size_t count = finding->lock_count;
	bool another = count == 1 && finding->step_count && wants_another(finding, finding->steps);

	for (size_t i = 0; count && i < count + closes; i++) {
		g_autofree char *name = NULL;

		if (i > MAX_TITLE_LOCKS && i < count)
			continue;
		if (i == MAX_TITLE_LOCKS && i + 1 < count)
			name = g_strdup_printf("(%zu more)", count - i);
		else
			name = name_shorten(finding->locks[i % count]->name, TITLE_NAME_WIDTH);
		g_string_append_printf(title, "%s%s%s", i ? separator : ": ",
				       i && another ? "another " : "", name);
	}
	return g_string_free(title, FALSE);
}

char *text_finding_reason(const struct finding *finding)
{
	return finding->detail ? name_safe(finding->detail) : NULL;
}

const char *text_step_verb(const struct finding *finding, const struct step *step, bool second)
{
	const struct kind_words *words = &kind_words[finding->kind];

	if (!second)
		return words->holds;
	return wants_another(finding, step) ? words->wants_another : words->wants;
}

/* The name alone, unless it would not tell the finding's threads apart. */
static char *step_thread(const struct finding *finding, const struct step *step)
{
	bool needs_tid = finding->kind == FINDING_DEADLOCK;

	for (size_t i = 0; i < finding->step_count; i++)
		needs_tid |= finding->steps[i].thread.tid != step->thread.tid &&
			     g_strcmp0(finding->steps[i].thread.name, step->thread.name) == 0;
	return needs_tid ? thread_and_tid(&step->thread) : thread_label(&step->thread);
}

/* Half a step: "holds cache.lock  cache_refill  cache.c:210". */
struct act {
	const char *verb;
	const struct lock_class *lock;
	bool shared;
	struct site site;
	bool continues;
};

/* Gives how many of the two @acts the step has. */
static size_t step_acts(const struct finding *finding, const struct step *step, struct act *acts)
{
	size_t count = 0;

	if (step->holds)
		acts[count++] = (struct act){ text_step_verb(finding, step, false), step->holds,
					      step->held_shared, step->held_at, false };
	if (step->wants || step->wanted_at.stack) {
		acts[count] = (struct act){ text_step_verb(finding, step, true), step->wants,
					    step->wanted_shared, step->wanted_at, count > 0 };
		count++;
	}
	return count;
}

static char *act_lock(const struct act *act)
{
	g_autofree char *name = act->lock ? name_brief(act->lock->name) : g_strdup("");

	return g_strconcat(name, act->shared ? " (read)" : "", NULL);
}

#define ACT_CELLS 4

static void add_act(struct table *table, const struct act *act)
{
	table_take(table,
		   act->verb ? g_strconcat(act->continues ? "and " : "", act->verb, NULL) : NULL);
	table_take(table, act_lock(act));
	table_take(table, text_site_function(act->site));
	table_take(table, frame_location(site_frame(act->site)));
}

/* With @side_by_side a step is one row, else a row for each of its acts. */
static struct table *steps_table(const struct finding *finding, size_t count, bool side_by_side)
{
	static const struct column columns[] = {
		{ .is_name = true },
		{ 0 },
		{ .is_name = true, .ink = INK_LOCK },
		{ .is_name = true },
		{ .is_name = true, .ink = INK_FAINT },
		{ 0 },
		{ .is_name = true, .ink = INK_LOCK },
		{ .is_name = true },
		{ .is_name = true, .ink = INK_FAINT },
	};
	struct table *table = table_new(columns, 1 + ACT_CELLS * (side_by_side ? 2 : 1));

	for (size_t i = 0; i < count; i++) {
		struct act acts[2] = { { 0 } };
		size_t act_count = step_acts(finding, &finding->steps[i], acts);

		table_take(table, step_thread(finding, &finding->steps[i]));
		add_act(table, &acts[0]);
		if (!side_by_side && act_count < 2)
			continue;
		if (!side_by_side)
			table_add(table, NULL);
		add_act(table, &acts[1]);
	}
	return table;
}

static void print_step_with_stacks(struct page *page, const struct finding *finding,
				   const struct step *step)
{
	g_autofree char *thread = step_thread(finding, step);
	struct act acts[2];
	size_t count = step_acts(finding, step, acts);

	for (size_t i = 0; i < count; i++) {
		g_autofree char *lock = act_lock(&acts[i]);
		bool in_full =
			page->verbose || (finding->kind == FINDING_DEADLOCK && i + 1 == count);

		page_line(page, 2, "%s %s %s%s%s%s", i ? "and" : thread, acts[i].verb,
			  page_ink(page, INK_LOCK), lock, page_ink(page, INK_PLAIN),
			  acts[i].site.stack ? " at" : "");
		if (in_full)
			text_print_stack(page, 6, acts[i].site,
					 page->verbose ? UINT32_MAX : DEADLOCK_FRAMES);
		else if (acts[i].site.stack)
			text_print_site(page, 6, "", acts[i].site);
	}
}

/* The densest layout that cuts no name. A deadlock's stacks are always worth their room. */
static void print_steps(struct page *page, const struct finding *finding)
{
	size_t count = page_rows(page, finding->step_count, MAX_STEPS);
	g_autoptr(table_t) wide = steps_table(finding, count, true);
	g_autoptr(table_t) tall = steps_table(finding, count, false);
	int room = page->verbose || finding->kind == FINDING_DEADLOCK ? 0 : page->columns - 2;

	if (table_width(tall) <= room)
		table_print(table_width(wide) <= room ? wide : tall, page, 2);
	else
		for (size_t i = 0; i < count; i++)
			print_step_with_stacks(page, finding, &finding->steps[i]);
	page_rest(page, 2, finding->step_count - count);
}

static bool same_wait(const struct step *a, const struct step *b)
{
	return a->wants == b->wants && a->wanted_at.stack == b->wanted_at.stack;
}

/* A pool of a thousand threads stuck at one place is one line. */
static void print_stuck(struct page *page, const struct finding *finding)
{
	bool *told = g_new0(bool, finding->stuck_count);
	size_t sites = 0, left = finding->stuck_count;

	page_line(page, 2,
		  "%s more %s%s stuck behind it:", COUNTED(finding->stuck_count, "thread"));
	for (size_t i = 0; left && (page->verbose || sites < MAX_STUCK_SITES); i++) {
		const struct step *step = &finding->stuck[i];
		g_autofree char *thread = NULL, *lock = NULL, *others = NULL, *lead = NULL;
		size_t alike = 0;

		if (told[i])
			continue;
		for (size_t j = i; j < finding->stuck_count; j++) {
			told[j] |= same_wait(step, &finding->stuck[j]);
			alike += same_wait(step, &finding->stuck[j]);
		}
		thread = step_thread(finding, step);
		lock = step->wants ? text_lock_name(page, step->wants) : g_strdup("a lock");
		others = alike > 1 ? g_strdup_printf(" and %zu more", alike - 1) : g_strdup("");
		lead = g_strdup_printf("%s%s, for %s at  ", thread, others, lock);
		text_print_site(page, 4, lead, step->wanted_at);
		left -= alike;
		sites++;
	}
	page_rest(page, 4, left);
	g_free(told);
}

void text_print_finding_title(struct page *page, const struct finding *finding, const char *label,
			      enum ink ink)
{
	g_autofree char *title = text_finding_title(finding);

	page_line(page, 0, "%s%s%s  %s%s%s", page_ink(page, ink), label, page_ink(page, INK_PLAIN),
		  page_ink(page, INK_STRONG), title, page_ink(page, INK_PLAIN));
}

void text_print_evidence(struct page *page, const struct finding *finding)
{
	g_autofree char *reason = text_finding_reason(finding);

	if (finding->count > 1 && finding->kind != FINDING_DEADLOCK)
		page_line(page, 2, "Seen %s times. %s", human_count(finding->count).text,
			  reason ? reason : "");
	else if (reason)
		page_line(page, 2, "%s", reason);
	print_steps(page, finding);
	if (finding->stuck_count)
		print_stuck(page, finding);
}

void text_print_severity_and_title(struct page *page, const struct finding *finding)
{
	text_print_finding_title(page, finding, severities[finding->severity].label,
				 severities[finding->severity].ink);
}

void text_print_finding(struct page *page, const struct finding *finding)
{
	page_gap(page);
	text_print_severity_and_title(page, finding);
	text_print_evidence(page, finding);
	page_gap(page);
}

/* "Also 9 order-cycle warnings, 1 wait-holding note" */
static void print_hidden(struct page *page, size_t hidden[][G_N_ELEMENTS(kind_words)])
{
	g_autoptr(GString) line = g_string_new(NULL);

	for (int severity = SEVERITY_ERROR; severity >= SEVERITY_NOTE; severity--)
		for (size_t kind = 0; kind < G_N_ELEMENTS(kind_words); kind++)
			if (hidden[severity][kind])
				g_string_append_printf(line, "%s%zu %s %s%s", line->len ? ", " : "",
						       hidden[severity][kind],
						       finding_kind_name(kind),
						       severity_name(severity),
						       hidden[severity][kind] == 1 ? "" : "s");
	if (line->len)
		page_line(page, 0, "Also %s (-v shows them).", line->str);
}

static void print_verdict(struct page *page, const struct result *result)
{
	const char *verdict = result->finding_count ? "No errors or warnings" : "No findings";
	double probed = result->coverage.probed_fraction;

	if (probed > 0)
		page_line(page, 0, "%s%s%s, with lock calls probed %s of the time.",
			  page_ink(page, INK_GOOD), verdict, page_ink(page, INK_PLAIN),
			  human_share(probed, 1).text);
	else
		page_line(page, 0,
			  "%s, with lock calls probed 0%% of the time: lock order was not checked.",
			  verdict);
}

bool text_has_alarm(const struct result *result)
{
	return result->finding_count && result->findings[0]->severity > SEVERITY_NOTE;
}

bool text_is_deadlocked(const struct result *result, const struct lock_class *lock)
{
	for (size_t i = 0;
	     i < result->finding_count && result->findings[i]->severity == SEVERITY_ERROR; i++) {
		const struct finding *finding = result->findings[i];

		for (size_t j = 0; finding->kind == FINDING_DEADLOCK && j < finding->lock_count;
		     j++)
			if (finding->locks[j] == lock)
				return true;
	}
	return false;
}

void text_print_findings(struct page *page, const struct result *result)
{
	size_t hidden[G_N_ELEMENTS(severities)][G_N_ELEMENTS(kind_words)] = { { 0 } };
	size_t seen[G_N_ELEMENTS(severities)] = { 0 };

	page_gap(page);
	if (!text_has_alarm(result))
		print_verdict(page, result);
	for (size_t i = 0; i < result->finding_count; i++) {
		const struct finding *finding = result->findings[i];
		size_t rank = seen[finding->severity]++;

		if (page->verbose || rank < severities[finding->severity].in_full)
			text_print_finding(page, finding);
		else if (rank < severities[finding->severity].as_title)
			text_print_severity_and_title(page, finding);
		else
			hidden[finding->severity][finding->kind]++;
	}
	print_hidden(page, hidden);
}
