/*
 * Whatever a well-formed recording can say, however senseless, through the analyses and a format.
 * Each 8 bytes are an event over a few threads, locks and stacks, so that events meet each other.
 * They pass through the writer and the reader first, which alone decide what the analyses may see.
 */
#include <glib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "recording/recording.h"
#include "render.h"

#define EVENT_SIZE 8

static const char config_text[] = "locks:\n"
				  "- {name: a, variable: a, level: 0, global: true}\n"
				  "- {name: b, init: f, level: 1}\n"
				  "- {name: c, variable: '*'}\n"
				  "allow: [{acquire: b, holding: c, at: g}]\n"
				  "assert: [{at: a, holds: a}, {at: f, holds_none: true}]\n"
				  "spans: [f]\n"
				  "skip_frames: [g]\n";

static const char *const names[8] = {
	NULL, "a", "b", "f", "g", "", "</script>\"\xff\033,;\n", "a<("
};

static const uint64_t numbers[8] = { 0, 1, 2, 300, 1000000, 5000000000, INT64_MAX, UINT64_MAX };

static const struct stack *stack_of(struct catalog *catalog, uint8_t bits)
{
	const struct frame *frames[3];
	size_t depth = bits % 4;

	for (size_t i = 0; i < depth; i++) {
		unsigned int pick = (bits >> 2) + i;
		struct frame frame = { .type = pick % 4,
				       .function = names[pick % 8],
				       .offset = pick };

		if (pick & 8) {
			frame.file = names[(pick + 1) % 8];
			frame.line = numbers[pick % 8];
		}
		if (pick & 16)
			frame.module = catalog_module(catalog, "/lib/m.so", pick & 1 ? "ab" : NULL);
		frames[i] = catalog_frame(catalog, &frame);
	}
	return catalog_stack(catalog, frames, depth, bits >> 6);
}

static struct event event_of(struct catalog *catalog, const uint8_t *bytes, uint64_t *time_ns)
{
	/* Two of the flags, or fewer. */
	uint32_t flags = (UINT64_C(1) << bytes[4] % 32 | UINT64_C(1) << bytes[5] % 32) >> 1;
	struct event event = {
		.type = bytes[0] % 32 % EVENT_TYPE_COUNT,
		.name = catalog_string(catalog, names[bytes[0] >> 5]),
		.pid = (bytes[1] + 1) % 4,
		.tid = ((bytes[1] >> 2) + 1) % 8,
		.other_tid = bytes[1] >> 5,
		.lock = bytes[2] % 8 * 0x40 | (bytes[2] % 8 == 7 ? LOCK_ID_SHARED : 0),
		.kind = ((bytes[2] >> 3) + 1) % LOCK_KIND_COUNT,
		.stack = stack_of(catalog, bytes[3]),
		.flags = flags,
		.weight = bytes[4] >> 5 ? numbers[((bytes[4] >> 5) + 1) % 8] : EVENT_WEIGHT_ONE,
		.value = numbers[bytes[6] % 8],
		.ago_ns = numbers[bytes[7] % 8],
	};

	*time_ns = MIN(*time_ns + MIN(numbers[bytes[5] >> 5], INT64_MAX / 4), INT64_MAX);
	event.time_ns = *time_ns;
	return event;
}

static int record(struct catalog *catalog, uint8_t choice, const uint8_t *data, size_t size)
{
	struct trace_info info = { .source = choice % 3, .overhead_percent = choice % 101 };
	int fd = memfd_create("fuzz", 0);
	struct recording_writer *writer = recording_writer_new(fd, "fuzz");
	struct event_sink sink = recording_writer_sink(writer);
	uint64_t time_ns = 0;

	sink.begin(sink.context, &info, NULL);
	for (size_t at = 0; at + EVENT_SIZE <= size; at += EVENT_SIZE) {
		struct event event = event_of(catalog, data + at, &time_ns);

		sink.events(sink.context, &event, 1, NULL);
	}
	recording_writer_flush(writer, NULL);
	recording_writer_free(writer);
	return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct config *config;
	struct catalog *catalog;
	struct event_sink sink;
	struct render render;
	bool merge;
	int fd;

	if (size < EVENT_SIZE)
		return 0;
	if (!config && config_parse("fuzz", config_text, strlen(config_text), &config, NULL))
		g_error("the config is wrong");
	/* The first 8 bytes are the options. */
	merge = data[2] & 1;
	catalog = catalog_new();
	fd = record(catalog, data[1], data + EVENT_SIZE, size - EVENT_SIZE);
	sink = render_start(&render, catalog, data[2] & 2 ? config : NULL, data[0], merge);
	for (int i = 0; i <= merge; i++) {
		struct input input;

		lseek(fd, 0, SEEK_SET);
		if (!input_open_fd(&input, dup(fd), "fuzz", NULL))
			recording_read(&input, catalog, &sink, NULL);
		input_close(&input);
	}
	render_finish(&render);
	close(fd);
	catalog_free(catalog);
	return 0;
}
