/* -f json: the whole result. docs/json.md is its reference; fields are only ever added. */
#include "report/json.h"

#include <glib.h>

#include "report/names.h"
#include "report/text.h"

#define SCHEMA 1

static void put_lock_name(yajl_gen json, const char *key, const struct lock_class *lock)
{
	json_string(json, key, lock ? lock->name : NULL);
}

static void put_thread(yajl_gen json, const struct thread_ref *thread)
{
	json_uint(json, "pid", thread->pid);
	json_uint(json, "tid", thread->tid);
	json_string(json, "thread", thread->name);
}

static void put_distribution(yajl_gen json, const char *key, const struct distribution *durations)
{
	json_object_open(json, key);
	json_uint(json, "count", durations->count);
	json_uint(json, "p50_ns", durations->p50_ns);
	json_uint(json, "p90_ns", durations->p90_ns);
	json_uint(json, "p99_ns", durations->p99_ns);
	json_uint(json, "max_ns", durations->max_ns);
	json_array_open(json, "histogram");
	for (int i = 0; i < DISTRIBUTION_BUCKETS; i++) {
		if (!durations->buckets[i])
			continue;
		json_object_open(json, NULL);
		json_uint(json, "from_ns", i ? UINT64_C(1) << i : 0);
		json_uint(json, "count", durations->buckets[i]);
		json_object_close(json);
	}
	json_array_close(json);
	json_object_close(json);
}

static void put_coverage_fields(yajl_gen json, const struct coverage *coverage)
{
	json_uint(json, "events", coverage->events);
	json_uint(json, "lost_events", coverage->lost_events);
	json_double(json, "probed_fraction", coverage->probed_fraction);
	json_bool(json, "complete", coverage->complete);
	json_uint(json, "duration_ns", coverage->duration_ns);
	json_uint(json, "disturbed_ns", coverage->disturbed_ns);
	json_uint(json, "threads", coverage->threads);
	json_uint(json, "lock_calls", coverage->lock_calls);
	json_uint(json, "failed_stacks", coverage->failed_stacks);
	json_uint(json, "acquire_stacks", coverage->acquire_stacks);
	json_uint(json, "rooted_stacks", coverage->rooted_stacks);
	json_uint(json, "sampled_waits", coverage->sampled_waits);
	json_bool(json, "waits_inflated", coverage->waits_inflated);
}

void json_coverage(yajl_gen json, const char *key, const struct result *result)
{
	json_object_open(json, key);
	put_coverage_fields(json, &result->coverage);
	json_array_open(json, "processes");
	for (size_t i = 0; i < result->process_count; i++) {
		json_object_open(json, NULL);
		json_uint(json, "pid", result->processes[i].pid);
		json_string(json, "name", result->processes[i].name);
		put_coverage_fields(json, &result->processes[i]);
		json_object_close(json);
	}
	json_array_close(json);
	json_object_close(json);
}

static void put_trace(yajl_gen json, const struct trace_info *trace)
{
	static const char *const sources[] = {
		[TRACE_ATTACHED] = "attached",
		[TRACE_LAUNCHED] = "launched",
		[TRACE_MONO] = "mono",
	};

	json_object_open(json, NULL);
	json_string(json, "source", sources[trace->source]);
	json_uint(json, "start_epoch_ns", trace->start_epoch_ns);
	json_double(json, "overhead_percent", trace->overhead_percent);
	json_string(json, "host", trace->host);
	json_string(json, "kernel", trace->kernel);
	json_object_close(json);
}

static void put_holder(yajl_gen json, const struct holder *holder)
{
	const struct holder_activity *activity = &holder->activity;

	json_object_open(json, NULL);
	json_string(json, "holder_site", holder_site_name(holder->holder_site));
	put_thread(json, &holder->thread);
	json_uint(json, "wait_ns", holder->wait_ns);
	json_uint(json, "running_ns", activity->running_ns);
	json_uint(json, "preempted_ns", activity->preempted_ns);
	json_uint(json, "asleep_ns", activity->asleep_ns);
	json_uint(json, "blocked_ns", activity->blocked_ns);
	json_string(json, "sleep_call", activity->sleep_call);
	json_uint(json, "sleep_call_ns", activity->sleep_call_ns);
	put_lock_name(json, "blocked_on", activity->blocked_on);
	json_uint(json, "blocked_on_ns", activity->blocked_on_ns);
	json_stack(json, "stack", holder->site.stack);
	json_stack(json, "sleep_stack", activity->sleep_site.stack);
	json_object_close(json);
}

static void put_lock(yajl_gen json, const struct lock_class *lock)
{
	json_object_open(json, NULL);
	json_string(json, "name", lock->name);
	json_string(json, "kind", lock_kind_name(lock->kind));
	json_uint(json, "pid", lock->pid);
	json_string(json, "program", lock->program);
	json_uint(json, "instances", lock->instances);
	json_uint(json, "acquisitions", lock->acquisitions);
	json_uint(json, "contentions", lock->waits.count);
	json_uint(json, "wait_ns", lock->waits.total_ns);
	json_uint(json, "probed_wait_ns", lock->probed_wait_ns);
	json_uint(json, "hold_ns", lock->holds.total_ns);
	json_string(json, "named_by",
		    !lock_is_named_by_origin(lock) ? "variable"
		    : lock->origin_is_init	   ? "init"
						   : "acquire");
	json_stack(json, "origin", lock->origin.stack);
	put_distribution(json, "waits", &lock->waits);
	put_distribution(json, "holds", &lock->holds);
	json_array_open(json, "holders");
	for (size_t i = 0; i < lock->holder_count; i++)
		put_holder(json, &lock->holders[i]);
	json_array_close(json);
	json_object_close(json);
}

static void put_contention(yajl_gen json, const struct contention *row)
{
	json_object_open(json, NULL);
	put_lock_name(json, "lock", row->lock);
	json_uint(json, "pid", row->lock->pid);
	json_string(json, "program", row->lock->program);
	json_uint(json, "count", row->count);
	json_uint(json, "wait_ns", row->wait_ns);
	json_stack(json, "waiter", row->waiter.stack);
	json_stack(json, "holder", row->holder.stack);
	json_string(json, "holder_site", holder_site_name(row->holder_site));
	json_bool(json, "waiter_truncated",
		  row->waiter.stack && row->waiter.stack->end == STACK_TRUNCATED);
	json_bool(json, "holder_truncated",
		  row->holder.stack && row->holder.stack->end == STACK_TRUNCATED);
	json_object_close(json);
}

static void put_step(yajl_gen json, const char *key, const struct step *step)
{
	json_object_open(json, key);
	put_thread(json, &step->thread);
	put_lock_name(json, "holds", step->holds);
	json_bool(json, "held_shared", step->held_shared);
	json_stack(json, "held_at", step->held_at.stack);
	put_lock_name(json, "wants", step->wants);
	json_bool(json, "wanted_shared", step->wanted_shared);
	json_stack(json, "wanted_at", step->wanted_at.stack);
	json_object_close(json);
}

static void put_steps(yajl_gen json, const char *key, const struct step *steps, size_t count)
{
	json_array_open(json, key);
	for (size_t i = 0; i < count; i++)
		put_step(json, NULL, &steps[i]);
	json_array_close(json);
}

void json_finding_fields(yajl_gen json, const struct finding *finding)
{
	json_string(json, "kind", finding_kind_name(finding->kind));
	json_string(json, "severity", severity_name(finding->severity));
	json_string(json, "reason", finding->reason);
	json_string(json, "detail", finding->detail);
	json_uint(json, "count", finding->count);
	json_array_open(json, "locks");
	for (size_t i = 0; i < finding->lock_count; i++)
		put_lock_name(json, NULL, finding->locks[i]);
	json_array_close(json);
	put_steps(json, "steps", finding->steps, finding->step_count);
	put_steps(json, "stuck", finding->stuck, finding->stuck_count);
}

static void put_finding(yajl_gen json, const struct finding *finding)
{
	json_object_open(json, NULL);
	json_finding_fields(json, finding);
	json_object_close(json);
}

void json_edge_fields(yajl_gen json, const struct order_edge *edge)
{
	put_lock_name(json, "from", edge->from);
	put_lock_name(json, "to", edge->to);
	json_uint(json, "count", edge->count);
	json_bool(json, "blocking", edge->blocking);
	json_bool(json, "in_finding", edge->in_finding);
	put_step(json, "example", &edge->example);
}

static void put_edge(yajl_gen json, const struct order_edge *edge)
{
	json_object_open(json, NULL);
	json_edge_fields(json, edge);
	json_object_close(json);
}

static void put_open_wait(yajl_gen json, const struct open_wait *wait)
{
	json_object_open(json, NULL);
	put_thread(json, &wait->thread);
	put_lock_name(json, "lock", wait->lock);
	json_uint(json, "wait_ns", wait->wait_ns);
	json_bool(json, "older_than_trace", wait->older_than_trace);
	json_stack(json, "waiter", wait->site.stack);
	json_uint(json, "owner_tid", wait->owner.tid);
	json_stack(json, "holder", wait->owner_site.stack);
	json_stack(json, "owner_asleep", wait->owner_asleep.stack);
	json_object_close(json);
}

static void put_span(yajl_gen json, const struct span *span)
{
	json_object_open(json, NULL);
	json_string(json, "function", span->function);
	json_uint(json, "pid", span->pid);
	json_uint(json, "calls", span->calls.count);
	json_uint(json, "unwound", span->unwound);
	json_uint(json, "in_flight", span->in_flight);
	json_uint(json, "total_ns", span->calls.total_ns);
	json_uint(json, "wait_ns", span->wait_ns);
	put_distribution(json, "durations", &span->calls);
	json_array_open(json, "waits");
	for (size_t i = 0; i < span->wait_count; i++) {
		json_object_open(json, NULL);
		put_lock_name(json, "lock", span->waits[i].lock);
		json_uint(json, "wait_ns", span->waits[i].wait_ns);
		json_object_close(json);
	}
	json_array_close(json);
	json_object_close(json);
}

static void put_notes(yajl_gen json, const struct result *result)
{
	g_auto(GStrv) caveats = text_caveats(result);

	json_array_open(json, "notes");
	for (char **caveat = caveats; *caveat; caveat++)
		json_string(json, NULL, *caveat);
	json_array_close(json);
}

yajl_gen json_report_open(const struct format_options *options)
{
	yajl_gen json =
		json_writer_new(options->out, options->columns ? JSON_INDENTED : JSON_COMPACT);

	json_object_open(json, NULL);
	json_uint(json, "schema", SCHEMA);
	return json;
}

void json_report_close(yajl_gen json, const struct format_options *options)
{
	json_object_close(json);
	yajl_gen_free(json);
	if (!options->columns)
		fputc('\n', options->out);
}

static int json_finish(void *state, const struct result *result, struct error *err G_GNUC_UNUSED)
{
	const struct format_options *options = state;
	yajl_gen json = json_report_open(options);

	JSON_LIST(json, "traces", result->trace_count, put_trace(json, &result->traces[i]));
	json_coverage(json, "coverage", result);
	put_notes(json, result);
	JSON_LIST(json, "locks", result->lock_count, put_lock(json, result->locks[i]));
	JSON_LIST(json, "contention", result->contention_count,
		  put_contention(json, result->contention[i]));
	JSON_LIST(json, "findings", result->finding_count, put_finding(json, result->findings[i]));
	JSON_LIST(json, "open_waits", result->open_wait_count,
		  put_open_wait(json, &result->open_waits[i]));
	JSON_LIST(json, "unclassified", result->unclassified_count,
		  put_lock(json, result->unclassified[i]));
	JSON_LIST(json, "edges", result->edge_count, put_edge(json, result->edges[i]));
	JSON_LIST(json, "spans", result->span_count, put_span(json, &result->spans[i]));
	json_report_close(json, options);
	return 0;
}

const struct format json_format = {
	.name = "json",
	.summary = "the whole result, for scripts",
	.is_report = true,
	.finish = json_finish,
};
