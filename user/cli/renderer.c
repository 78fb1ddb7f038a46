#include "cli/renderer.h"

#include <errno.h>
#include <unistd.h>

#include "cli/console.h"
#include "report/spool.h"
#include "report/text.h"

struct renderer {
	const struct options *options;
	const struct format *format;
	struct format_options format_options;
	struct event_counts counts;
	bool started;
	void *state;	     /* the format's, once started */
	struct spool *spool; /* holds intervals back until --top is known; else NULL */
	struct analysis *analysis;
	struct event_sink analysis_sink;
	void (*on_deadlock)(void *context, const struct finding *deadlock);
	void *context;
};

int renderer_check_output(const struct options *options, struct error *err)
{
	const char *name = options->format->name;

	if (options->format->binary && isatty(STDOUT_FILENO))
		return error_set(
			err, EINVAL,
			"-f %s is binary and standard output is a terminal; add > locks.%s", name,
			name);
	return 0;
}

static void pass_event(void *context, const struct event *event, const struct lock_class *lock)
{
	struct renderer *renderer = context;

	renderer->format->event(renderer->state, event, lock);
}

static void pass_interval(void *context, const struct interval *interval)
{
	struct renderer *renderer = context;

	if (renderer->spool)
		spool_interval(renderer->spool, interval);
	else
		renderer->format->interval(renderer->state, interval);
}

static void pass_violation(void *context, const struct finding *occurrence)
{
	struct renderer *renderer = context;

	renderer->format->violation(renderer->state, occurrence);
}

static void pass_deadlock(void *context, const struct finding *deadlock)
{
	struct renderer *renderer = context;

	if (renderer->on_deadlock)
		renderer->on_deadlock(renderer->context, deadlock);
}

struct renderer *renderer_new(const struct options *options, const struct config *config,
			      struct catalog *catalog)
{
	struct renderer *renderer = g_new(struct renderer, 1);
	struct analysis_options analysis_options = {
		.config = config,
		.filter = options->filter,
		.merge = options->operands->len > 1,
		.context = renderer,
		.on_event = options->format->event ? pass_event : NULL,
		.on_interval = options->format->interval ? pass_interval : NULL,
		.on_violation = options->format->violation ? pass_violation : NULL,
		.on_deadlock = pass_deadlock,
	};

	*renderer = (struct renderer){
		.options = options,
		.format = options->format,
		.format_options = console_format(options, stdout),
		.analysis = analysis_new(catalog, &analysis_options),
		.spool = options->format->interval && options->filter.top ? spool_new() : NULL,
	};
	renderer->format_options.config = config;
	renderer->analysis_sink = analysis_sink(renderer->analysis);
	return renderer;
}

void renderer_watch_deadlocks(struct renderer *renderer,
			      void (*on_deadlock)(void *context, const struct finding *deadlock),
			      void *context)
{
	renderer->on_deadlock = on_deadlock;
	renderer->context = context;
}

void renderer_free(struct renderer *renderer)
{
	if (renderer->started && renderer->format->free)
		renderer->format->free(renderer->state);
	g_clear_pointer(&renderer->spool, spool_free);
	analysis_free(renderer->analysis);
	g_free(renderer);
}

static int renderer_begin(void *context, const struct trace_info *info, struct error *err)
{
	struct renderer *renderer = context;
	const struct format *format = renderer->format;
	int result;

	if (!renderer->started)
		renderer->state = format->start ? format->start(&renderer->format_options)
						: &renderer->format_options;
	renderer->started = true;
	/* The analysis goes first: it still has intervals of the previous trace to close. */
	result = renderer->analysis_sink.begin(renderer->analysis_sink.context, info, err);
	if (!result && renderer->spool)
		spool_trace(renderer->spool, info);
	else if (!result && format->trace)
		format->trace(renderer->state, info);
	return result;
}

static int renderer_events(void *context, const struct event *events, size_t count,
			   struct error *err)
{
	struct renderer *renderer = context;

	for (size_t i = 0; i < count; i++) {
		renderer->counts.lock_calls +=
			events[i].type == EVENT_ACQUIRE || events[i].type == EVENT_RELEASE;
		renderer->counts.waits += events[i].type == EVENT_WAIT;
	}
	return renderer->analysis_sink.events(renderer->analysis_sink.context, events, count, err);
}

struct event_sink renderer_sink(struct renderer *renderer)
{
	return (struct event_sink){ renderer_begin, renderer_events, renderer };
}

const struct event_counts *renderer_counts(const struct renderer *renderer)
{
	return &renderer->counts;
}

const struct result *renderer_result(struct renderer *renderer)
{
	return renderer->started ? analysis_result(renderer->analysis) : NULL;
}

/* An export has no place to say that it is partial, or why the exit status is not 0. */
static void explain_export(const struct format *format, const struct result *result, bool fails)
{
	if (!result->coverage.complete)
		console_say(
			"the recording is cut short or damaged, so this is only a part of the trace");
	if (result->coverage.lost_events)
		console_say(
			"events were lost, so counts and times are too low; -f text says how many");
	if (fails && !format->violation) {
		g_autofree char *title = text_finding_title(result->findings[0]);

		console_say("%s; exiting with %d (see --fail-on)", title, EXIT_FINDING);
	}
}

int renderer_finish(struct renderer *renderer)
{
	const struct result *result;
	struct error err;
	bool fails;

	if (!renderer->started)
		return EXIT_FAILED;
	analysis_finish(renderer->analysis);
	result = analysis_result(renderer->analysis);
	if (renderer->spool &&
	    spool_replay(renderer->spool, result, renderer->format, renderer->state, &err))
		return console_fail(EXIT_FAILED, &err);
	if (renderer->format->finish && renderer->format->finish(renderer->state, result, &err))
		return console_fail(EXIT_FAILED, &err);
	fflush(stdout);
	fails = result->finding_count && options_fail_on(renderer->options, result->findings[0]);
	if (!renderer->format->is_report && !ferror(stdout))
		explain_export(renderer->format, result, fails);
	return fails ? EXIT_FINDING : EXIT_DONE;
}
