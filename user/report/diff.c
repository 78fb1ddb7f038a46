#include "report/diff.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "report/names.h"
#include "report/text.h"

/* Two runs of one program differ too. A change counts from this share, and this much a second. */
#define MIN_CHANGE_SHARE 0.25
#define MIN_CHANGE_NS_PER_S (1.0 * NS_PER_MS)

/* What is expected three times is missed by chance in one trace out of twenty. */
#define MIN_EXPECTED_SIGHTINGS 3
#define WHOLE 0.95

static void wait_change_free(void *data)
{
	struct wait_change *change = data;

	g_clear_pointer(&change->parts, g_ptr_array_unref);
	g_free(change->name);
	g_free(change);
}

/* The part of @whole that is called @name. @index finds the parts of every whole. */
static struct wait_change *part_named(GHashTable *index, struct wait_change *whole,
				      const char *name)
{
	g_autofree char *key = g_strdup_printf("%p %s", (void *)whole, name);
	struct wait_change *part = g_hash_table_lookup(index, key);

	if (!whole->parts)
		whole->parts = g_ptr_array_new_with_free_func(wait_change_free);
	if (!part) {
		part = g_new0(struct wait_change, 1);
		part->name = g_strdup(name);
		g_ptr_array_add(whole->parts, part);
		g_hash_table_insert(index, g_steal_pointer(&key), part);
	}
	return part;
}

static char *holder_name(const struct holder *holder)
{
	if (holder->holder_site == HOLDER_NONE)
		return g_strdup("[waking up]");
	return frame_label(site_frame(holder->site));
}

static void add_waits(struct diff *diff, GHashTable *index, enum side side)
{
	const struct result *result = diff->results[side];
	double seconds = (double)measured_ns(&result->coverage) / NS_PER_S;

	for (size_t i = 0; i < result->lock_count && result->locks[i]->waits.total_ns; i++) {
		const struct lock_class *lock = result->locks[i];
		struct wait_change *change = part_named(index, &diff->total, lock->base_name);

		diff->total.wait_ns_per_s[side] += lock->waits.total_ns / seconds;
		change->wait_ns_per_s[side] += lock->waits.total_ns / seconds;
		for (size_t j = 0; j < lock->holder_count; j++) {
			g_autofree char *name = holder_name(&lock->holders[j]);

			part_named(index, change, name)->wait_ns_per_s[side] +=
				lock->holders[j].wait_ns / seconds;
		}
	}
}

static double change_size(const struct wait_change *change)
{
	return fabs(change->wait_ns_per_s[AFTER] - change->wait_ns_per_s[BEFORE]);
}

static int largest_change_first(const void *a, const void *b)
{
	const struct wait_change *x = *(void *const *)a, *y = *(void *const *)b;

	if (change_size(x) != change_size(y))
		return change_size(x) < change_size(y) ? 1 : -1;
	return strcmp(x->name, y->name);
}

static void compare_waits(struct diff *diff)
{
	g_autoptr(GHashTable) index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GPtrArray *locks = diff->total.parts = g_ptr_array_new_with_free_func(wait_change_free);

	add_waits(diff, index, BEFORE);
	add_waits(diff, index, AFTER);
	g_ptr_array_sort(locks, largest_change_first);
	for (size_t i = 0; i < locks->len; i++) {
		struct wait_change *lock = locks->pdata[i];

		g_ptr_array_sort(lock->parts, largest_change_first);
	}
}

enum trend wait_change_trend(const struct wait_change *change)
{
	double before = change->wait_ns_per_s[BEFORE], after = change->wait_ns_per_s[AFTER];

	if (change_size(change) < MAX(MIN_CHANGE_NS_PER_S, MIN_CHANGE_SHARE * MAX(before, after)))
		return TREND_SAME;
	return after < before ? TREND_BETTER : TREND_WORSE;
}

const char *trend_name(enum trend trend)
{
	static const char *const names[] = {
		[TREND_SAME] = "same", [TREND_BETTER] = "better", [TREND_WORSE] = "worse"
	};

	return names[trend];
}

static double probed_ns(const struct result *result)
{
	return result->coverage.probed_fraction * result->coverage.duration_ns;
}

/* A launched command's trace ends before the command does at -d, --max-size or a deadlock. */
static bool covers_whole_life(const struct result *result)
{
	enum trace_source source = result->traces[0].source;

	return result->coverage.complete &&
	       (source == TRACE_MONO || (source == TRACE_LAUNCHED && !result->coverage.outlived));
}

/* Whether @other would have shown what @seen_in saw @count times, had it happened there too. */
static bool would_show(const struct result *other, const struct result *seen_in, uint64_t count)
{
	const struct coverage *coverage = &other->coverage;
	bool saw_all = coverage->probed_fraction >= WHOLE && !coverage->lost_events;
	double exposure = probed_ns(other) / MAX(probed_ns(seen_in), 1);

	if (!coverage->lock_calls)
		return false;
	return (saw_all && (covers_whole_life(other) || exposure >= WHOLE)) ||
	       count * exposure >= MIN_EXPECTED_SIGHTINGS;
}

static int by_string(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A cycle is its set of locks, whether or not it has closed; any other finding has a place too. */
static char *finding_key(const struct finding *finding)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, NULL, TRUE);
	g_autofree char *locks = NULL, *place = NULL;

	for (size_t i = 0; i < finding->lock_count; i++)
		g_ptr_array_add(names, (void *)finding->locks[i]->base_name);
	if (finding_is_cycle(finding))
		g_ptr_array_sort(names, by_string);
	locks = g_strjoinv("\n", (char **)names->pdata);
	if (finding_is_cycle(finding))
		return g_steal_pointer(&locks);
	place = frame_label(finding->step_count ? site_frame(finding->steps[0].wanted_at) : NULL);
	return g_strjoin("\t", finding_kind_name(finding->kind), locks, place, NULL);
}

/* From 1, so that 0 is a finding's absence. */
static int gravity(const struct finding *finding)
{
	return finding ? 1 + finding->severity + (finding->kind == FINDING_DEADLOCK) : 0;
}

/* Each key's gravest finding. */
static GHashTable *index_findings(const struct result *result)
{
	GHashTable *index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (size_t i = 0; i < result->finding_count; i++) {
		g_autofree char *key = finding_key(result->findings[i]);

		if (gravity(result->findings[i]) > gravity(g_hash_table_lookup(index, key)))
			g_hash_table_insert(index, g_steal_pointer(&key),
					    (void *)result->findings[i]);
	}
	return index;
}

static GHashTable *taken_lock_names(const struct result *result)
{
	GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);

	for (size_t i = 0; i < result->lock_count; i++)
		if (result->locks[i]->acquisitions)
			g_hash_table_add(names, (void *)result->locks[i]->base_name);
	return names;
}

static bool has_lock_among(const struct finding *finding, GHashTable *names)
{
	for (size_t i = 0; i < finding->lock_count; i++)
		if (g_hash_table_contains(names, finding->locks[i]->base_name))
			return true;
	return !finding->lock_count;
}

/* A part of a run that took none of a finding's locks may only have lacked the load. */
static void doubt_unexercised_fixes(struct diff *diff)
{
	g_autoptr(GHashTable) taken = taken_lock_names(diff->results[AFTER]);

	if (covers_whole_life(diff->results[AFTER]))
		return;
	for (size_t i = 0; i < diff->gone_findings->len; i++) {
		struct finding_change *change =
			&g_array_index(diff->gone_findings, struct finding_change, i);

		change->certain &= has_lock_among(change->finding, taken);
	}
}

static void compare_findings(struct diff *diff, GHashTable *const *indexes, enum side side)
{
	const struct result *result = diff->results[side], *other = diff->results[!side];

	for (size_t i = 0; i < result->finding_count; i++) {
		const struct finding *finding = result->findings[i];
		g_autofree char *key = finding_key(finding);
		const struct finding *twin = g_hash_table_lookup(indexes[!side], key);
		struct finding_change change = { finding, twin || would_show(other, result,
									     finding->count) };

		if (g_hash_table_lookup(indexes[side], key) != finding)
			continue;
		if (side == AFTER)
			g_array_append_val(gravity(finding) > gravity(twin) ? diff->new_findings
									    : diff->kept_findings,
					   change);
		else if (!twin ||
			 (twin->severity == SEVERITY_NOTE && finding->severity != SEVERITY_NOTE))
			g_array_append_val(diff->gone_findings, change);
	}
}

static char *edge_key(const struct order_edge *edge)
{
	return g_strjoin("\n", edge->from->base_name, edge->to->base_name, NULL);
}

static void compare_edges(struct diff *diff)
{
	g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const struct result *before = diff->results[BEFORE], *after = diff->results[AFTER];

	for (size_t i = 0; i < before->edge_count; i++)
		g_hash_table_add(known, edge_key(before->edges[i]));
	for (size_t i = 0; i < after->edge_count; i++) {
		const struct order_edge *edge = after->edges[i];
		struct edge_change change = { edge, would_show(before, after, edge->count) };

		if (g_hash_table_add(known, edge_key(edge)))
			g_array_append_val(diff->new_edges, change);
	}
}

static bool has_address_names(const struct diff *diff)
{
	for (size_t i = 0; i < diff->total.parts->len; i++) {
		const struct wait_change *lock = diff->total.parts->pdata[i];

		if (strstr(lock->name, "+0x") && wait_change_trend(lock) != TREND_SAME &&
		    MIN(lock->wait_ns_per_s[BEFORE], lock->wait_ns_per_s[AFTER]) == 0)
			return true;
	}
	return false;
}

static void add_caveats(struct diff *diff)
{
	const struct coverage *before = &diff->results[BEFORE]->coverage;
	const struct coverage *after = &diff->results[AFTER]->coverage;

	if (before->waits_inflated != after->waits_inflated)
		g_ptr_array_add(
			diff->caveats,
			"Probing inflated the waits of only one trace. Record both with the same --overhead.");
	if (before->lost_events || after->lost_events)
		g_ptr_array_add(diff->caveats,
				"Events were lost, so that trace's waiting is too low.");
	if (!before->lock_calls || !after->lock_calls)
		g_ptr_array_add(diff->caveats,
				"Lock order was not compared: a trace saw no lock call.");
	if (has_address_names(diff))
		g_ptr_array_add(
			diff->caveats,
			"Locks named by address match only within one build. Name them with --debug-dir.");
}

struct diff *diff_new(const struct result *before, const struct result *after)
{
	struct diff *diff = g_new(struct diff, 1);
	GHashTable *indexes[] = { index_findings(before), index_findings(after) };

	*diff = (struct diff){
		.results = { before, after },
		.new_findings = g_array_new(FALSE, FALSE, sizeof(struct finding_change)),
		.gone_findings = g_array_new(FALSE, FALSE, sizeof(struct finding_change)),
		.kept_findings = g_array_new(FALSE, FALSE, sizeof(struct finding_change)),
		.new_edges = g_array_new(FALSE, FALSE, sizeof(struct edge_change)),
		.caveats = g_ptr_array_new(),
	};
	compare_waits(diff);
	compare_findings(diff, indexes, BEFORE);
	compare_findings(diff, indexes, AFTER);
	doubt_unexercised_fixes(diff);
	compare_edges(diff);
	add_caveats(diff);
	g_hash_table_unref(indexes[BEFORE]);
	g_hash_table_unref(indexes[AFTER]);
	return diff;
}

void diff_free(struct diff *diff)
{
	g_ptr_array_unref(diff->total.parts);
	g_array_unref(diff->new_findings);
	g_array_unref(diff->gone_findings);
	g_array_unref(diff->kept_findings);
	g_array_unref(diff->new_edges);
	g_ptr_array_unref(diff->caveats);
	g_free(diff);
}
