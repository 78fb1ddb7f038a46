/* Runs a source of events on a thread of its own, a little ahead of the sink that takes them. */
#pragma once

#include "recording/event.h"

typedef int source_fn(void *context, const struct event_sink *sink, struct error *err);

/*
 * Does what @source(@context, @sink, @err) would. @sink is called on the caller's thread, and of
 * the source's catalog it may add only to the strings.
 */
int read_ahead(source_fn *source, void *context, const struct event_sink *sink, struct error *err);
