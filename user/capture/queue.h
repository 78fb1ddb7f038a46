/*
 * Puts records from many rings in time order. A record may hold several moments, such as the calls
 * of a batch: it stays in the queue, moving back, until the last has been handled.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct queued {
	uint32_t type;
	uint32_t step; /* which of its moments is due */
	uint32_t size;
	uint64_t record[];
};

struct queue;

struct queue *queue_new(void);
void queue_free(struct queue *queue);

/* Copies @record. Records with the same time keep the order in which they came. */
struct queued *queue_push(struct queue *queue, uint64_t time_ns, uint32_t type, const void *record,
			  size_t size);
/* The earliest record, if it is due by @until_ns. */
struct queued *queue_peek(const struct queue *queue, uint64_t until_ns, uint64_t *time_ns);
/* Moves the earliest record on to its next step, due at @next_ns; with 0, frees it. */
void queue_advance(struct queue *queue, uint64_t next_ns);
size_t queue_bytes(const struct queue *queue);
