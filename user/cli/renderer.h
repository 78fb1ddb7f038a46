/* The analyses joined to an output format: events go in, and a report comes out. */
#pragma once

#include "cli/options.h"

struct renderer;

/* Refuses to send a binary format to a terminal. */
int renderer_check_output(const struct options *options, struct error *err);

/* Nothing is written before the first trace begins. */
struct renderer *renderer_new(const struct options *options, const struct config *config,
			      struct catalog *catalog);
void renderer_free(struct renderer *renderer);
void renderer_watch_deadlocks(struct renderer *renderer,
			      void (*on_deadlock)(void *context, const struct finding *deadlock),
			      void *context);
struct event_sink renderer_sink(struct renderer *renderer);

/* Writes the report, if a trace began, and gives the exit status. */
int renderer_finish(struct renderer *renderer);
