/*
 * Puts names on a recording taken from stripped binaries: a filter between a source and a sink that
 * looks each module up by build id, in the given directories, /usr/lib/debug and debuginfod.
 */
#pragma once

#include "recording/event.h"

struct relabel;

/* @debug_dirs is NULL-terminated, or NULL. Copies it and @next. @catalog is the source's. */
struct relabel *relabel_new(struct catalog *catalog, const char *const *debug_dirs,
			    const struct event_sink *next);
void relabel_free(struct relabel *relabel);
struct event_sink relabel_sink(struct relabel *relabel);
