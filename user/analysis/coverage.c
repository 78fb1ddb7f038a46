/* A process's record outlives it, up to a limit; the totals count every process regardless. */
#include "analysis/coverage.h"

#include <string.h>

#include "analysis/sort.h"

#define MAX_ENDED_PROCESSES 10000
#define MAX_NOTES 200
/* A wait is announced soon after it ends, so it seldom reaches further back than this. */
#define MAX_DISTURBANCES 256

/* Probing inflates waits once it costs about a tenth of one CPU. */
#define PROBE_COST_NS 1000
#define INFLATING_SHARE 0.1

/* Times are clamped to the filter's range. */
struct disturbance {
	uint64_t begin_ns;
	uint64_t end_ns;     /* UINT64_MAX while it lasts */
	uint64_t before_ns;  /* the length of all earlier ones */
	uint64_t lock_calls; /* the process's, at its beginning */
};

struct totals {
	struct coverage public;
	uint64_t process_ns, probed_ns, disturbed_ns;
	bool ever_probed;
};

struct coverage_state {
	struct replay *replay;
	GHashTable *live;     /* a set of struct process */
	GArray *ended;	      /* struct coverage */
	struct totals totals; /* of the ended processes and traces */
	guint first_of_trace; /* in ended */
	GPtrArray *notes;

	GArray *result_processes;
	GPtrArray *result_notes;
};

struct coverage_state *coverage_new(struct replay *replay)
{
	struct coverage_state *coverage = g_new0(struct coverage_state, 1);

	coverage->replay = replay;
	coverage->live = g_hash_table_new(NULL, NULL);
	coverage->ended = g_array_new(false, false, sizeof(struct coverage));
	coverage->totals.public.complete = true;
	coverage->notes = g_ptr_array_new_with_free_func(g_free);
	coverage->result_processes = g_array_new(false, false, sizeof(struct coverage));
	coverage->result_notes = g_ptr_array_new_with_free_func(g_free);
	return coverage;
}

void coverage_free(struct coverage_state *coverage)
{
	g_hash_table_unref(coverage->live);
	g_array_unref(coverage->ended);
	g_ptr_array_unref(coverage->notes);
	g_array_unref(coverage->result_processes);
	g_ptr_array_unref(coverage->result_notes);
	g_free(coverage);
}

struct coverage *coverage_totals(struct coverage_state *coverage)
{
	return &coverage->totals.public;
}

uint64_t coverage_clamp(const struct replay *replay, uint64_t time_ns)
{
	const struct filter *filter = &replay->options->filter;

	return MAX(MIN(time_ns, filter->to_ns ?: UINT64_MAX), filter->from_ns);
}

bool coverage_clip(const struct replay *replay, uint64_t *start_ns, uint64_t *end_ns)
{
	const struct filter *filter = &replay->options->filter;

	*start_ns = MAX(*start_ns, filter->from_ns);
	*end_ns = MIN(*end_ns, filter->to_ns ?: UINT64_MAX);
	return *start_ns <= *end_ns;
}

static uint64_t now_clamped(const struct coverage_state *coverage)
{
	return coverage_clamp(coverage->replay, coverage->replay->now_ns);
}

static struct disturbance *last_disturbance(const struct process *process)
{
	GArray *all = process->coverage->disturbances;

	return all ? &g_array_index(all, struct disturbance, all->len - 1) : NULL;
}

static bool coverage_disturbed(const struct process *process)
{
	const struct disturbance *last = last_disturbance(process);

	return last && last->end_ns == UINT64_MAX;
}

static uint64_t disturbed_until(const struct process *process, uint64_t clamped_ns)
{
	const struct disturbance *last = last_disturbance(process), *first;

	if (!last)
		return 0;
	first = &g_array_index(process->coverage->disturbances, struct disturbance, 0);
	while (last > first && last->begin_ns > clamped_ns)
		last--;
	return last->before_ns + CLAMP(clamped_ns, last->begin_ns, last->end_ns) - last->begin_ns;
}

uint64_t coverage_quiet_ns(const struct replay *replay, const struct process *process,
			   uint64_t time_ns)
{
	uint64_t clamped_ns = coverage_clamp(replay, time_ns);
	uint64_t disturbed_ns = disturbed_until(process, clamped_ns);

	return clamped_ns - MIN(clamped_ns, disturbed_ns);
}

void coverage_set_disturbed(struct coverage_state *coverage, struct process *process,
			    bool disturbed)
{
	struct process_coverage *record = process->coverage;
	uint64_t now_ns = now_clamped(coverage);
	struct disturbance next;

	if (disturbed == coverage_disturbed(process))
		return;
	if (!disturbed) {
		struct disturbance *last = last_disturbance(process);

		last->end_ns = now_ns;
		record->disturbed_calls += record->public.lock_calls - last->lock_calls;
		return;
	}
	next = (struct disturbance){ now_ns, UINT64_MAX, disturbed_until(process, now_ns),
				     record->public.lock_calls };
	if (!record->disturbances)
		record->disturbances = g_array_new(false, false, sizeof(next));
	if (record->disturbances->len == MAX_DISTURBANCES)
		g_array_remove_range(record->disturbances, 0, MAX_DISTURBANCES / 2);
	g_array_append_val(record->disturbances, next);
}

void coverage_set_probed(struct coverage_state *coverage, struct process *process, bool probed,
			 bool from_start)
{
	struct process_coverage *record = process->coverage;
	uint64_t now_ns = now_clamped(coverage);

	if (process->probed)
		record->probed_ns += now_ns - record->probed_since_ns;
	/* Nothing was missed while the probes were being set. */
	record->probed_since_ns = from_start ? record->unseen_since_ns : now_ns;
	if (process->probed && from_start)
		record->probed_since_ns = now_ns;
	record->unseen_since_ns = now_ns;
	record->ever_probed |= probed;
}

void coverage_process_start(struct coverage_state *coverage, struct process *process)
{
	struct process_coverage *record = g_new0(struct process_coverage, 1);

	record->start_ns = record->unseen_since_ns = now_clamped(coverage);
	process->coverage = record;
	g_hash_table_add(coverage->live, process);
}

static double probed_fraction(uint64_t probed_ns, uint64_t all_ns, bool ever_probed)
{
	return all_ns ? (double)MIN(probed_ns, all_ns) / (double)all_ns : ever_probed;
}

static bool waits_inflated(const struct process *process, const struct coverage *seen)
{
	uint64_t calls = seen->lock_calls - process->coverage->disturbed_calls;

	if (coverage_disturbed(process))
		calls -= seen->lock_calls - last_disturbance(process)->lock_calls;
	return seen->duration_ns &&
	       (double)calls * PROBE_COST_NS > INFLATING_SHARE * (double)seen->duration_ns;
}

/* The coverage of @process until now, which is also added to @totals. */
static struct coverage measure(const struct coverage_state *coverage, const struct process *process,
			       struct totals *totals)
{
	const struct process_coverage *record = process->coverage;
	uint64_t now_ns = now_clamped(coverage), probed_ns = record->probed_ns;
	struct coverage seen = record->public, *sum = &totals->public;

	if (process->probed)
		probed_ns += now_ns - record->probed_since_ns;
	seen.pid = process->pid;
	seen.name = process->name;
	seen.duration_ns = now_ns - record->start_ns;
	seen.probed_fraction = probed_fraction(probed_ns, seen.duration_ns, record->ever_probed);
	seen.disturbed_ns = disturbed_until(process, now_ns);
	seen.waits_inflated = waits_inflated(process, &seen);
	seen.complete = true;

	sum->threads += seen.threads;
	sum->events += seen.events;
	sum->lock_calls += seen.lock_calls;
	sum->lost_events += seen.lost_events;
	sum->failed_stacks += seen.failed_stacks;
	sum->acquire_stacks += seen.acquire_stacks;
	sum->rooted_stacks += seen.rooted_stacks;
	sum->sampled_waits += seen.sampled_waits;
	sum->waits_inflated |= seen.waits_inflated;
	totals->process_ns += seen.duration_ns;
	totals->probed_ns += probed_ns;
	totals->disturbed_ns += seen.disturbed_ns;
	totals->ever_probed |= record->ever_probed;
	return seen;
}

void coverage_process_end(struct coverage_state *coverage, struct process *process)
{
	if (process->selected) {
		struct coverage seen = measure(coverage, process, &coverage->totals);

		if (coverage->ended->len < MAX_ENDED_PROCESSES)
			g_array_append_val(coverage->ended, seen);
		else
			replay_note(
				coverage->replay,
				"Only the first %d processes to end are listed. The totals include the rest.",
				MAX_ENDED_PROCESSES);
	}
	g_hash_table_remove(coverage->live, process);
	g_clear_pointer(&process->coverage->disturbances, g_array_unref);
	g_free(g_steal_pointer(&process->coverage));
}

static uint64_t trace_duration_ns(const struct coverage_state *coverage)
{
	return now_clamped(coverage) - coverage_clamp(coverage->replay, 0);
}

void coverage_trace_ending(struct coverage_state *coverage)
{
	coverage->totals.public.outlived |= g_hash_table_size(coverage->live) > 0;
}

void coverage_trace_end(struct coverage_state *coverage, bool complete)
{
	for (; coverage->first_of_trace < coverage->ended->len; coverage->first_of_trace++)
		g_array_index(coverage->ended, struct coverage, coverage->first_of_trace).complete =
			complete;
	coverage->totals.public.complete &= complete;
	coverage->totals.public.duration_ns += trace_duration_ns(coverage);
}

void coverage_add_note(struct coverage_state *coverage, char *note)
{
	GPtrArray *notes = coverage->notes;

	if (notes->len > MAX_NOTES ||
	    g_ptr_array_find_with_equal_func(notes, note, g_str_equal, NULL)) {
		g_free(note);
	} else if (notes->len == MAX_NOTES) {
		g_free(note);
		g_ptr_array_add(notes, g_strdup("Further notes are left out."));
	} else {
		g_ptr_array_add(notes, note);
	}
}

static const char *why_no_lock_calls(const struct result *result, const struct totals *totals)
{
	bool probing = false, timed = false;

	for (size_t i = 0; i < result->trace_count; i++) {
		probing |= result->traces[i].overhead_percent > 0;
		timed |= result->traces[i].source != TRACE_MONO;
	}
	if (!timed || !result->process_count)
		return "No lock call was seen: no thread of any selected process appears in the trace.";
	if (!probing)
		return "No lock call was seen, as --overhead 0 sets no probe: acquisitions, hold times and lock order were not checked.";
	if (!totals->ever_probed)
		return "No lock call was seen, as no probe was set in the target: acquisitions, hold times and lock order were not checked.";
	return "No lock call was seen while the probes were on: the target was idle or hung, or its locks are inlined or its own (name those under `functions` in a config).";
}

/* Names the kinds of lock that were waited for while probes were on, but have no call to probe. */
static char *unprobed_kinds_note(const struct result *result)
{
	bool waited[LOCK_KIND_COUNT] = { 0 }, probed[LOCK_KIND_COUNT] = { 0 };
	g_autoptr(GString) kinds = g_string_new(NULL);

	probed[LOCK_MUTEX] = probed[LOCK_RWLOCK] = probed[LOCK_SPIN] = probed[LOCK_CUSTOM] = true;
	for (size_t i = 0; i < result->lock_count; i++) {
		waited[result->locks[i]->kind] = true;
		probed[result->locks[i]->kind] |= result->locks[i]->acquisitions > 0;
	}
	for (enum lock_kind kind = 0; kind < LOCK_KIND_COUNT; kind++) {
		if (waited[kind] && !probed[kind])
			g_string_append_printf(kinds, "%s%s", kinds->len ? ", " : "",
					       lock_kind_name(kind));
	}
	if (!kinds->len)
		return NULL;
	return g_strdup_printf(
		"Lock order cannot be checked for these kinds of lock, which are seen only when a thread sleeps on one: %s.",
		kinds->str);
}

static void fill_notes(struct coverage_state *coverage, const struct totals *totals,
		       struct result *result)
{
	GPtrArray *notes = coverage->result_notes;
	char *kinds = unprobed_kinds_note(result);

	g_ptr_array_set_size(notes, 0);
	if (!totals->public.lock_calls)
		g_ptr_array_add(notes, g_strdup(why_no_lock_calls(result, totals)));
	if (kinds)
		g_ptr_array_add(notes, kinds);
	for (guint i = 0; i < coverage->notes->len; i++)
		g_ptr_array_add(notes, g_strdup(coverage->notes->pdata[i]));
	result->notes = (const char **)notes->pdata;
	result->note_count = notes->len;
}

static int compare_processes(const void *left, const void *right)
{
	const struct coverage *a = left, *b = right;

	return SORT_ASCENDING(a->pid, b->pid);
}

void coverage_fill(struct coverage_state *coverage, bool tracing, struct result *result)
{
	GArray *processes = coverage->result_processes;
	struct totals totals = coverage->totals;
	struct coverage *sum = &totals.public;
	GHashTableIter iter;
	void *live;

	g_array_set_size(processes, 0);
	g_array_append_vals(processes, coverage->ended->data, coverage->ended->len);
	g_hash_table_iter_init(&iter, coverage->live);
	while (g_hash_table_iter_next(&iter, &live, NULL)) {
		const struct process *process = live;

		if (process->selected) {
			struct coverage seen = measure(coverage, process, &totals);

			g_array_append_val(processes, seen);
		}
	}
	g_array_sort(processes, compare_processes); /* stable, and a pid's lives end in order */

	if (tracing)
		sum->duration_ns += trace_duration_ns(coverage);
	sum->probed_fraction =
		probed_fraction(totals.probed_ns, totals.process_ns, totals.ever_probed);
	/* That of the average process, so that it can be taken from the duration. */
	sum->disturbed_ns =
		(uint64_t)((double)MIN(sum->duration_ns, INT64_MAX) *
				   probed_fraction(totals.disturbed_ns, totals.process_ns, false) +
			   0.5);
	result->coverage = *sum;
	result->processes = (const struct coverage *)processes->data;
	result->process_count = processes->len;
	fill_notes(coverage, &totals, result);
}
