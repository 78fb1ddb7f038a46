/*
 * The analyses, as one event sink. They do no I/O and keep state per lock, site and edge, never
 * per event. Several traces sent one after another are merged by class.
 */
#pragma once

#include "analysis/result.h"
#include "config/config.h"

/* Narrows the result. Held sets are still replayed from every event. Zero means no limit. */
struct filter {
	const char *lock;    /* a glob over class names */
	const char *thread;  /* a tid, or a glob over thread names */
	const char *process; /* a pid, or a glob over process names */
	uint64_t from_ns, to_ns;
	size_t top; /* keep this many locks, by wait_ns */
};

struct analysis_options {
	const struct config *config; /* may be NULL */
	struct filter filter;
	bool merge; /* several traces will come: classes are per program, not per pid */

	/* Each may be NULL. */
	void *context;
	void (*on_interval)(void *context, const struct interval *interval);
	/* Each occurrence of a broken hierarchy rule or assertion, or of a misuse, in order. */
	void (*on_violation)(void *context, const struct finding *occurrence);
	/* Each deadlock, once, as soon as it is confirmed. */
	void (*on_deadlock)(void *context, const struct finding *deadlock);
	/* Each event that passes the filter, with the class of its lock if that is known. */
	void (*on_event)(void *context, const struct event *event, const struct lock_class *lock);
};

struct analysis;

struct analysis *analysis_new(struct catalog *catalog, const struct analysis_options *options);
void analysis_free(struct analysis *analysis);
struct event_sink analysis_sink(struct analysis *analysis);

/* Ends the last trace: what is still open is closed, and sent to on_interval. */
void analysis_finish(struct analysis *analysis);

/* The result so far, valid until the next call or event. A live view may ask repeatedly. */
const struct result *analysis_result(struct analysis *analysis);
