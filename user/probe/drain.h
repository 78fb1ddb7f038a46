/*
 * Empties the perf rings into memory, from a thread that does nothing else.
 *
 * With many CPUs a ring is small, and holds some milliseconds of one busy thread. The loader can be
 * away for longer: naming a stack, or writing to a slow disk.
 */
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>

struct drain;

/* Opens a ring of @pages for each CPU in the map @map_fd. Returns NULL and sets errno if it fails.
 */
struct drain *drain_new(int map_fd, size_t pages, struct perf_event_attr *attr);
void drain_free(struct drain *drain);

/* Readable from when a ring passes its watermark until the next drain_clear_fd(). */
int drain_fd(const struct drain *drain);
void drain_clear_fd(struct drain *drain);

/* Visits every record that has been written so far. */
void drain_read(struct drain *drain, void (*visit)(void *, const struct perf_event_header *),
		void *context);
