/* A sink behind read_ahead() must see what it would have seen from the source itself. */
#include <errno.h>
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "recording/read_ahead.h"

#define TRACE_EVENTS 70007 /* more than can be under way at once */
#define NEVER UINT64_MAX

/* Events are numbered by their value, and a trace's start time is the number of its first. */
struct side {
	uint64_t limit; /* the number of the event at which it fails */
	uint64_t events, traces;
};

static int send_traces(void *context, const struct event_sink *sink, struct error *err)
{
	struct side *source = context;
	int result = 0;

	while (!result && source->events < source->limit) {
		struct trace_info info = { .start_epoch_ns = source->events };
		struct event events[7] = { 0 };

		if (source->events % TRACE_EVENTS == 0)
			result = sink->begin(sink->context, &info, err);
		for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
			events[i].value = source->events++;
		result = result ?: sink->events(sink->context, events, G_N_ELEMENTS(events), err);
	}
	return result ?: error_set(err, EBADMSG, "the source failed");
}

static int take_begin(void *context, const struct trace_info *info, struct error *err G_GNUC_UNUSED)
{
	struct side *taken = context;

	assert_int_equal(info->start_epoch_ns, taken->events);
	taken->traces++;
	return 0;
}

static int take_events(void *context, const struct event *events, size_t count, struct error *err)
{
	struct side *taken = context;

	for (size_t i = 0; i < count; i++) {
		assert_int_equal(events[i].value, taken->events);
		if (taken->events++ == taken->limit)
			return error_set(err, ENOSPC, "the sink failed");
	}
	return 0;
}

static void test_all_comes_in_order_before_the_source_fails(void **state G_GNUC_UNUSED)
{
	struct side source = { .limit = 3 * TRACE_EVENTS }, taken = { .limit = NEVER };
	const struct event_sink sink = { take_begin, take_events, &taken };
	struct error err;

	assert_int_equal(read_ahead(send_traces, &source, &sink, &err), -EBADMSG);
	assert_string_equal(err.message, "the source failed");
	assert_int_equal(taken.events, 3 * TRACE_EVENTS);
	assert_int_equal(taken.traces, 3);
}

static void test_a_failed_sink_stops_an_endless_source(void **state G_GNUC_UNUSED)
{
	struct side source = { .limit = NEVER }, taken = { .limit = 1000 };
	const struct event_sink sink = { take_begin, take_events, &taken };
	struct error err;

	assert_int_equal(read_ahead(send_traces, &source, &sink, &err), -ENOSPC);
	assert_string_equal(err.message, "the sink failed");
	assert_int_equal(taken.events, 1001);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_all_comes_in_order_before_the_source_fails),
		cmocka_unit_test(test_a_failed_sink_stops_an_endless_source),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
