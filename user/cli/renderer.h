/* The analyses joined to an output format: events go in, and a report comes out. */
#pragma once

#include "cli/options.h"

struct event_counts {
	uint64_t lock_calls, waits;
};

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

/* These keep counting as events come. */
const struct event_counts *renderer_counts(const struct renderer *renderer);
/* The result so far, valid until the next event; NULL before a trace has begun. */
const struct result *renderer_result(struct renderer *renderer);

/* Writes the report, if a trace began, and gives the exit status. */
int renderer_finish(struct renderer *renderer);
