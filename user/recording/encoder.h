/* Turns events into chunks, one at a time. Private to this directory. */
#pragma once

#include <glib.h>

#include "recording/event.h"

struct encoder;

/* @info's strings must outlive the encoder. */
struct encoder *encoder_new(const struct trace_info *info);
void encoder_free(struct encoder *encoder);

/* Takes events until the chunk is due, and returns how many. */
size_t encoder_add(struct encoder *encoder, const struct event *events, size_t count);
/* Whether the chunk is full, or ends with EVENT_END. */
bool encoder_is_due(const struct encoder *encoder);
/* The most that the chunk would take; 0 if it has no events. */
size_t encoder_size(const struct encoder *encoder);
/* Returns the chunk, with its header, and starts the next. */
GByteArray *encoder_take_chunk(struct encoder *encoder);
