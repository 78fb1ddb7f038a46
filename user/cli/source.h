/* A file named on the command line, as a source of events: a recording, or a Mono trace. */
#pragma once

#include "cli/options.h"
#include "recording/input.h"

struct source {
	struct input input;
	bool is_mono;
};

int source_open(struct source *source, const char *path, struct error *err);
/* Sends all of it to @sink, and closes it. */
int source_drain(struct source *source, const struct options *options, struct catalog *catalog,
		 const struct event_sink *sink, struct error *err);

/* The rules that come with @source's kind of trace, unless -c gives others; else NULL. */
struct config *source_builtin_config(const struct source *source, const struct options *options);
