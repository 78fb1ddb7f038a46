/* A live trace as the options describe it, with its recording and the reasons for it to end. */
#pragma once

#include "cli/renderer.h"

enum live_end {
	LIVE_RUNNING,
	LIVE_TARGET_EXITED,
	LIVE_DURATION,
	LIVE_SIGNAL,   /* SIGINT, SIGTERM or SIGHUP */
	LIVE_DEADLOCK, /* of a launched command; found by the caller */
	LIVE_MAX_SIZE,
	LIVE_FAILED,
};

struct live;

/*
 * Attaches or launches, then calls @body, whose exit status it gives. A failed start is reported,
 * and leaves the output file as it was.
 */
int live_run(const struct options *options,
	     int (*body)(const struct options *options, struct live *live,
			 struct renderer *renderer));

/* Does what is due, sleeping briefly. */
enum live_end live_poll(struct live *live);
uint64_t live_elapsed_ns(const struct live *live);

/* Takes the probes off and ends the recording. Fails if the trace or its file did, ever. */
int live_stop(struct live *live, struct error *err);

/*
 * After live_stop(): ends a launched command if @end means that it should end, and waits for it.
 * Gives its exit status as a shell would, or 0 if it did not end by itself.
 */
int live_settle_command(struct live *live, enum live_end end);
