/*
 * A fixed number of parcels go round between the two threads, which bounds the memory. The sink
 * gets all that came before an error of the source's, and nothing after one of its own.
 */
#include "recording/read_ahead.h"

#include <errno.h>
#include <glib.h>
#include <stdatomic.h>
#include <string.h>

#define PARCEL_COUNT 4
#define PARCEL_EVENTS 16384 /* so many that a thread seldom has to be woken */

struct parcel {
	bool begins_trace, is_last;
	struct trace_info info;
	size_t count;
	struct event events[PARCEL_EVENTS];
};

struct relay {
	GAsyncQueue *empty, *full;
	atomic_bool sink_failed;

	/* The source's thread has the rest to itself. */
	source_fn *source;
	void *context;
	struct parcel *filling;
	int result;
	struct error err;
};

static void start_parcel(struct relay *relay)
{
	struct parcel *parcel = g_async_queue_pop(relay->empty);

	parcel->begins_trace = parcel->is_last = false;
	parcel->count = 0;
	relay->filling = parcel;
}

static int send_parcel(struct relay *relay, struct error *err)
{
	g_async_queue_push(relay->full, relay->filling);
	start_parcel(relay);
	return relay->sink_failed ? error_set(err, ECANCELED, "the events are not wanted") : 0;
}

static int pack_begin(void *context, const struct trace_info *info, struct error *err)
{
	struct relay *relay = context;
	int result = send_parcel(relay, err);

	relay->filling->begins_trace = true;
	relay->filling->info = *info;
	return result;
}

static int pack_events(void *context, const struct event *events, size_t count, struct error *err)
{
	struct relay *relay = context;
	int result = 0;

	while (count && !result) {
		struct parcel *parcel = relay->filling;
		size_t taken = MIN(count, PARCEL_EVENTS - parcel->count);

		memcpy(parcel->events + parcel->count, events, taken * sizeof(*events));
		parcel->count += taken;
		events += taken;
		count -= taken;
		if (parcel->count == PARCEL_EVENTS)
			result = send_parcel(relay, err);
	}
	return result;
}

static void *run_source(void *context)
{
	struct relay *relay = context;
	const struct event_sink sink = { pack_begin, pack_events, relay };

	start_parcel(relay);
	relay->result = relay->source(relay->context, &sink, &relay->err);
	relay->filling->is_last = true;
	g_async_queue_push(relay->full, relay->filling);
	return NULL;
}

static int unpack(const struct parcel *parcel, const struct event_sink *sink, struct error *err)
{
	int result = parcel->begins_trace ? sink->begin(sink->context, &parcel->info, err) : 0;

	for (size_t i = 0; !result && i < parcel->count; i += EVENT_BATCH_SIZE)
		result = sink->events(sink->context, parcel->events + i,
				      MIN(EVENT_BATCH_SIZE, parcel->count - i), err);
	return result;
}

static int unpack_all(struct relay *relay, const struct event_sink *sink, struct error *err)
{
	int result = 0;

	for (bool done = false; !done;) {
		struct parcel *parcel = g_async_queue_pop(relay->full);

		if (!result)
			result = unpack(parcel, sink, err);
		relay->sink_failed = result != 0;
		done = parcel->is_last;
		g_async_queue_push(relay->empty, parcel);
	}
	return result;
}

int read_ahead(source_fn *source, void *context, const struct event_sink *sink, struct error *err)
{
	g_autoptr(GAsyncQueue) empty = g_async_queue_new_full(g_free);
	g_autoptr(GAsyncQueue) full = g_async_queue_new();
	struct relay relay = { .empty = empty, .full = full, .source = source, .context = context };
	GThread *thread;
	int result;

	for (size_t i = 0; i < PARCEL_COUNT; i++)
		g_async_queue_push(empty, g_new(struct parcel, 1));
	thread = g_thread_try_new("read-ahead", run_source, &relay, NULL);
	if (!thread)
		return source(context, sink, err);
	result = unpack_all(&relay, sink, err);
	g_thread_join(thread);
	if (!result && relay.result)
		return error_set(err, -relay.result, "%s", relay.err.message);
	return result;
}
