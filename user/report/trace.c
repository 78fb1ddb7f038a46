/*
 * Chrome's trace JSON, for Perfetto and speedscope, written as the intervals come. A thread's own
 * track has its spans and waits; its holds are on further tracks, with made-up thread ids. An arrow
 * leads from where a holder let go to the end of the wait that it caused.
 */
#include <inttypes.h>
#include <string.h>

#include "report/export.h"
#include "report/json_writer.h"
#include "report/names.h"
#include "report/trace_lane.h"

/* Linux's ids end below this. */
#define FIRST_MADE_UP_ID (1 << 22)
/* For each thread and group. What fits none of them is an asynchronous slice. */
#define MAX_TRACKS 16

enum track_group {
	CALL_TRACKS,
	HOLD_TRACKS,
	GROUP_COUNT
};

struct track {
	uint32_t pid, tid; /* as the viewer sees them */
	struct lane lane;
};

struct thread {
	uint64_t key;
	struct thread_ref ref;
	GArray *tracks[GROUP_COUNT];
};

struct trace {
	FILE *out;
	yajl_gen json;
	uint32_t next_id;
	uint64_t next_link;
	GHashTable *labels; /* frame -> site_label() */
	/* The current recording. In those after the first, every id is made up. */
	unsigned int recording;
	const char *host;
	GHashTable *pids;
	GHashTable *threads;
};

static void put_microseconds(struct trace *trace, const char *key, uint64_t ns)
{
	char digits[32];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64 ".%03u", ns / 1000,
			      (unsigned int)(ns % 1000));

	json_string(trace->json, NULL, key);
	yajl_gen_number(trace->json, digits, length);
}

/* The caller adds any other fields, and closes the object. */
static void open_event(struct trace *trace, const char *phase, const char *name,
		       const struct track *track, uint64_t time_ns)
{
	json_object_open(trace->json, NULL);
	json_string(trace->json, "ph", phase);
	json_string(trace->json, "name", name);
	json_uint(trace->json, "pid", track->pid);
	json_uint(trace->json, "tid", track->tid);
	put_microseconds(trace, "ts", time_ns);
}

static void put_name(struct trace *trace, const char *of, const struct track *track,
		     const char *name)
{
	open_event(trace, "M", of, track, 0);
	json_object_open(trace->json, "args");
	json_string(trace->json, "name", name);
	json_object_close(trace->json);
	json_object_close(trace->json);
}

static uint32_t viewer_pid(struct trace *trace, uint32_t pid, const char *process)
{
	void *key = GUINT_TO_POINTER(pid), *known;
	struct track track = { 0 };

	if (g_hash_table_lookup_extended(trace->pids, key, NULL, &known))
		return GPOINTER_TO_UINT(known);

	g_autofree char *name = name_safe(process);
	g_autofree char *host = name_safe(trace->host);
	g_autofree char *label = g_strdup_printf("%s %u on %s", name, pid, host);

	track.pid = track.tid = trace->recording > 1 ? trace->next_id++ : pid;
	put_name(trace, "process_name", &track, trace->recording > 1 ? label : name);
	g_hash_table_insert(trace->pids, key, GUINT_TO_POINTER(track.pid));
	return track.pid;
}

static void thread_free(void *data)
{
	struct thread *thread = data;

	for (int group = 0; group < GROUP_COUNT; group++)
		g_array_unref(thread->tracks[group]);
	g_free(thread);
}

static struct thread *find_thread(struct trace *trace, const struct thread_ref *ref)
{
	uint64_t key = (uint64_t)ref->pid << 32 | ref->tid;
	struct thread *thread = g_hash_table_lookup(trace->threads, &key);

	if (!thread) {
		thread = g_new0(struct thread, 1);
		thread->key = key;
		thread->ref = *ref;
		for (int group = 0; group < GROUP_COUNT; group++)
			thread->tracks[group] = g_array_new(FALSE, FALSE, sizeof(struct track));
		g_hash_table_insert(trace->threads, &thread->key, thread);
	}
	if (ref->name)
		thread->ref.name = ref->name;
	return thread;
}

/* @index is at most one past the group's last track. */
static struct track *find_track(struct trace *trace, struct thread *thread, const char *process,
				enum track_group group, unsigned int index)
{
	GArray *tracks = thread->tracks[group];

	if (index == tracks->len) {
		bool own = group == CALL_TRACKS && index == 0 && trace->recording <= 1;
		struct track track = { .pid = viewer_pid(trace, thread->ref.pid, process) };

		track.tid = own ? thread->ref.tid : trace->next_id++;
		g_array_append_val(tracks, track);
	}
	return &g_array_index(tracks, struct track, index);
}

/* Threads are named last, as they often rename themselves after they start. */
static void name_tracks(struct trace *trace, const struct thread *thread)
{
	g_autofree char *name = thread_label(&thread->ref);

	for (int group = 0; group < GROUP_COUNT; group++) {
		for (guint i = 0; i < thread->tracks[group]->len; i++) {
			const struct track *track =
				&g_array_index(thread->tracks[group], struct track, i);
			g_autoptr(GString) label = g_string_new(name);

			if (track->tid != thread->ref.tid)
				g_string_append_printf(label, " %u", thread->ref.tid);
			if (group == HOLD_TRACKS)
				g_string_append(label, " holds");
			if (i)
				g_string_append_printf(label, " (%u)", i + 1);
			put_name(trace, "thread_name", track, label->str);
		}
	}
}

static void end_recording(struct trace *trace)
{
	GHashTableIter iter;
	void *thread;

	g_hash_table_iter_init(&iter, trace->threads);
	while (g_hash_table_iter_next(&iter, NULL, &thread))
		name_tracks(trace, thread);
	g_hash_table_remove_all(trace->threads);
	g_hash_table_remove_all(trace->pids);
}

static void put_site(struct trace *trace, const char *key, struct site site)
{
	void *frame = (void *)site_frame(site);

	if (!frame)
		return;
	if (!g_hash_table_contains(trace->labels, frame))
		g_hash_table_insert(trace->labels, frame, site_label(site));
	json_string(trace->json, key, g_hash_table_lookup(trace->labels, frame));
}

static void put_arguments(struct trace *trace, const struct interval *interval)
{
	json_object_open(trace->json, "args");
	put_site(trace, "at", interval->site);
	if (interval->unwound)
		json_bool(trace->json, "unwound", true);
	if (interval->type == INTERVAL_WAIT) {
		g_autofree char *holder = thread_label(&interval->holder);

		if (interval->holder.tid)
			json_string(trace->json, "holder", holder);
		put_site(trace, interval->holder_site == HOLDER_RELEASE ? "released_at" : "held_at",
			 interval->holder_at);
		if (!interval->probed && interval->wait_ns != interval->duration_ns)
			json_uint(trace->json, "counted_ns", interval->wait_ns);
	}
	json_object_close(trace->json);
}

static const char *category(const struct interval *interval)
{
	if (interval->type != INTERVAL_WAIT)
		return interval->type == INTERVAL_HOLD ? "hold" : "span";
	return interval->probed ? "probed-wait" : "wait";
}

/* A viewer ties an arrow to a slice, and holds are seen only while probing: so ends are marks. */
static void put_arrow_end(struct trace *trace, const struct track *track, uint64_t time_ns,
			  bool is_head)
{
	open_event(trace, "i", is_head ? "wake" : "release", track, time_ns);
	json_string(trace->json, "s", "t");
	json_object_close(trace->json);

	open_event(trace, is_head ? "f" : "s", "handoff", track, time_ns);
	json_string(trace->json, "cat", "handoff");
	json_uint(trace->json, "id", trace->next_link);
	if (is_head)
		json_string(trace->json, "bp", "e");
	json_object_close(trace->json);
}

static void put_arrow(struct trace *trace, const struct interval *wait, struct track waiter)
{
	struct thread *holder = find_thread(trace, &wait->holder);
	const char *process = wait->holder.pid == wait->thread.pid ? wait->process : NULL;

	trace->next_link++;
	put_arrow_end(trace, find_track(trace, holder, process, CALL_TRACKS, 0),
		      wait->holder_until_ns, false);
	put_arrow_end(trace, &waiter, wait->start_ns + wait->duration_ns, true);
}

static void put_slice(struct trace *trace, const char *phase, const struct interval *interval,
		      const struct track *track, uint64_t time_ns)
{
	bool is_span = interval->type == INTERVAL_SPAN;
	g_autofree char *subject = name_safe(is_span ? interval->function : interval->lock->name);
	g_autofree char *name =
		is_span ? NULL : g_strconcat(category(interval), " ", subject, NULL);

	open_event(trace, phase, name ?: subject, track, time_ns);
	json_string(trace->json, "cat", category(interval));
	if (!strcmp(phase, "X"))
		put_microseconds(trace, "dur", interval->duration_ns);
	else
		json_uint(trace->json, "id", trace->next_link);
	put_arguments(trace, interval);
	json_object_close(trace->json);
}

static void trace_interval(void *state, const struct interval *interval)
{
	struct trace *trace = state;
	struct thread *thread = find_thread(trace, &interval->thread);
	enum track_group group = interval->type == INTERVAL_HOLD ? HOLD_TRACKS : CALL_TRACKS;
	uint64_t end_ns = interval->start_ns + interval->duration_ns;
	struct track *track = NULL;
	bool placed = false;

	for (unsigned int i = 0; i < MAX_TRACKS && !placed; i++) {
		track = find_track(trace, thread, interval->process, group, i);
		placed = lane_admit(&track->lane, interval->start_ns, end_ns);
	}
	if (placed) {
		put_slice(trace, "X", interval, track, interval->start_ns);
	} else {
		trace->next_link++;
		put_slice(trace, "b", interval, track, interval->start_ns);
		put_slice(trace, "e", interval, track, end_ns);
	}
	if (interval->type == INTERVAL_WAIT && interval->holder.tid && interval->holder_until_ns)
		put_arrow(trace, interval, *track);
}

static void trace_trace(void *state, const struct trace_info *info)
{
	struct trace *trace = state;

	if (!trace->recording) {
		json_object_open(trace->json, NULL);
		json_string(trace->json, "displayTimeUnit", "ns");
		json_array_open(trace->json, "traceEvents");
	}
	end_recording(trace);
	trace->recording++;
	trace->host = info->host;
}

static int trace_finish(void *state, const struct result *result, struct error *err G_GNUC_UNUSED)
{
	struct trace *trace = state;

	end_recording(trace);
	json_array_close(trace->json);
	json_object_open(trace->json, "otherData");
	json_double(trace->json, "probed_fraction", result->coverage.probed_fraction);
	json_uint(trace->json, "lost_events", result->coverage.lost_events);
	json_object_close(trace->json);
	json_object_close(trace->json);
	fputc('\n', trace->out);
	return 0;
}

static void *trace_start(const struct format_options *options)
{
	struct trace *trace = g_new0(struct trace, 1);

	trace->out = options->out;
	trace->json = json_writer_new(options->out, JSON_COMPACT);
	trace->next_id = FIRST_MADE_UP_ID;
	trace->labels = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	trace->pids = g_hash_table_new(NULL, NULL);
	trace->threads = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, thread_free);
	return trace;
}

static void trace_free(void *state)
{
	struct trace *trace = state;

	g_hash_table_unref(trace->threads);
	g_hash_table_unref(trace->pids);
	g_hash_table_unref(trace->labels);
	yajl_gen_free(trace->json);
	g_free(trace);
}

const struct format trace_format = {
	.name = "trace",
	.summary = "a timeline as Chrome trace JSON, for Perfetto and speedscope",
	.start = trace_start,
	.trace = trace_trace,
	.interval = trace_interval,
	.finish = trace_finish,
	.free = trace_free,
};
