#include "cli/recorder.h"

#include <errno.h>
#include <glib.h>

#include "base/clock.h"
#include "cli/output_file.h"
#include "recording/recording.h"

/* Events reach us about 0.3 s late, and kill -9 may lose no more than a second. */
#define FLUSH_PERIOD_NS (500 * NS_PER_MS)

/* The size is checked between slices, and some room is kept for the last one. */
#define SLICE_EVENTS 64
#define MAX_RESERVE_BYTES (1 << 20)

struct recorder {
	struct output_file file;
	struct recording_writer *writer;
	struct event_sink writer_sink, next;
	uint64_t limit_bytes;
	uint64_t flushed_ns;
	bool full;
	int failure; /* of the file; nothing more is written after it */
	struct error error;
};

int recorder_new(const char *path, uint64_t max_bytes, const struct event_sink *next,
		 struct recorder **out, struct error *err)
{
	struct recorder *recorder = g_new0(struct recorder, 1);
	int result = output_file_open(&recorder->file, path, err);

	if (result) {
		output_file_close(&recorder->file, NULL);
		g_free(recorder);
		return result;
	}
	recorder->writer = recording_writer_new(recorder->file.fd, path);
	recorder->writer_sink = recording_writer_sink(recorder->writer);
	recorder->next = *next;
	recorder->limit_bytes = max_bytes - MIN(max_bytes / 8, MAX_RESERVE_BYTES);
	*out = recorder;
	return 0;
}

static void flush(struct recorder *recorder)
{
	recorder->flushed_ns = clock_now_ns();
	if (!recorder->failure)
		recorder->failure = recording_writer_flush(recorder->writer, &recorder->error);
}

int recorder_close(struct recorder *recorder, struct error *err)
{
	int result;

	flush(recorder);
	recording_writer_free(recorder->writer);
	result = output_file_close(&recorder->file, err);
	if (recorder->failure)
		result = error_set(err, -recorder->failure, "%s", recorder->error.message);
	g_free(recorder);
	return result;
}

static int recorder_begin(void *context, const struct trace_info *info, struct error *err)
{
	struct recorder *recorder = context;

	recorder->failure =
		recorder->writer_sink.begin(recorder->writer_sink.context, info, &recorder->error);
	flush(recorder);
	if (!recorder->failure)
		recorder->failure = output_file_publish(&recorder->file, &recorder->error);
	return recorder->next.begin(recorder->next.context, info, err);
}

static int deliver(struct recorder *recorder, const struct event *events, size_t count,
		   struct error *err)
{
	if (!recorder->failure)
		recorder->failure = recorder->writer_sink.events(recorder->writer_sink.context,
								 events, count, &recorder->error);
	return recorder->next.events(recorder->next.context, events, count, err);
}

static bool has_room(struct recorder *recorder)
{
	/* The size is an upper bound until the chunk is compressed. */
	if (recording_writer_size(recorder->writer) >= recorder->limit_bytes)
		flush(recorder);
	return recorder->failure || recording_writer_size(recorder->writer) < recorder->limit_bytes;
}

static int end_early(struct recorder *recorder, uint64_t time_ns, struct error *err)
{
	const struct event last[] = {
		{ time_ns, .type = EVENT_NOTE,
		  .name = "The trace ended early, when the recording reached --max-size." },
		{ time_ns, .type = EVENT_END },
	};

	recorder->full = true;
	return deliver(recorder, last, G_N_ELEMENTS(last), err);
}

static int recorder_events(void *context, const struct event *events, size_t count,
			   struct error *err)
{
	struct recorder *recorder = context;
	int result = 0;

	for (size_t done = 0; done < count && !result && !recorder->full; done += SLICE_EVENTS) {
		if (!has_room(recorder))
			return end_early(recorder, events[done].time_ns, err);
		result = deliver(recorder, events + done, MIN(count - done, SLICE_EVENTS), err);
	}
	return result;
}

struct event_sink recorder_sink(struct recorder *recorder)
{
	return (struct event_sink){ recorder_begin, recorder_events, recorder };
}

enum recorder_state recorder_tick(struct recorder *recorder)
{
	if (clock_now_ns() - recorder->flushed_ns >= FLUSH_PERIOD_NS)
		flush(recorder);
	if (recorder->failure)
		return RECORDER_FAILED;
	return recorder->full ? RECORDER_FULL : RECORDER_WRITING;
}
