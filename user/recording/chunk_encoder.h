/* Turns events into chunks, one at a time. Private to this directory. */
#pragma once

#include <glib.h>

#include "recording/event.h"

struct chunk_encoder;

/* @info's strings must outlive the encoder. */
struct chunk_encoder *chunk_encoder_new(const struct trace_info *info);
void chunk_encoder_free(struct chunk_encoder *encoder);

/* Takes events until the chunk is due, and returns how many. */
size_t chunk_encoder_add(struct chunk_encoder *encoder, const struct event *events, size_t count);
/* Whether the chunk is full, or ends with EVENT_END. */
bool chunk_encoder_is_due(const struct chunk_encoder *encoder);
/* The most that the chunk would take; 0 if it has no events. */
size_t chunk_encoder_size(const struct chunk_encoder *encoder);
/* Returns the chunk, with its header, and starts the next. */
GByteArray *chunk_encoder_take_chunk(struct chunk_encoder *encoder);
