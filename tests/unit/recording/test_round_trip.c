/* What is written is what is read, and it is small. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "recording/chunk.h"
#include "tape.h"

static struct catalog *catalog;

static void assert_plays(struct playback playback, const struct event *events, size_t count)
{
	assert_int_equal(playback.result, 0);
	assert_int_equal(playback.events->len, count);
	for (size_t i = 0; i < count; i++)
		assert_true(
			events_equal(&g_array_index(playback.events, struct event, i), &events[i]));
	assert_int_equal(playback.info.source, tape_info.source);
	assert_int_equal(playback.info.start_epoch_ns, tape_info.start_epoch_ns);
	assert_true(playback.info.overhead_percent == tape_info.overhead_percent);
	assert_string_equal(playback.info.host, tape_info.host);
	assert_string_equal(playback.info.kernel, tape_info.kernel);
	g_array_unref(playback.events);
}

/* Returns the recording's size. */
static size_t assert_round_trip(const struct event *events, size_t count, size_t per_chunk)
{
	g_autoptr(GByteArray) bytes = tape_record(events, count, per_chunk);

	assert_plays(tape_play(catalog, bytes->data, bytes->len), events, count);
	return bytes->len;
}

static void random_events_come_back(void **state)
{
	(void)state;
	for (uint32_t seed = 1; seed <= 40; seed++) {
		g_autofree struct event *events = random_events(catalog, seed, seed * seed);

		assert_round_trip(events, seed * seed, seed * 7);
	}
}

static void chunks_end_by_themselves_when_shapes_fill_them(void **state)
{
	size_t count = 3 * CHUNK_MAX_SHAPES;
	g_autofree struct event *events = random_events(catalog, 1, count);

	(void)state;
	assert_round_trip(events, count, count);
}

static void chunks_end_by_themselves_when_deltas_or_records_fill_them(void **state)
{
	size_t count = 450000;
	g_autofree struct event *events = g_new0(struct event, count);

	(void)state;
	for (size_t i = 0; i < count; i++) {
		events[i].type = i + 1 < count ? EVENT_OFF_CPU : EVENT_END;
		events[i].lock = i * UINT64_C(0x9e3779b97f4a7c15);
	}
	assert_round_trip(events, count, count);
	for (size_t i = 0; i < count; i++) {
		events[i].lock = 0;
		events[i].value = events[i].ago_ns = UINT64_MAX;
	}
	assert_round_trip(events, count, count);
}

static void the_largest_stack_fits_a_chunk(void **state)
{
	const struct frame *frames[STACK_MAX_DEPTH];
	struct event events[] = { { .type = EVENT_ACQUIRE }, { .type = EVENT_END } };

	(void)state;
	for (int i = 0; i < STACK_MAX_DEPTH; i++) {
		g_autofree char *function = g_strdup_printf("%*d", CHUNK_MAX_STRING_SIZE, i);
		g_autofree char *file = g_strdup_printf("%-*d", CHUNK_MAX_STRING_SIZE, i);

		frames[i] = catalog_frame(catalog,
					  &(struct frame){ .function = function, .file = file });
	}
	events[0].stack = catalog_stack(catalog, frames, STACK_MAX_DEPTH, STACK_ROOT);
	assert_round_trip(events, G_N_ELEMENTS(events), 2);
}

/* A cache server at its least predictable: any thread, site and lock may come next. */
static void a_busy_server_takes_under_6_bytes_an_event(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	size_t count = 200001;
	g_autofree struct event *events = g_new0(struct event, count);
	const struct frame *frames[80];
	uint64_t time_ns = 0;

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
		frames[i] = catalog_frame(catalog, &(struct frame){ .offset = 0x4000 + i * 77 });
	for (size_t i = 0; i + 1 < count; i += 2) {
		const struct frame **site = frames + g_rand_int_range(rand, 0, 64);

		events[i] =
			(struct event){ .type = EVENT_ACQUIRE, .kind = LOCK_MUTEX, .pid = 4000 };
		events[i].tid = 4001 + g_rand_int_range(rand, 0, 4);
		events[i].lock = 0x55d0c0a01000 + 40 * g_rand_int_range(rand, 0, 4096);
		events[i].stack = catalog_stack(catalog, site, 12, STACK_ROOT);
		events[i].time_ns = time_ns += g_rand_int_range(rand, 1000, 2000);
		events[i + 1] = events[i];
		events[i + 1].type = EVENT_RELEASE;
		events[i + 1].stack = catalog_stack(catalog, site, 1, STACK_SITE);
		events[i + 1].time_ns = time_ns += g_rand_int_range(rand, 1000, 2000);
	}
	events[count - 1] = (struct event){ .type = EVENT_END, .time_ns = time_ns };
	assert_in_range(assert_round_trip(events, count, count), 1, 6 * count);
}

struct feed {
	int fd;
	const GByteArray *bytes;
};

static void *feed_in_drops(void *context)
{
	const struct feed *feed = context;

	for (size_t at = 0; at < feed->bytes->len; at += 7)
		if (write(feed->fd, feed->bytes->data + at, MIN(7, feed->bytes->len - at)) < 0)
			break;
	close(feed->fd);
	return NULL;
}

static void a_pipe_can_be_read(void **state)
{
	g_autofree struct event *events = random_events(catalog, 1, 500);
	g_autoptr(GByteArray) bytes = tape_record(events, 500, 100);
	struct feed feed = { .bytes = bytes };
	GThread *thread;
	int fds[2];

	(void)state;
	assert_int_equal(pipe(fds), 0);
	feed.fd = fds[1];
	thread = g_thread_new("feed", feed_in_drops, &feed);
	assert_plays(tape_play_fd(catalog, fds[0]), events, 500);
	g_thread_join(thread);
}

static void what_breaks_the_contract_is_mended(void **state)
{
	const struct event given[] = {
		{ .type = EVENT_THREAD_START, .time_ns = 50 },
		{ .type = EVENT_WAIT, .time_ns = 40, .ago_ns = 90 },
		{ .type = EVENT_END, .time_ns = 60 },
	};
	const struct event expected[] = {
		{ .type = EVENT_THREAD_START, .time_ns = 50, .name = catalog_string(catalog, "?") },
		{ .type = EVENT_WAIT, .time_ns = 50, .ago_ns = 50 },
		given[2],
	};
	g_autoptr(GByteArray) bytes = tape_record(given, G_N_ELEMENTS(given), 1);

	(void)state;
	assert_plays(tape_play(catalog, bytes->data, bytes->len), expected, G_N_ELEMENTS(expected));
}

static void a_later_release_may_add_types_kinds_and_flags(void **state)
{
	const struct event given[] = {
		{ .type = 200, .time_ns = 1, .lock = 8, .value = 3 },
		{ .type = EVENT_WAIT, .kind = 200, .flags = 1U << 31, .time_ns = 2, .lock = 8 },
		{ .type = EVENT_END, .time_ns = 2 },
	};
	const char *note =
		"The recording has kinds of event or lock that only a newer lockbpf knows.";
	const struct event expected[] = {
		{ .type = EVENT_WAIT,
		  .kind = LOCK_FUTEX,
		  .flags = 1U << 31,
		  .time_ns = 2,
		  .lock = 8 },
		{ .type = EVENT_NOTE, .time_ns = 2, .name = catalog_string(catalog, note) },
		given[2],
	};
	g_autoptr(GByteArray) bytes = tape_record(given, G_N_ELEMENTS(given), 1);

	(void)state;
	assert_plays(tape_play(catalog, bytes->data, bytes->len), expected, G_N_ELEMENTS(expected));
}

static void a_failed_write_leaves_whole_chunks(void **state)
{
	g_autofree struct event *events = random_events(catalog, 1, 1000);
	int fd = memfd_create("tape", 0);
	struct recording_writer *writer = recording_writer_new(fd, "out.lock");
	struct event_sink sink = recording_writer_sink(writer);
	struct rlimit unlimited, limit;
	struct error err;
	off_t whole;
	int result;

	(void)state;
	assert_false(sink.begin(sink.context, &tape_info, NULL));
	assert_false(sink.events(sink.context, events, 100, NULL));
	assert_false(recording_writer_flush(writer, NULL));
	whole = lseek(fd, 0, SEEK_END);

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &unlimited);
	limit = (struct rlimit){ whole + 100, unlimited.rlim_max };
	setrlimit(RLIMIT_FSIZE, &limit);
	sink.events(sink.context, events + 100, 100, NULL);
	result = recording_writer_flush(writer, &err);
	setrlimit(RLIMIT_FSIZE, &unlimited);
	assert_int_equal(result, -EFBIG);
	assert_non_null(strstr(err.message, "cannot write out.lock: File too large"));

	/* Even though there is room again. */
	assert_int_equal(sink.events(sink.context, events + 200, 800, NULL), -EFBIG);
	assert_int_equal(lseek(fd, 0, SEEK_END), whole);
	recording_writer_free(writer);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_events_come_back),
		cmocka_unit_test(chunks_end_by_themselves_when_shapes_fill_them),
		cmocka_unit_test(chunks_end_by_themselves_when_deltas_or_records_fill_them),
		cmocka_unit_test(the_largest_stack_fits_a_chunk),
		cmocka_unit_test(a_busy_server_takes_under_6_bytes_an_event),
		cmocka_unit_test(a_pipe_can_be_read),
		cmocka_unit_test(what_breaks_the_contract_is_mended),
		cmocka_unit_test(a_later_release_may_add_types_kinds_and_flags),
		cmocka_unit_test(a_failed_write_leaves_whole_chunks),
	};
	int failures;

	catalog = catalog_new();
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	catalog_free(catalog);
	return failures;
}
