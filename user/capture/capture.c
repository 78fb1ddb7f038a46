/* The loop of a live trace. session.h describes the stages that it drives. */
#include "capture/capture.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/priority.h"
#include "capture/addresses.h"
#include "capture/clues.h"
#include "capture/deliver.h"
#include "capture/intake.h"
#include "capture/launch.h"
#include "capture/stacks.h"
#include "capture/targets.h"
#include "capture/wanted.h"
#include "probe/sampler.h"
#include "unwind/unwinder.h"

#define MIB (UINT64_C(1) << 20)

#define POLL_NS (40 * NS_PER_MS)
#define SNAPSHOT_NS (500 * NS_PER_MS)
/* The second comes early, so that a process that is hung already is reported at once. */
#define SECOND_SNAPSHOT_NS (150 * NS_PER_MS)
/*
 * How long records wait for earlier ones from other rings, and for sampled waits, which are sent
 * at their end. One that comes later still is delivered then, with its time moved up.
 */
#define LAG_NS (200 * NS_PER_MS)
/* At half of this the lag is cut short; at all of it, the rings are left to fill. */
#define MAX_QUEUE_BYTES (32 * MIB)
/* Between two slices of delivery the rings are read: a stack that missed the cache cannot wait. */
#define SLICE_NS (2 * NS_PER_MS)

struct capture {
	struct session session;
	struct launch *launch;
	GArray *descendants; /* pidfds, once the trace has stopped */
	struct rlimit files; /* the limit that we were started with */
	struct sampler sampler;
	struct trace_info info;
	bool begun;
	bool behind; /* records are due, so there is no time to sleep */
	bool list_gone;
	uint64_t flushed_ns; /* running threads have sent their calls up to here */
	uint64_t next_snapshot_ns;
};

static uint64_t (*const deliverers[QUEUED_TYPE_COUNT])(struct session *, const struct queued *) = {
	[WIRE_CALLS] = deliver_calls,
	[WIRE_WAIT_BEGIN] = deliver_wait_begin,
	[WIRE_WAIT] = deliver_wait,
	[WIRE_OFF_CPU] = deliver_off_cpu,
	[WIRE_FORK] = deliver_fork,
	[WIRE_EXEC] = deliver_exec,
	[WIRE_EXIT] = deliver_exit,
	[WIRE_TASK] = deliver_task,
	[QUEUED_WINDOW] = deliver_window,
	[QUEUED_RENAME] = deliver_rename,
	[QUEUED_DROP] = deliver_drop,
	[QUEUED_LOSS] = deliver_loss,
	[QUEUED_SNAPSHOT_END] = deliver_snapshot_end,
};

static void on_refusal(void *session, const char *sentence)
{
	session_note(session, 0, "%s", sentence);
}

static bool probes_every_call(const struct capture_options *options)
{
	return options->overhead_percent >= 100;
}

/* Room for a few tenths of a second of the most that each CPU can send. */
static uint64_t default_ring_bytes(const struct capture_options *options)
{
	uint64_t all_cpus = probes_every_call(options) ? 64 * MIB : 16 * MIB;

	return CLAMP(all_cpus / sysconf(_SC_NPROCESSORS_ONLN) / 2, MIB / 4, all_cpus / 8);
}

static int check_target(const struct capture_options *options, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < options->pid_count; i++)
		ret = process_check(options->pids[i], err);
	return ret;
}

static int session_open(struct session *session, struct error *err)
{
	const struct capture_options *options = &session->options;
	const struct tracer_options tracer = {
		.perf_uprobes = options->perf_uprobes,
		.no_probes = options->overhead_percent <= 0,
	};
	const struct planner_options planner = { options->config, session, on_refusal };
	const struct symbolizer_options symbolizer = { options->debug_dirs };

	session->files = file_cache_new();
	session->symbolizer = symbolizer_new(session->catalog, &symbolizer);
	session->planner = planner_new(&planner);
	session->wanted = wanted_new(session);
	if (options->config && options->config->function_count)
		session->lock_code = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	session->warnings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	session->queue = queue_new();
	session->processes = g_hash_table_new(NULL, NULL);
	session->threads = g_hash_table_new_full(NULL, NULL, NULL, session_free_thread);
	session->task_names = g_hash_table_new(g_str_hash, g_str_equal);
	session->dropped = g_array_new(false, false, sizeof(uint32_t));
	session->unready = g_ptr_array_new_with_free_func((GDestroyNotify)objfile_unref);
	session->addresses = addresses_new();
	session->clues = clues_new(session->catalog, session->symbolizer);
	session->notes = g_ptr_array_new_with_free_func(g_free);
	return check_target(options, err) ?: tracer_new(&tracer, &session->tracer, err);
}

static void session_close(struct session *session)
{
	g_autoptr(GList) processes = g_hash_table_get_values(session->processes);

	g_clear_pointer(&session->governor, governor_free);
	for (GList *link = processes; link; link = link->next)
		targets_remove(session, link->data);
	intake_close(session);
	tracer_free(session->tracer);
	planner_free(session->planner);
	wanted_free(session->wanted);
	g_clear_pointer(&session->lock_code, g_hash_table_unref);
	g_hash_table_unref(session->warnings);
	symbolizer_free(session->symbolizer);
	g_ptr_array_unref(session->unready);
	file_cache_free(session->files);
	queue_free(session->queue);
	g_hash_table_unref(session->processes);
	g_hash_table_unref(session->threads);
	g_hash_table_unref(session->task_names);
	g_array_unref(session->dropped);
	g_ptr_array_unref(session->notes);
	g_free(session->addresses);
	clues_free(session->clues);
}

int capture_new(const struct capture_options *options, struct catalog *catalog,
		struct capture **out, struct error *err)
{
	struct capture *capture = g_new0(struct capture, 1);
	int ret;

	/* Every mapped file and, without uprobe_multi, every probe takes a descriptor. */
	getrlimit(RLIMIT_NOFILE, &capture->files);
	setrlimit(RLIMIT_NOFILE,
		  &(struct rlimit){ capture->files.rlim_max, capture->files.rlim_max });

	capture->session.options = *options;
	capture->session.catalog = catalog;
	ret = session_open(&capture->session, err);
	if (ret)
		g_clear_pointer(&capture, capture_free);
	*out = capture;
	return ret;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	if (capture->launch)
		launch_release(capture->launch);
	session_close(&capture->session);
	launch_free(capture->launch);
	g_clear_pointer(&capture->descendants, g_array_unref);
	g_free(capture);
}

static void describe(struct capture *capture)
{
	struct session *session = &capture->session;
	struct utsname host;

	uname(&host);
	session->start_ns = session->now_ns = clock_now_ns();
	capture->info = (struct trace_info){
		.source = session->options.command ? TRACE_LAUNCHED : TRACE_ATTACHED,
		.start_epoch_ns = clock_read_ns(CLOCK_REALTIME),
		.overhead_percent = session->options.overhead_percent,
		.host = catalog_string(session->catalog, host.nodename),
		.kernel = catalog_string(session->catalog, host.release),
	};
}

static bool follows_list(const struct capture_options *options)
{
	return options->cgroup || options->all;
}

static int attach(struct capture *capture, struct error *err)
{
	struct session *session = &capture->session;
	const struct capture_options *options = &session->options;
	int ret = follows_list(options) ? targets_rescan(session, err) : 0;

	for (size_t i = 0; !ret && i < options->pid_count; i++) {
		const struct traced_process *added;

		if (session_process(session, options->pids[i]))
			continue;
		added = targets_add(session, options->pids[i]);
		ret = process_refresh(added->process, err);
		if (!ret)
			unwind_prepare(added->process);
	}
	if (ret)
		return ret;
	describe(capture);
	/* A thread that is born during the first, to one not yet adopted, is caught by the second.
	 */
	ret = intake_snapshot(session, err);
	intake_read(session, true);
	return ret ?: tracer_snapshot(session->tracer, NULL, NULL, err);
}

static void read_rings(void *data)
{
	struct capture *capture = data;
	struct session *session = &capture->session;

	sampler_update(&capture->sampler, session->tracer, probes_every_call(&session->options));
	intake_read(session, queue_bytes(session->queue) < MAX_QUEUE_BYTES);
}

int capture_start(struct capture *capture, const struct event_sink *sink, struct error *err)
{
	struct session *session = &capture->session;
	const struct capture_options *options = &session->options;
	int ret = intake_open(session, options->ring_bytes ?: default_ring_bytes(options), err);

	sampler_update(&capture->sampler, session->tracer, probes_every_call(options));
	ret = ret ?: tracer_activate(session->tracer, err);
	if (ret)
		return ret;
	session->sink = *sink;
	if (options->overhead_percent > 0)
		session->governor = governor_new(session->tracer, options->overhead_percent);
	else if (session->wanted)
		session_warn(
			session,
			"%s: spans, assertions and the holds of custom locks take probes, and there are none at --overhead 0",
			options->config->path);
	if (options->command) {
		session->stops_children = !options->no_ptrace;
		ret = launch_start(options, &capture->files, &capture->launch, err);
		describe(capture);
	} else {
		ret = attach(capture, err);
	}
	if (ret)
		return ret;
	/* Until a missed stack is answered, every call there pays for a copy of it. */
	priority_raise();
	targets_probe_wanting(session);
	if (session->governor)
		governor_settle(session->governor, read_rings, capture);
	capture->flushed_ns = session->start_ns;
	capture->next_snapshot_ns = session->start_ns + SECOND_SNAPSHOT_NS;
	return 0;
}

/* Its exec came before we were watching, so the record of it is made up here. */
static int adopt_command(struct session *session, uint32_t pid, struct error *err)
{
	struct traced_process *process = targets_add(session, pid);
	struct wire_life exec = { .header = { WIRE_EXEC, .pid = pid, .tid = pid },
				  .inner_tid = pid };

	process->probes_wait = true;
	g_strlcpy(exec.comm, process->name, sizeof(exec.comm));
	queue_push(session->queue, process->added_ns, WIRE_EXEC, &exec, sizeof(exec));
	return process_refresh(process->process, err) ?: intake_snapshot(session, err);
}

static int serve_launch(struct capture *capture, struct error *err)
{
	struct session *session = &capture->session;
	struct traced_process *process;
	enum launch_stop stop;
	uint32_t pid;
	int ret = 0;

	if (!capture->launch || !launch_next_stop(capture->launch, &pid, &stop))
		return 0;
	intake_catch_up(session);
	process = session_process(session, pid);
	if (stop == LAUNCH_EXEC)
		ret = adopt_command(session, pid, err);
	else if (process && stop == LAUNCH_LOADED)
		process->probes_wait = false;
	targets_probe_stopped(session, process, launch_resume, capture->launch);
	return ret;
}

/* Delivers the records up to @until_ns. Returns false if @deadline_ns came first. */
static bool deliver(struct session *session, uint64_t until_ns, uint64_t deadline_ns)
{
	const struct queued *item;
	uint64_t time_ns;

	for (unsigned int count = 1; (item = queue_peek(session->queue, until_ns, &time_ns));
	     count++) {
		session->now_ns = MAX(session->now_ns, time_ns);
		queue_advance(session->queue, deliverers[item->type](session, item));
		if (count % 64 == 0 && clock_now_ns() > deadline_ns)
			return false;
	}
	return true;
}

static int begin(struct capture *capture, struct error *err)
{
	const struct event_sink *sink = &capture->session.sink;

	if (capture->begun)
		return 0;
	capture->begun = true;
	return sink->begin(sink->context, &capture->info, err);
}

static int sink_status(struct session *session, struct error *err)
{
	session_flush(session);
	if (session->status && err)
		*err = session->error;
	return session->status;
}

static int do_periodic(struct capture *capture, struct error *err)
{
	struct session *session = &capture->session;
	uint64_t now = clock_now_ns();

	if (now >= capture->flushed_ns + POLL_NS) {
		capture->flushed_ns = now;
		tracer_flush(session->tracer);
	}
	read_rings(capture);
	if (now < capture->next_snapshot_ns && !session->wants_thread_stacks)
		return 0;
	capture->next_snapshot_ns = now + SNAPSHOT_NS;
	/* A cgroup that has been removed has no more to add; its last processes exit as usual. */
	if (follows_list(&session->options))
		capture->list_gone = targets_rescan(session, NULL) == -ENOENT;
	return intake_snapshot(session, err);
}

static bool targets_gone(struct capture *capture)
{
	int status;

	if (capture->launch)
		return launch_ended(capture->launch, &status);
	return !capture->session.running &&
	       (capture->list_gone || !follows_list(&capture->session.options));
}

int capture_poll(struct capture *capture, struct error *err)
{
	struct session *session = &capture->session;
	size_t queued = queue_bytes(session->queue);
	uint64_t until_ns;
	int ret = begin(capture, err);

	if (ret)
		return ret;
	if (!capture->behind)
		rings_wait(session->rings, capture->launch ? launch_fd(capture->launch) : -1,
			   POLL_NS / NS_PER_MS);
	ret = serve_launch(capture, err) ?: do_periodic(capture, err);
	if (ret)
		return ret;
	targets_probe_wanting(session);

	until_ns = capture->flushed_ns - (queued < MAX_QUEUE_BYTES / 2 ? LAG_NS : 0);
	capture->behind = (stacks_ready(session) || queued >= MAX_QUEUE_BYTES) &&
			  !deliver(session, until_ns, clock_now_ns() + SLICE_NS);
	return sink_status(session, err) ?: targets_gone(capture);
}

static void close_pidfd(void *pidfd)
{
	close(*(int *)pidfd);
}

/* Held by pidfd, so that a signal sent after the trace cannot reach a stranger. */
static GArray *open_descendants(const struct session *session)
{
	GArray *pidfds = g_array_new(false, false, sizeof(int));
	const struct traced_process *process;
	GHashTableIter all;

	g_array_set_clear_func(pidfds, close_pidfd);
	g_hash_table_iter_init(&all, session->processes);
	while (g_hash_table_iter_next(&all, NULL, (void **)&process)) {
		int pidfd = process->exited ? -1 : syscall(SYS_pidfd_open, process->pid, 0);

		if (pidfd >= 0)
			g_array_append_val(pidfds, pidfd);
	}
	return pidfds;
}

static void note_blind_spots(struct capture *capture)
{
	struct session *session = &capture->session;
	int status;

	if (session->wanted)
		wanted_report_missing(session->wanted, false);
	if (session->governor && !session->found_functions && session->process_serial)
		session_note(
			session, 0,
			"no lock functions were found to probe: the program is static and stripped, or does not use pthread locks");
	if (tracer_total(session->tracer, untracked_threads))
		session_note(session, 0, "some threads were not traced: there is room for %d",
			     MAX_THREADS);
	if (capture->launch && launch_ended(capture->launch, &status) && session->running)
		session_note(
			session, 0,
			"the trace ended with the command, which left %zu of its processes running",
			session->running);
}

int capture_stop(struct capture *capture, struct error *err)
{
	struct session *session = &capture->session;
	int ret = begin(capture, err);
	uint64_t end_ns;

	intake_catch_up(session);
	ret = ret ?: intake_snapshot(session, err);
	end_ns = clock_now_ns();
	if (session->governor)
		governor_stop(session->governor);
	if (capture->launch)
		launch_release(capture->launch);
	tracer_flush(session->tracer);
	tracer_deactivate(session->tracer);
	intake_catch_up(session);
	if (capture->launch)
		capture->descendants = open_descendants(session);
	if (ret)
		return ret;

	deliver(session, end_ns, UINT64_MAX);
	session->now_ns = MAX(session->now_ns, end_ns);
	note_blind_spots(capture);
	session_flush(session);
	session_emit(session, EVENT_END, 0, 0);
	return sink_status(session, err);
}

void capture_signal_command(struct capture *capture, int signal)
{
	g_autoptr(GArray) pidfds = NULL;

	if (!capture->launch)
		return;
	pidfds = capture->descendants ? g_array_ref(capture->descendants)
				      : open_descendants(&capture->session);
	for (guint i = 0; i < pidfds->len; i++)
		syscall(SYS_pidfd_send_signal, g_array_index(pidfds, int, i), signal, NULL, 0);
}

bool capture_command_status(const struct capture *capture, int *status)
{
	return capture->launch && launch_ended(capture->launch, status);
}
