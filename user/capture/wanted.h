/*
 * The functions that the config names: finding them in the targets' files, judging whether probing
 * them would tell the truth, and saying so where it would not.
 */
#pragma once

#include "capture/session.h"

/* What is known of one entry of the config's functions. */
struct custom_lock {
	bool probed;
	bool partial; /* some of its acquisitions cannot be seen */
	bool late;    /* a release is seen only after it has let the next holder in */
	/* What a variable's name gains by going on into such a lock: ".word". May be NULL. */
	char *members;
};

/* NULL if the config names no function to probe. */
struct wanted *wanted_new(struct session *session);
void wanted_free(struct wanted *wanted);

/* Hands the planner what there is to probe in those of a process's @files that are new. */
void wanted_search(struct wanted *wanted, const GPtrArray *files);
/* Reports each pattern that has matched nothing so far. With @early, to the terminal alone. */
void wanted_report_missing(struct wanted *wanted, bool early);

const struct custom_lock *wanted_lock(const struct wanted *wanted,
				      const struct config_function *entry);
/* Whether a thread may hold one of the config's locks without our knowing. */
bool wanted_misses_holds(const struct wanted *wanted);
