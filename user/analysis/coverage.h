/* How much of each process was seen, and the notes on what was not. */
#pragma once

#include "analysis/replay.h"

struct process_coverage {
	struct coverage public;

	uint64_t start_ns;
	uint64_t unseen_since_ns; /* its start, its last exec or the end of its last window */
	uint64_t probed_ns;	  /* in the windows that have closed */
	uint64_t probed_since_ns;
	bool ever_probed;
	uint64_t disturbed_calls; /* lock_calls within disturbances */
	GArray *disturbances;	  /* the latest ones, or NULL */
};

struct coverage_state *coverage_new(struct replay *replay);
void coverage_free(struct coverage_state *coverage);

void coverage_process_start(struct coverage_state *coverage, struct process *process);
void coverage_process_end(struct coverage_state *coverage, struct process *process);
/* Called before process->probed changes to @probed. */
void coverage_set_probed(struct coverage_state *coverage, struct process *process, bool probed,
			 bool from_start);
void coverage_set_disturbed(struct coverage_state *coverage, struct process *process,
			    bool disturbed);
/* The counters for events that belong to no process. */
struct coverage *coverage_totals(struct coverage_state *coverage);
/* Before the processes that are left are ended, and after. */
void coverage_trace_ending(struct coverage_state *coverage);
void coverage_trace_end(struct coverage_state *coverage, bool complete);

/* @time_ns, moved into the filter's time range. */
uint64_t coverage_clamp(const struct replay *replay, uint64_t time_ns);
/* Cuts an interval to that range. False if none of it is inside. */
bool coverage_clip(const struct replay *replay, uint64_t *start_ns, uint64_t *end_ns);
/* A clock that stands still outside that range, and while probes disturb @process. */
uint64_t coverage_quiet_ns(const struct replay *replay, const struct process *process,
			   uint64_t time_ns);

/* Takes @note. */
void coverage_add_note(struct coverage_state *coverage, char *note);

/* Sets the coverage and notes of @result, whose locks are set already. */
void coverage_fill(struct coverage_state *coverage, bool tracing, struct result *result);
