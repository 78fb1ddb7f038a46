/* lockbpf TARGET: trace, then print the report. */
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/live.h"
#include "cli/renderer.h"
#include "report/names.h"
#include "report/text.h"

#define PROGRESS_PERIOD_NS (200 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

struct trace {
	const struct options *options;
	const struct event_counts *counts;
	bool deadlocked;
	bool progress_shown;
};

/* Not where a launched command or a streamed format writes to the same terminal. */
static bool wants_progress(const struct options *options)
{
	const struct format *format = options->format;
	bool streams = format->event || format->interval || format->violation;

	return !options->launch && !(streams && isatty(STDOUT_FILENO)) &&
	       tcgetpgrp(STDERR_FILENO) == getpgrp() && g_strcmp0(g_getenv("TERM"), "dumb");
}

static void show_progress(struct trace *trace, uint64_t elapsed_ns)
{
	g_autoptr(GString) line = g_string_new(NULL);

	g_string_printf(line, "tracing: %.1f s", (double)elapsed_ns / NS_PER_S);
	if (trace->options->duration_ns)
		g_string_append_printf(line, " of %s",
				       human_duration(trace->options->duration_ns).text);
	g_string_append_printf(line, ", %s waits, %s lock calls. Ctrl-C reports now.",
			       human_count(trace->counts->waits).text,
			       human_count(trace->counts->lock_calls).text);
	fprintf(stderr, ERASE_LINE "%.*s", console_format(trace->options, stderr).columns - 1,
		line->str);
	trace->progress_shown = true;
}

static void erase_progress(struct trace *trace)
{
	if (trace->progress_shown)
		fputs(ERASE_LINE, stderr);
	trace->progress_shown = false;
}

static void announce_deadlock(void *context, const struct finding *deadlock)
{
	struct trace *trace = context;
	g_autofree char *title = text_finding_title(deadlock);

	erase_progress(trace);
	console_say("%s%s", title, trace->options->launch ? "; ending the command" : "");
	trace->deadlocked = true;
}

/* Where there is no progress line. */
static void announce_start(const struct options *options)
{
	if (options->launch && (options->verbose || isatty(STDERR_FILENO)))
		console_say("tracing %s; Ctrl-C reports now", options->launch[0]);
	else if (options->verbose && !wants_progress(options))
		console_say("tracing");
}

static enum live_end follow(struct trace *trace, struct live *live)
{
	uint64_t progress_due_ns = 0;
	enum live_end end;

	announce_start(trace->options);
	while ((end = live_poll(live)) == LIVE_RUNNING) {
		uint64_t elapsed_ns = live_elapsed_ns(live);

		if (trace->deadlocked && trace->options->launch)
			break;
		if (elapsed_ns >= progress_due_ns && wants_progress(trace->options)) {
			progress_due_ns = elapsed_ns + PROGRESS_PERIOD_NS;
			show_progress(trace, elapsed_ns);
		}
	}
	erase_progress(trace);
	return end;
}

static int trace_and_report(const struct options *options, struct live *live,
			    struct renderer *renderer)
{
	struct trace trace = { .options = options, .counts = renderer_counts(renderer) };
	int failure, status, command_status = EXIT_DONE;
	enum live_end end;
	struct error err;
	bool runs_on;

	renderer_watch_deadlocks(renderer, announce_deadlock, &trace);
	end = follow(&trace, live);
	failure = live_stop(live, &err);
	if (trace.deadlocked && options->launch)
		end = LIVE_DEADLOCK;
	/* The report comes after a command's last words, unless those may be long in coming. */
	runs_on = end == LIVE_MAX_SIZE || end == LIVE_FAILED;
	if (!runs_on)
		command_status = live_settle_command(live, end);
	status = renderer_finish(renderer);
	if (failure)
		status = console_fail(EXIT_FAILED, &err);
	if (runs_on)
		command_status = live_settle_command(live, end);
	return status ? status : command_status;
}

int trace_run(const struct options *options)
{
	struct error err;

	if (renderer_check_output(options, &err))
		return console_fail(EXIT_USAGE, &err);
	return live_run(options, trace_and_report);
}
