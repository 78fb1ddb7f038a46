/*
 * The governor decides when each process's probes are on, so that their cost stays in the budget.
 *
 * It has a thread of its own: setting a probe can block for a second, and taking one off must not
 * wait for a loader that is busy.
 */
#pragma once

#include "probe/plan.h"
#include "probe/tracer.h"

enum window_change {
	WINDOW_OPENED,
	WINDOW_CLOSED,
	WINDOW_DISTURBED_BEGIN,
	WINDOW_DISTURBED_END,
	WINDOW_FAILED, /* the probes could not be set */
};

struct window_notice {
	uint64_t time_ns;
	uint32_t pid;
	enum window_change change;
	bool from_start; /* opened before the program could take a lock */
	bool unwatched;	 /* closed, and the init and destroy probes are off too */
	int error;
};

struct probe_request {
	uint32_t pid;
	uint32_t live_tid;
	uint32_t parent_pid; /* whose breakpoints it was born with; else 0 */
	GPtrArray *plans;    /* const struct plan; those that the process has already are ignored */
	bool new_program;    /* it has called exec, which closed its window */
	bool links_lost;     /* the thread that its probes were bound to has gone */
	/* If it is being held at its start: what lets it go. Called on the governor's thread. */
	void (*resume)(void *context);
	void *context;
};

struct governor;

/* At 100 @percent every probe stays on. */
struct governor *governor_new(const struct tracer *tracer, double percent);
/* Begins to take all probes off, and sends the last notices. */
void governor_stop(struct governor *governor);
/* Returns once they are off. */
void governor_free(struct governor *governor);

/* Takes the request's array of plans over. */
void governor_probe(struct governor *governor, const struct probe_request *request);
/*
 * Returns when the requests so far are met, as far as the budget allows. That can take seconds, so
 * it calls @meanwhile every few milliseconds.
 */
void governor_settle(struct governor *governor, void (*meanwhile)(void *), void *context);
void governor_forget(struct governor *governor, uint32_t pid);

bool governor_next_notice(struct governor *governor, struct window_notice *notice);
