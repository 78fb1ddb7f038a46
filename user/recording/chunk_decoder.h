/* Turns chunks into events that the analyses can rely on. Private to this directory. */
#pragma once

#include <sys/types.h>

#include "recording/chunk.h"

struct chunk_decoder;

struct chunk_decoder *chunk_decoder_new(struct catalog *catalog);
void chunk_decoder_free(struct chunk_decoder *decoder);

/*
 * Starts on a chunk, whose sizes are within the limits and whose @body stays in place until its
 * last event. Returns false if it is malformed.
 */
bool chunk_decoder_open(struct chunk_decoder *decoder, const struct chunk_header *header,
			const uint8_t *body, struct trace_info *info);
/* The chunk's next events: how many, 0 after the last, or -1 if it is malformed. */
ssize_t chunk_decoder_read(struct chunk_decoder *decoder, struct event *events, size_t capacity);

/* Whether a later release's event types were left out, or its lock kinds given as LOCK_FUTEX. */
bool chunk_decoder_met_unknown(const struct chunk_decoder *decoder);
