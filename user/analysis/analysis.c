/* Puts the parts together, and marks off one trace from the next. */
#include "analysis/analysis.h"

#include <errno.h>

#include "analysis/classes.h"
#include "analysis/contention.h"
#include "analysis/coverage.h"
#include "analysis/findings.h"
#include "analysis/holds.h"
#include "analysis/registry.h"
#include "analysis/sites.h"
#include "analysis/spans.h"

struct analysis {
	struct analysis_options options;
	struct replay replay;
	GArray *traces; /* struct trace_info */
	bool tracing;
	bool saw_end;
	struct result result;
};

struct analysis *analysis_new(struct catalog *catalog, const struct analysis_options *options)
{
	struct analysis *analysis = g_new0(struct analysis, 1);
	struct replay *replay = &analysis->replay;

	analysis->options = *options;
	analysis->traces = g_array_new(false, false, sizeof(struct trace_info));
	replay->catalog = catalog;
	replay->options = &analysis->options;
	replay->sites = sites_new(options->config);
	replay->classes = classes_new(replay);
	replay->coverage = coverage_new(replay);
	replay->registry = registry_new(replay);
	replay->contention = contention_new(replay);
	replay->spans = spans_new(replay);
	replay->findings = findings_new(replay);
	return analysis;
}

void analysis_free(struct analysis *analysis)
{
	struct replay *replay;

	if (!analysis)
		return;
	replay = &analysis->replay;
	/* Whoever listened may be gone already. */
	analysis->options = (struct analysis_options){ .config = analysis->options.config };
	analysis_finish(analysis);
	findings_free(replay->findings);
	spans_free(replay->spans);
	contention_free(replay->contention);
	registry_free(replay->registry);
	coverage_free(replay->coverage);
	classes_free(replay->classes);
	sites_free(replay->sites);
	holds_free_spares(replay);
	g_array_unref(analysis->traces);
	g_free(analysis);
}

void analysis_finish(struct analysis *analysis)
{
	struct replay *replay = &analysis->replay;

	if (!analysis->tracing)
		return;
	findings_trace_end(replay->findings);
	contention_trace_end(replay->contention);
	coverage_trace_ending(replay->coverage);
	registry_end_trace(replay->registry);
	coverage_trace_end(replay->coverage, analysis->saw_end);
	analysis->tracing = false;
}

static int begin_trace(void *context, const struct trace_info *info,
		       struct error *err G_GNUC_UNUSED)
{
	struct analysis *analysis = context;
	struct replay *replay = &analysis->replay;

	analysis_finish(analysis);
	g_array_append_vals(analysis->traces, info, 1);
	replay->trace_index = analysis->traces->len - 1;
	replay->trace = &g_array_index(analysis->traces, struct trace_info, replay->trace_index);
	replay->now_ns = 0;
	analysis->tracing = true;
	analysis->saw_end = false;
	sites_set_source(replay->sites, info->source);
	return 0;
}

/* What the filter needs to know of an event. */
struct subject {
	const struct class_state *cls;
	bool thread_selected, process_selected;
};

static void find_subject(struct analysis *analysis, const struct event *event,
			 struct subject *subject)
{
	struct registry *registry = analysis->replay.registry;
	struct process *process = registry_find_process(registry, event->pid);
	const struct thread *thread = registry_find_thread(registry, event->tid);
	const struct lock *lock =
		process && event->lock ? registry_find_lock(registry, process, event->lock) : NULL;

	if (lock)
		subject->cls = lock->cls;
	if (thread)
		subject->thread_selected = thread->selected;
	if (process)
		subject->process_selected = process->selected;
}

/* The lock, thread or process of an event may exist only before it, or only after. */
static void replay_and_pass_on(struct analysis *analysis, const struct event *event)
{
	const struct analysis_options *options = &analysis->options;
	struct subject subject = { 0 };

	find_subject(analysis, event, &subject);
	replay_event(&analysis->replay, event);
	find_subject(analysis, event, &subject);
	if (replay_in_range(&analysis->replay) &&
	    (!options->filter.lock || (subject.cls && subject.cls->selected)) &&
	    (!options->filter.thread || subject.thread_selected) &&
	    (!options->filter.process || subject.process_selected))
		options->on_event(options->context, event,
				  subject.cls ? &subject.cls->public : NULL);
}

static int take_events(void *context, const struct event *events, size_t count, struct error *err)
{
	struct analysis *analysis = context;

	if (!analysis->tracing)
		return error_set(err, EINVAL, "cannot analyse events that belong to no trace");
	for (const struct event *event = events; event < events + count; event++) {
		if (event->kind >= LOCK_KIND_COUNT)
			return error_set(err, EINVAL, "cannot analyse a lock of unknown kind %u",
					 event->kind);
		if ((event - events) % REGISTRY_PREFETCH_EVENTS == 0)
			registry_prefetch(analysis->replay.registry, event, events + count - event);
		if (analysis->options.on_event)
			replay_and_pass_on(analysis, event);
		else
			replay_event(&analysis->replay, event);
		analysis->saw_end |= event->type == EVENT_END;
	}
	return 0;
}

struct event_sink analysis_sink(struct analysis *analysis)
{
	return (struct event_sink){ begin_trace, take_events, analysis };
}

const struct result *analysis_result(struct analysis *analysis)
{
	struct replay *replay = &analysis->replay;
	struct result *result = &analysis->result;

	*result = (struct result){
		.traces = (const struct trace_info *)analysis->traces->data,
		.trace_count = analysis->traces->len,
	};
	contention_fill(replay->contention, result);
	spans_fill(replay->spans, result);
	findings_fill(replay->findings, result);
	coverage_fill(replay->coverage, analysis->tracing, result);
	return result;
}
