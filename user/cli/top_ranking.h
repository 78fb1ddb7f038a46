/* The locks of a live result, ranked by what happened to them in the last few samples. */
#pragma once

#include <glib.h>

#include "analysis/result.h"

#define RANKING_SAMPLES 5

enum rank_by {
	RANK_RECENT,
	RANK_TOTAL,
	RANK_WAITS,
	RANK_MAX,
	RANK_HOLD,
	RANK_NAME,
	RANK_BY_COUNT
};

struct ranked_lock {
	const struct lock_class *lock;
	double wait_ns_per_s, waits_per_s;
};

struct ranking;

struct ranking *ranking_new(void);
void ranking_free(struct ranking *ranking);
void ranking_sample(struct ranking *ranking, const struct result *result);

/* An array of struct ranked_lock: the locks whose name contains @filter, in any letter case. */
GArray *ranking_list(const struct ranking *ranking, const struct result *result, enum rank_by by,
		     const char *filter);
