#include "cli/live.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/capture.h"
#include "cli/console.h"
#include "cli/invoker.h"
#include "cli/recorder.h"

/* How long a launched command has to end by itself once asked to. */
#define GRACE_S 10
#define COMMAND_POLL_US 5000

struct live {
	const struct options *options;
	struct capture_options capture_options;
	struct event_sink sink;
	struct capture *capture;
	struct recorder *recorder; /* NULL without -o */
	uint64_t start_ns;
	int failure;
	struct error error;
};

/* The stop flag. The terminal's own signals have reached a launched command already. */
static volatile sig_atomic_t stop_signal, stop_from_terminal;

static void note_stop(int signal, siginfo_t *info, void *context G_GNUC_UNUSED)
{
	if (signal == SIGPIPE || signal == SIGXFSZ)
		return;
	stop_from_terminal = signal == SIGINT && info->si_code == SI_KERNEL;
	stop_signal = signal;
}

/*
 * SIGPIPE and SIGXFSZ become failed writes through a handler: a launched command would inherit
 * SIG_IGN. What we inherited as ignored stays so, for nohup, except the SIGINT of a script's job.
 */
static void catch_signals(const struct options *options)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ };
	struct sigaction action = { .sa_sigaction = note_stop,
				    .sa_flags = SA_SIGINFO | SA_RESTART };
	struct sigaction old;

	for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
		sigaction(signals[i], NULL, &old);
		if (old.sa_handler != SIG_IGN || signals[i] == SIGINT)
			sigaction(signals[i], &action, NULL);
	}
	/* Suspended in a window, we would leave the probes on with nobody to keep the budget. */
	if (!options->launch && options->overhead_percent > 0) {
		signal(SIGTSTP, SIG_IGN);
		signal(SIGTTIN, SIG_IGN);
		signal(SIGTTOU, SIG_IGN);
	}
}

static void warn(const char *sentence)
{
	console_say("%s", sentence);
}

static struct capture_options capture_options_from(const struct options *options)
{
	struct capture_options capture = {
		.pids = options->pids->len ? (const uint32_t *)options->pids->data : NULL,
		.pid_count = options->pids->len,
		.command = options->launch,
		.cgroup = options->cgroup,
		.all = options->all,
		.overhead_percent = options->overhead_percent,
		.config = options->config,
		.debug_dirs = (const char *const *)options->debug_dirs->pdata,
		.ring_bytes = options->ring_bytes,
		.perf_uprobes = options->perf_uprobes,
		/* A report for a program to read must have standard output to itself. */
		.divert_stdout = strcmp(options->format->name, "text") != 0,
		.no_ptrace = options->no_ptrace,
		.warn = options->command->id == COMMAND_TOP ? NULL : warn,
	};

	capture.drop_privileges = invoker_ids(&capture.uid, &capture.gid);
	return capture;
}

static int start(struct live *live, struct catalog *catalog, struct error *err)
{
	const struct options *options = live->options;
	int result = capture_new(&live->capture_options, catalog, &live->capture, err);

	if (result)
		return result;
	catch_signals(options);
	if (options->output) {
		result = recorder_new(options->output, options->max_bytes, &live->sink,
				      &live->recorder, err);
		if (result)
			return result;
		live->sink = recorder_sink(live->recorder);
	}
	result = capture_start(live->capture, &live->sink, err);
	live->start_ns = clock_now_ns();
	return result;
}

int live_run(const struct options *options,
	     int (*body)(const struct options *options, struct live *live,
			 struct renderer *renderer))
{
	struct catalog *catalog = catalog_new();
	struct renderer *renderer = renderer_new(options, options->config, catalog);
	struct live live = {
		.options = options,
		.capture_options = capture_options_from(options),
		.sink = renderer_sink(renderer),
	};
	struct error err;
	int status = start(&live, catalog, &err) ? console_fail(EXIT_FAILED, &err)
						 : body(options, &live, renderer);

	g_clear_pointer(&live.capture, capture_free);
	if (live.recorder)
		recorder_close(live.recorder, NULL);
	renderer_free(renderer);
	catalog_free(catalog);
	return status;
}

uint64_t live_elapsed_ns(const struct live *live)
{
	return clock_now_ns() - live->start_ns;
}

static enum live_end requested_end(const struct live *live)
{
	uint64_t duration_ns = live->options->duration_ns;

	if (stop_signal)
		return LIVE_SIGNAL;
	return duration_ns && live_elapsed_ns(live) >= duration_ns ? LIVE_DURATION : LIVE_RUNNING;
}

enum live_end live_poll(struct live *live)
{
	int result = capture_poll(live->capture, &live->error);
	enum recorder_state file =
		live->recorder ? recorder_tick(live->recorder) : RECORDER_WRITING;

	live->failure = MIN(result, 0);
	if (result < 0 || file == RECORDER_FAILED || ferror(stdout))
		return LIVE_FAILED;
	if (file == RECORDER_FULL)
		return LIVE_MAX_SIZE;
	return result && !stop_signal ? LIVE_TARGET_EXITED : requested_end(live);
}

int live_stop(struct live *live, struct error *err)
{
	int result = capture_stop(live->capture, err);

	if (live->recorder) {
		int saved;

		if (recorder_tick(live->recorder) == RECORDER_FULL)
			console_say("the trace ended early: %s reached --max-size",
				    live->options->output);
		saved = recorder_close(g_steal_pointer(&live->recorder), result ? NULL : err);
		result = result ? result : saved;
	}
	return live->failure ? error_set(err, -live->failure, "%s", live->error.message) : result;
}

/* Gives up after the grace time, or at another signal. */
static bool await_command(struct live *live)
{
	uint64_t deadline_ns = clock_now_ns() + GRACE_S * NS_PER_S;
	int status;

	stop_signal = 0;
	while (!capture_command_status(live->capture, &status)) {
		if (stop_signal || clock_now_ns() >= deadline_ns)
			return false;
		g_usleep(COMMAND_POLL_US);
	}
	return true;
}

static void end_command(struct live *live, enum live_end end)
{
	if (end != LIVE_DEADLOCK) {
		if (end != LIVE_SIGNAL || !stop_from_terminal)
			capture_signal_command(live->capture,
					       end == LIVE_SIGNAL ? stop_signal : SIGTERM);
		/* A stopped command would not act on it. */
		capture_signal_command(live->capture, SIGCONT);
		if (await_command(live))
			return;
		console_say("%s did not end when asked to; killing it", live->options->launch[0]);
	}
	capture_signal_command(live->capture, SIGKILL);
	await_command(live);
}

int live_settle_command(struct live *live, enum live_end end)
{
	int status;

	if (!live->options->launch)
		return EXIT_DONE;
	if ((end == LIVE_MAX_SIZE || end == LIVE_FAILED) && isatty(STDERR_FILENO) &&
	    !capture_command_status(live->capture, &status))
		console_say("%s runs on, untraced; waiting for it", live->options->launch[0]);
	/* Our own trouble is no reason to cut the command's work short. */
	while (end != LIVE_DURATION && end != LIVE_SIGNAL && end != LIVE_DEADLOCK) {
		if (capture_command_status(live->capture, &status))
			return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
		g_usleep(COMMAND_POLL_US);
		end = requested_end(live);
	}
	end_command(live, end);
	return EXIT_DONE;
}
