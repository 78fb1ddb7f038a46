#include "report/html_result.h"

#include "base/clock.h"
#include "report/names.h"
#include "report/text.h"

#define MAX_HOLDERS 6
#define MAX_STEPS 50
#define MAX_RECORDINGS 1000
#define MAX_CAVEATS 200

static void put_owned(yajl_gen json, const char *key, char *text)
{
	json_string(json, key, text);
	g_free(text);
}

static void put_distribution(yajl_gen json, const char *key, const struct distribution *times)
{
	int end = DISTRIBUTION_BUCKETS;

	json_object_open(json, key);
	json_uint(json, "count", times->count);
	json_uint(json, "total_ns", times->total_ns);
	json_uint(json, "p50_ns", times->p50_ns);
	json_uint(json, "p99_ns", times->p99_ns);
	json_uint(json, "max_ns", times->max_ns);
	json_array_open(json, "buckets");
	while (end && !times->buckets[end - 1])
		end--;
	for (int i = 0; i < end; i++)
		json_uint(json, NULL, times->buckets[i]);
	json_array_close(json);
	json_object_close(json);
}

static void put_act(struct html_data *data, const char *verb, const struct lock_class *lock,
		    bool shared, struct site site)
{
	if (!lock && !site.stack)
		return;
	json_object_open(data->json, NULL);
	json_string(data->json, "verb", verb);
	html_put_lock(data, "lock", lock);
	json_bool(data->json, "shared", shared);
	html_put_stack(data, "stack", site);
	json_object_close(data->json);
}

static void put_step(struct html_data *data, const char *key, const struct step *step,
		     const struct finding *finding)
{
	json_object_open(data->json, key);
	put_owned(data->json, "thread", thread_label(&step->thread));
	json_uint(data->json, "tid", step->thread.name ? step->thread.tid : 0);
	json_array_open(data->json, "acts");
	put_act(data, text_step_verb(finding, step, false), step->holds, step->held_shared,
		step->held_at);
	put_act(data, text_step_verb(finding, step, true), step->wants, step->wanted_shared,
		step->wanted_at);
	json_array_close(data->json);
	json_object_close(data->json);
}

static void put_steps(struct html_data *data, const char *key, const struct step *steps,
		      size_t count, const struct finding *finding)
{
	json_array_open(data->json, key);
	for (size_t i = 0; i < MIN(count, MAX_STEPS) && html_data_has_room(data); i++)
		put_step(data, NULL, &steps[i], finding);
	json_array_close(data->json);
}

static void put_finding(struct html_data *data, const struct result *result, size_t index)
{
	const struct finding *finding = result->findings[index];
	yajl_gen json = data->json;

	json_object_open(json, NULL);
	json_string(json, "kind", finding_kind_name(finding->kind));
	json_string(json, "severity", severity_name(finding->severity));
	put_owned(json, "title", text_finding_title(finding));
	put_owned(json, "reason", text_finding_reason(finding));
	json_uint(json, "count", finding->count);
	json_uint(json, "step_count", finding->step_count);
	json_uint(json, "stuck_count", finding->stuck_count);
	put_steps(data, "steps", finding->steps, finding->step_count, finding);
	put_steps(data, "stuck", finding->stuck, finding->stuck_count, finding);
	json_object_close(json);
}

static void put_open_wait(struct html_data *data, const struct result *result, size_t index)
{
	const struct open_wait *wait = &result->open_waits[index];
	yajl_gen json = data->json;

	json_object_open(json, NULL);
	put_owned(json, "thread", thread_label(&wait->thread));
	json_uint(json, "tid", wait->thread.tid);
	json_uint(json, "owner_tid", wait->owner.tid);
	html_put_lock(data, "lock", wait->lock);
	html_put_stack(data, "stack", wait->site);
	put_owned(json, "owner", wait->owner.tid ? thread_label(&wait->owner) : NULL);
	html_put_stack(data, "owner_stack", wait->owner_site);
	html_put_stack(data, "owner_asleep", wait->owner_asleep);
	json_uint(json, "wait_ns", wait->wait_ns);
	json_bool(json, "older_than_trace", wait->older_than_trace);
	json_object_close(json);
}

static void put_holder(struct html_data *data, const struct holder *holder)
{
	const struct holder_activity *did = &holder->activity;
	yajl_gen json = data->json;

	json_object_open(json, NULL);
	html_put_stack(data, "stack", holder->site);
	json_string(json, "holder_site", holder_site_name(holder->holder_site));
	put_owned(json, "thread", thread_label(&holder->thread));
	json_uint(json, "tid", holder->thread.tid);
	json_uint(json, "wait_ns", holder->wait_ns);
	json_object_open(json, "activity");
	json_uint(json, "running_ns", did->running_ns);
	json_uint(json, "preempted_ns", did->preempted_ns);
	json_uint(json, "asleep_ns", did->asleep_ns);
	json_uint(json, "blocked_ns", did->blocked_ns);
	html_put_name(json, "sleep_call", did->sleep_call);
	json_uint(json, "sleep_call_ns", did->sleep_call ? did->sleep_call_ns : 0);
	html_put_stack(data, "sleep_stack", did->sleep_site);
	html_put_lock(data, "blocked_on", did->blocked_on);
	json_uint(json, "blocked_on_ns", did->blocked_on ? did->blocked_on_ns : 0);
	json_object_close(json);
	json_object_close(json);
}

static void put_class(struct html_data *data, const struct lock_class *lock)
{
	yajl_gen json = data->json;

	json_object_open(json, NULL);
	html_put_lock(data, "lock", lock);
	json_uint(json, "instances", lock->instances);
	json_uint(json, "acquisitions", lock->acquisitions);
	json_uint(json, "probed_wait_ns", lock->probed_wait_ns);
	html_put_stack(data, "origin", lock->origin);
	json_bool(json, "origin_is_init", lock->origin_is_init);
	put_distribution(json, "waits", &lock->waits);
	put_distribution(json, "holds", &lock->holds);
	json_array_open(json, "holders");
	for (size_t i = 0; i < MIN(lock->holder_count, MAX_HOLDERS) && html_data_has_room(data);
	     i++)
		put_holder(data, &lock->holders[i]);
	json_array_close(json);
	json_object_close(json);
}

static void put_lock(struct html_data *data, const struct result *result, size_t index)
{
	put_class(data, result->locks[index]);
}

static void put_unclassified(struct html_data *data, const struct result *result, size_t index)
{
	put_class(data, result->unclassified[index]);
}

static void put_span(struct html_data *data, const struct result *result, size_t index)
{
	const struct span *span = &result->spans[index];

	json_object_open(data->json, NULL);
	html_put_name(data->json, "function", span->function);
	put_distribution(data->json, "calls", &span->calls);
	json_uint(data->json, "wait_ns", span->wait_ns);
	html_put_lock(data, "lock", span->wait_count ? span->waits[0].lock : NULL);
	json_object_close(data->json);
}

static void put_contention(struct html_data *data, const struct result *result, size_t index)
{
	const struct contention *row = result->contention[index];

	json_array_open(data->json, NULL);
	html_put_lock(data, NULL, row->lock);
	html_put_stack(data, NULL, row->waiter);
	html_put_stack(data, NULL, row->holder);
	html_put_text(data, NULL, holder_site_name(row->holder_site));
	json_uint(data->json, NULL, row->wait_ns);
	json_array_close(data->json);
}

static void put_edge(struct html_data *data, const struct result *result, size_t index)
{
	static const struct finding any_order = { .kind = FINDING_ORDER_CYCLE };
	const struct order_edge *edge = result->edges[index];
	const struct finding *finding = edge_finding(result, edge);

	json_object_open(data->json, NULL);
	html_put_lock(data, "from", edge->from);
	html_put_lock(data, "to", edge->to);
	json_uint(data->json, "count", edge->count);
	json_bool(data->json, "blocking", edge->blocking);
	json_string(data->json, "severity", finding ? severity_name(finding->severity) : NULL);
	put_step(data, "example", &edge->example, &any_order);
	json_object_close(data->json);
}

static int most_frequent_first(const void *a, const void *b)
{
	const struct order_edge *x = *(void *const *)a, *y = *(void *const *)b;

	return (x->count < y->count) - (x->count > y->count);
}

/* Finding by finding, so that a cut list still has whole cycles; then the most frequent. */
static void rank_edges(struct numbering *ranked, const struct result *result)
{
	g_autoptr(GPtrArray) edges = g_ptr_array_new();
	g_autoptr(GPtrArray) marked = g_ptr_array_new();

	for (size_t i = 0; i < result->edge_count; i++) {
		g_ptr_array_add(edges, (void *)result->edges[i]);
		if (result->edges[i]->in_finding)
			g_ptr_array_add(marked, (void *)result->edges[i]);
	}
	for (size_t i = 0; i < result->finding_count; i++)
		for (guint j = 0; j < marked->len; j++)
			if (finding_has_edge(result->findings[i], marked->pdata[j]))
				numbering_add(ranked, marked->pdata[j]);
	g_ptr_array_sort(edges, most_frequent_first);
	for (guint i = 0; i < edges->len; i++)
		numbering_add(ranked, edges->pdata[i]);
}

static void put_lists(struct html_data *data, const struct result *result)
{
	const struct {
		const char *key, *noun;
		size_t count, max_bytes;
		void (*put)(struct html_data *data, const struct result *result, size_t index);
	} lists[] = {
		{ "findings", "finding", result->finding_count, 700000, put_finding },
		{ "open_waits", "open wait", result->open_wait_count, 300000, put_open_wait },
		{ "locks", "lock", result->lock_count, 1300000, put_lock },
		{ "unclassified", "futex", result->unclassified_count, 200000, put_unclassified },
		{ "spans", "span", result->span_count, 200000, put_span },
		{ "edges", "order edge", result->edge_count, 700000, put_edge },
		{ "contention", "flame graph stack", result->contention_count, 1600000,
		  put_contention },
	};
	size_t written[G_N_ELEMENTS(lists)] = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
		html_data_allow(data, lists[i].max_bytes);
		json_array_open(data->json, lists[i].key);
		while (written[i] < lists[i].count && html_data_has_room(data))
			lists[i].put(data, result, written[i]++);
		json_array_close(data->json);
	}
	json_object_open(data->json, "left_out");
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		json_uint(data->json, lists[i].noun, lists[i].count - written[i]);
	json_object_close(data->json);
}

static void put_totals(yajl_gen json, const struct result *result)
{
	uint64_t contentions = 0, findings[SEVERITY_ERROR + 1] = { 0 };

	for (size_t i = 0; i < result->lock_count; i++)
		contentions += result->locks[i]->waits.count;
	for (size_t i = 0; i < result->finding_count; i++)
		findings[result->findings[i]->severity]++;

	json_uint(json, "processes", result->process_count);
	json_uint(json, "events", result->coverage.events);
	json_uint(json, "lock_calls", result->coverage.lock_calls);
	json_double(json, "probed_fraction", result->coverage.probed_fraction);
	json_uint(json, "wait_ns", result->wait_ns);
	json_uint(json, "shown_wait_ns", total_wait_ns(result));
	json_uint(json, "contentions", contentions);
	json_object_open(json, "severities");
	for (int severity = SEVERITY_ERROR; severity >= SEVERITY_NOTE; severity--)
		json_uint(json, severity_name(severity), findings[severity]);
	json_object_close(json);
}

static void put_description(yajl_gen json, const struct result *result, const struct filter *filter)
{
	g_auto(GStrv) caveats = text_caveats(result);

	json_string(json, "version", LOCKBPF_VERSION);
	put_owned(json, "subject", text_subject(result));
	put_owned(json, "coverage", text_coverage(result));
	put_owned(json, "filter", text_filter(filter));
	json_uint(json, "top", filter->top);
	json_array_open(json, "caveats");
	for (size_t i = 0; caveats[i] && i <= MAX_CAVEATS; i++)
		json_string(json, NULL, i < MAX_CAVEATS ? caveats[i] : "-f json has more notes.");
	json_array_close(json);
	json_array_open(json, "recordings");
	for (size_t i = 0; i < MIN(result->trace_count, MAX_RECORDINGS); i++) {
		json_object_open(json, NULL);
		html_put_name(json, "host", result->traces[i].host);
		html_put_name(json, "kernel", result->traces[i].kernel);
		json_uint(json, "start_ms", result->traces[i].start_epoch_ns / NS_PER_MS);
		json_object_close(json);
	}
	json_array_close(json);
}

void html_put_result(struct html_data *data, const struct result *result,
		     const struct filter *filter)
{
	struct result reordered = *result;
	struct numbering edges;

	numbering_init(&edges);
	rank_edges(&edges, result);
	reordered.edges = (const struct order_edge **)edges.items->pdata;

	put_description(data->json, result, filter);
	put_totals(data->json, result);
	put_lists(data, &reordered);
	numbering_clear(&edges);
}
