/*
 * One mistake is one finding. Cycles are the same mistake if they have the same set of class edges,
 * whatever their length and their process. A class that is named by where a lock was first taken
 * says little, so cycles through such classes are also the same if they have the same sites.
 */
#include "analysis/order_cycles.h"

#include <stdlib.h>

#include "analysis/findings_violations.h"

/* An edge that is in this many long cycles is their common cause. */
#define COMMON_CAUSE_CYCLES 3

struct cycle {
	struct finding finding;
	enum rank rank;
	struct instance_edge **edges; /* by step; each NULL in a cycle of classes */
	struct class_edge **class_edges;
};

struct cycles {
	struct replay *replay;
	GPtrArray *all; /* oldest first */
	GHashTable *by_key;
	GPtrArray *owned_edges;
	uint32_t made[SEVERITY_ERROR + 1];
};

/* The first row whose flaws the cycle has is its verdict. */
static const struct verdict {
	unsigned flaws;
	enum severity severity;
	const char *reason, *detail;
} verdicts[] = {
	{ FLAW_CLASS, SEVERITY_NOTE, "class",
	  "These classes are taken in conflicting orders, but only on different locks so far." },
	{ FLAW_GUARDED, SEVERITY_NOTE, "guarded",
	  "Another lock, held on both sides, keeps the steps from running at once." },
	{ FLAW_SINGLE_THREAD, SEVERITY_WARNING, "single-thread",
	  "One thread made two of the steps. It can deadlock once different threads make them." },
	{ FLAW_NO_OVERLAP, SEVERITY_WARNING, "no-overlap",
	  "These threads never existed at the same time. It can deadlock if they ever do." },
	{ FLAW_LIFETIME, SEVERITY_WARNING, "lifetime",
	  "A heap or stack address may have been reused, so these may not be the same locks." },
	{ FLAW_UNSEEN_GUARD, SEVERITY_WARNING, "unseen-guard",
	  "A lock taken before the probes came on may keep the steps from running at once." },
	{ 0, SEVERITY_ERROR, NULL, "Threads that make these steps at the same time deadlock." },
};

static void cycle_free(void *pointer)
{
	struct cycle *cycle = pointer;

	finding_clear(&cycle->finding);
	g_free(cycle->edges);
	g_free(cycle->class_edges);
	g_free(cycle);
}

struct cycles *cycles_new(struct replay *replay)
{
	struct cycles *cycles = g_new0(struct cycles, 1);

	cycles->replay = replay;
	cycles->all = g_ptr_array_new_with_free_func(cycle_free);
	cycles->by_key = g_hash_table_new(NULL, NULL);
	cycles->owned_edges = g_ptr_array_new_with_free_func(g_free);
	return cycles;
}

void cycles_free(struct cycles *cycles)
{
	g_ptr_array_unref(cycles->all);
	g_hash_table_unref(cycles->by_key);
	g_ptr_array_unref(cycles->owned_edges);
	g_free(cycles);
}

static uint64_t grip_key(const struct replay *replay, const struct grip *grip, bool by_site)
{
	struct class_state *cls = grip->node->cls;

	if (by_site && !cls->named && !cls->public.origin_is_init)
		return site_key(replay, grip->stack);
	return class_facts(cls)->name_hash;
}

/* Depends on the set of steps alone. */
static void *cycle_key(const struct replay *replay, const struct cycle_step *steps, size_t count,
		       bool by_site)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	uint64_t key = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t step = key_mix(key_mix(0, grip_key(replay, steps[i].held, by_site)),
					grip_key(replay, &steps[i].chain->wanted, by_site));

		if (g_hash_table_add(seen, GSIZE_TO_POINTER(step)))
			key += step;
	}
	return GSIZE_TO_POINTER(key);
}

/*
 * A cycle of classes on the very same addresses is the instance graph's to judge. One whose steps
 * are all the same code is a walk over like objects, which their first uses split into classes.
 */
static bool classes_invert(const struct replay *replay, const struct cycle_step *steps,
			   size_t count)
{
	bool other_locks = false, other_code = false;

	for (size_t i = 0; i < count; i++) {
		const struct cycle_step *next = &steps[(i + 1) % count];

		other_locks |= steps[i].chain->wanted.instance != next->held->instance;
		other_code |= grip_key(replay, &steps[i].chain->wanted, true) !=
			      grip_key(replay, &next->chain->wanted, true);
	}
	return other_locks && other_code;
}

/* Cycles start at their first class by name, so that the order of events does not show. */
static size_t first_step(const struct cycle_step *steps, size_t count)
{
	size_t first = 0;

	for (size_t i = 1; i < count; i++) {
		const struct node *a = steps[i].edge->from, *b = steps[first].edge->from;

		if ((g_strcmp0(a->cls->base_name, b->cls->base_name)
			     ?: SORT_ASCENDING(a->address, b->address)) < 0)
			first = i;
	}
	return first;
}

static void set_evidence(struct cycles *cycles, struct cycle *cycle, const struct cycle_step *found,
			 size_t count)
{
	struct step *steps = g_new(struct step, count);
	size_t first = first_step(found, count);

	cycle->edges = g_renew(struct instance_edge *, cycle->edges, count);
	cycle->class_edges = g_renew(struct class_edge *, cycle->class_edges, count);
	for (size_t i = 0; i < count; i++) {
		const struct cycle_step *step = &found[(first + i) % count];

		steps[i] = chain_step(cycles->replay, step->chain, step->held);
		cycle->class_edges[i] = step->edge->cls;
		if (cycle->rank != RANK_CLASS && !step->edge->listed)
			edge_list(step->edge, cycles->owned_edges);
		cycle->edges[i] = step->edge->listed;
	}
	finding_set_steps(&cycle->finding, steps, count);
	g_free(steps);
}

/* Counts a new cycle. Returns false if it is not worth keeping. */
static bool make_room(struct cycles *cycles, const struct cycle_step *steps, size_t count,
		      enum severity severity)
{
	for (size_t i = 0; count > 2 && i < count; i++)
		if (steps[i].edge->cls->long_cycles[severity] >= COMMON_CAUSE_CYCLES)
			return false;
	for (size_t i = 0; count > 2 && i < count; i++)
		if (steps[i].edge->from->cls != steps[i].edge->to->cls)
			steps[i].edge->cls->long_cycles[severity]++;
	if (cycles->made[severity]++ == FINDINGS_MAX_LISTED)
		note_unlisted(cycles->replay, FINDING_ORDER_CYCLE, severity);
	return cycles->made[severity] <= FINDINGS_MAX_LISTED;
}

bool cycles_add(void *context, const struct cycle_step *steps, size_t count, unsigned flaws)
{
	struct cycles *cycles = context;
	const struct verdict *verdict = verdicts;
	void *by_class, *by_site;
	struct cycle *cycle;

	if (flaws & FLAW_CLASS && !classes_invert(cycles->replay, steps, count))
		return false;
	while (verdict->flaws && !(verdict->flaws & flaws))
		verdict++;
	by_class = cycle_key(cycles->replay, steps, count, false);
	by_site = cycle_key(cycles->replay, steps, count, true);
	cycle = g_hash_table_lookup(cycles->by_key, by_class)
			?: g_hash_table_lookup(cycles->by_key, by_site);
	if (!cycle) {
		if (!make_room(cycles, steps, count, verdict->severity))
			return true;
		cycle = g_new0(struct cycle, 1);
		g_ptr_array_add(cycles->all, cycle);
	}
	g_hash_table_insert(cycles->by_key, by_class, cycle);
	g_hash_table_insert(cycles->by_key, by_site, cycle);
	if (flaws_rank(flaws) > cycle->rank) {
		cycle->rank = flaws_rank(flaws);
		cycle->finding.kind = FINDING_ORDER_CYCLE;
		cycle->finding.severity = verdict->severity;
		cycle->finding.reason = verdict->reason;
		cycle->finding.detail = verdict->detail;
		set_evidence(cycles, cycle, steps, count);
	}
	return true;
}

static void *pair_key(const struct step *step)
{
	if (!step->holds || !step->wants)
		return NULL;
	return GSIZE_TO_POINTER(
		key_mix(class_facts(class_state_of(step->holds))->name_hash + 1,
			key_mix(0, class_facts(class_state_of(step->wants))->name_hash)));
}

static void add_pairs(GHashTable *pairs, const struct finding *finding)
{
	for (size_t i = 0; i < finding->step_count; i++)
		g_hash_table_add(pairs, pair_key(&finding->steps[i]));
}

/*
 * One wrong edge closes a cycle with every path that it opposes. So a cycle longer than two
 * must have nothing in common with those before it, unless it is one of a few errors.
 */
static bool is_new(const struct replay *replay, const struct cycle *cycle, GHashTable *pairs)
{
	const struct finding *finding = &cycle->finding;
	size_t known = 0;

	for (size_t i = 0; i < finding->step_count; i++) {
		if (!g_hash_table_contains(pairs, pair_key(&finding->steps[i])))
			continue;
		known++;
		if (finding->step_count == 2)
			continue;
		if (finding->severity != SEVERITY_ERROR)
			return false;
		if (cycle->class_edges[i]->long_cycles[SEVERITY_ERROR] >= COMMON_CAUSE_CYCLES) {
			replay_note(replay, "Further cycles through %s -> %s are not listed.",
				    finding->steps[i].holds->name, finding->steps[i].wants->name);
			return false;
		}
	}
	return known < finding->step_count;
}

static int compare_cycles(const void *left, const void *right)
{
	const struct cycle *a = *(struct cycle *const *)left, *b = *(struct cycle *const *)right;

	return SORT_DESCENDING(a->rank, b->rank)
		       ?: SORT_ASCENDING(a->finding.step_count, b->finding.step_count);
}

void cycles_list(struct cycles *cycles, GPtrArray *findings, GPtrArray *edges)
{
	g_autoptr(GHashTable) pairs = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < findings->len; i++)
		if (((struct finding *)findings->pdata[i])->kind == FINDING_DEADLOCK)
			add_pairs(pairs, findings->pdata[i]);
	g_ptr_array_sort(cycles->all, compare_cycles);
	for (guint i = 0; i < cycles->all->len; i++) {
		struct cycle *cycle = cycles->all->pdata[i];

		if (finding_has_semaphore(&cycle->finding) || !is_new(cycles->replay, cycle, pairs))
			continue;
		add_pairs(pairs, &cycle->finding);
		g_ptr_array_add(findings, &cycle->finding);
		cycle->finding.count = UINT64_MAX;
		for (size_t j = 0; j < cycle->finding.step_count; j++) {
			cycle->finding.count =
				MIN(cycle->finding.count, cycle->class_edges[j]->public.count);
			if (cycle->edges[j])
				g_ptr_array_add(edges, cycle->edges[j]);
		}
	}
}
