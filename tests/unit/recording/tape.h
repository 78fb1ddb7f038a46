/* Recordings in memory: made from events, and played back into arrays. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "recording/recording.h"

extern const struct trace_info tape_info;

struct playback {
	int result;
	struct error err;
	struct trace_info info;
	GArray *events;
};

/* Flushes after every @per_chunk events. */
GByteArray *tape_record(const struct event *events, size_t count, size_t per_chunk);
struct playback tape_play_fd(struct catalog *catalog, int fd);
struct playback tape_play(struct catalog *catalog, const void *bytes, size_t size);
const struct event *playback_last(const struct playback *playback);

/* @count events of every type, with every field at its extremes, of which the last is EVENT_END. */
struct event *random_events(struct catalog *catalog, uint32_t seed, size_t count);
bool events_equal(const struct event *a, const struct event *b);
