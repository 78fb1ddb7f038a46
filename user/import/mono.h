/* Mono's locks.PID traces as a source of events. docs/mono.md describes the lines. */
#pragma once

#include "config/config.h"
#include "recording/event.h"
#include "recording/input.h"

/* Whether a file that starts with these bytes is meant as a Mono trace. */
bool mono_trace_has_magic(const void *start, size_t size);

/*
 * Sends the trace in @input to @sink, as one process whose every lock call was seen. Frames are
 * named from the ELF file @binary, whose debug file may be in @debug_dirs; either may be NULL. Each
 * line is an ACQUIRE and its ACQUIRED, a RELEASE or an ASSERT, of kind LOCK_MONO and named like
 * "LoaderLock"; all times are 0. A malformed line is an error that gives its number.
 */
int mono_trace_read(struct input *input, const char *binary, const char *const *debug_dirs,
		    struct catalog *catalog, const struct event_sink *sink, struct error *err);

/* Mono's own hierarchy, matched by variable. Free it with config_free(). */
struct config *mono_config_new(void);
