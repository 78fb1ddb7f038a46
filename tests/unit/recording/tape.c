#include "tape.h"

#include <sys/mman.h>
#include <unistd.h>

const struct trace_info tape_info = { TRACE_LAUNCHED, 1700000000123456789, 2.5, "host", "6.1.0" };

GByteArray *tape_record(const struct event *events, size_t count, size_t per_chunk)
{
	int fd = memfd_create("tape", 0);
	struct recording_writer *writer = recording_writer_new(fd, "tape");
	struct event_sink sink = recording_writer_sink(writer);
	GByteArray *bytes = g_byte_array_new();

	assert_int_equal(sink.begin(sink.context, &tape_info, NULL), 0);
	for (size_t at = 0; at < count; at += per_chunk) {
		uint64_t promised;

		assert_false(
			sink.events(sink.context, events + at, MIN(per_chunk, count - at), NULL));
		promised = recording_writer_size(writer);
		assert_int_equal(recording_writer_flush(writer, NULL), 0);
		assert_int_equal(recording_writer_size(writer), lseek(fd, 0, SEEK_CUR));
		assert_true(recording_writer_size(writer) <= promised);
	}
	g_byte_array_set_size(bytes, recording_writer_size(writer));
	assert_int_equal(pread(fd, bytes->data, bytes->len, 0), bytes->len);
	recording_writer_free(writer);
	close(fd);
	return bytes;
}

static int keep_info(void *context, const struct trace_info *info, struct error *err)
{
	(void)err;
	((struct playback *)context)->info = *info;
	return 0;
}

static int keep_events(void *context, const struct event *events, size_t count, struct error *err)
{
	(void)err;
	g_array_append_vals(((struct playback *)context)->events, events, count);
	return 0;
}

struct playback tape_play_fd(struct catalog *catalog, int fd)
{
	struct playback playback = { .events = g_array_new(false, false, sizeof(struct event)) };
	struct event_sink sink = { keep_info, keep_events, &playback };
	struct input input;

	assert_int_equal(input_open_fd(&input, fd, "tape", NULL), 0);
	playback.result = recording_read(&input, catalog, &sink, &playback.err);
	input_close(&input);
	return playback;
}

struct playback tape_play(struct catalog *catalog, const void *bytes, size_t size)
{
	int fd = memfd_create("tape", 0);

	assert_int_equal(pwrite(fd, bytes, size, 0), size);
	return tape_play_fd(catalog, fd);
}

const struct event *playback_last(const struct playback *playback)
{
	assert_true(playback->events->len > 0);
	return &g_array_index(playback->events, struct event, playback->events->len - 1);
}

/* Often zero or small, so that values repeat; otherwise of any width. */
static uint64_t random_number(GRand *rand)
{
	uint64_t bits = (uint64_t)g_rand_int(rand) << 32 | g_rand_int(rand);

	switch (g_rand_int_range(rand, 0, 8)) {
	case 0:
		return UINT64_MAX;
	case 1:
		return bits >> g_rand_int_range(rand, 0, 64);
	case 2:
	case 3:
		return bits % 8;
	default:
		return 0;
	}
}

static const char *random_string(struct catalog *catalog, GRand *rand)
{
	static const char *const strings[] = { "", "cache.lock", "/lib/a b.so", "\xff\n\033[m",
					       NULL };

	return catalog_string(catalog, strings[g_rand_int_range(rand, 0, G_N_ELEMENTS(strings))]);
}

static const struct stack *random_stack(struct catalog *catalog, GRand *rand)
{
	const struct frame *frames[3];
	size_t depth = g_rand_int_range(rand, 0, G_N_ELEMENTS(frames) + 1);

	for (size_t i = 0; i < depth; i++) {
		const char *path = random_string(catalog, rand);
		struct frame frame = { .type = g_rand_int_range(rand, 0, FRAME_INTERPRETED + 1) };

		frame.function = random_string(catalog, rand);
		frame.file = random_string(catalog, rand);
		frame.line = random_number(rand);
		frame.offset = random_number(rand);
		if (path)
			frame.module =
				catalog_module(catalog, path, g_rand_boolean(rand) ? "0af3" : NULL);
		frames[i] = catalog_frame(catalog, &frame);
	}
	return catalog_stack(catalog, frames, depth, g_rand_int_range(rand, 0, STACK_SITE + 1));
}

static void random_shape(struct catalog *catalog, GRand *rand, struct event *event)
{
	do
		event->type = g_rand_int_range(rand, 0, EVENT_TYPE_COUNT);
	while (event->type == EVENT_END);
	event->kind = g_rand_int_range(rand, 0, LOCK_KIND_COUNT);
	event->flags = random_number(rand);
	event->pid = random_number(rand);
	event->stack = random_stack(catalog, rand);
	do
		event->name = random_string(catalog, rand);
	while (!event->name && event->type != EVENT_ACQUIRE);
}

struct event *random_events(struct catalog *catalog, uint32_t seed, size_t count)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
	struct event *events = g_new0(struct event, count);
	uint64_t time_ns = 0;

	for (size_t i = 0; i + 1 < count; i++) {
		struct event *event = &events[i];

		if (i && g_rand_boolean(rand))
			*event = events[g_rand_int_range(rand, 0, i)];
		else
			random_shape(catalog, rand, event);
		event->time_ns = time_ns += random_number(rand) % (UINT64_C(1) << 40);
		event->tid = random_number(rand);
		event->lock = random_number(rand);
		event->other_tid = random_number(rand);
		event->weight = random_number(rand);
		event->value = random_number(rand);
		event->ago_ns = random_number(rand);
		if (event->type == EVENT_ASSERT)
			event->value %= ASSERT_HOLDS + 1;
		if (event->type == EVENT_WAIT)
			event->ago_ns %= time_ns + 1;
	}
	events[count - 1] = (struct event){ .type = EVENT_END, .time_ns = time_ns };
	return events;
}

bool events_equal(const struct event *a, const struct event *b)
{
	return a->time_ns == b->time_ns && a->lock == b->lock && a->value == b->value &&
	       a->ago_ns == b->ago_ns && a->stack == b->stack && a->name == b->name &&
	       a->pid == b->pid && a->tid == b->tid && a->other_tid == b->other_tid &&
	       a->weight == b->weight && a->flags == b->flags && a->type == b->type &&
	       a->kind == b->kind;
}
