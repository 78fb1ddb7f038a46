/*
 * Saves a trace on its way to another sink. Both get the same events, so the live report is the
 * recording's. A file that cannot be written never stops the events from reaching the other sink.
 */
#pragma once

#include "recording/event.h"

enum recorder_state {
	RECORDER_WRITING,
	RECORDER_FULL, /* it reached its size, and the trace was ended there for both */
	RECORDER_FAILED,
};

struct recorder;

int recorder_new(const char *path, uint64_t max_bytes, const struct event_sink *next,
		 struct recorder **recorder, struct error *err);
/* Frees it. Fails if any of the recording was lost. */
int recorder_close(struct recorder *recorder, struct error *err);
struct event_sink recorder_sink(struct recorder *recorder);

/* To be called often: writes out the events that have waited long enough. */
enum recorder_state recorder_tick(struct recorder *recorder);
