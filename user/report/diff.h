/*
 * What changed between two results.
 *
 * The binaries may have been rebuilt in between, so locks are matched by name and code by function:
 * never by line, address or pid. Waiting is compared per second of the time that it was measured
 * in.
 */
#pragma once

#include <glib.h>

#include "report/format.h"

enum side {
	BEFORE,
	AFTER,
	SIDE_COUNT
};

enum trend {
	TREND_SAME,
	TREND_BETTER,
	TREND_WORSE
};

/* The waiting for a lock, or the part of it that one holder caused. */
struct wait_change {
	char *name;
	double wait_ns_per_s[SIDE_COUNT];
	GPtrArray *parts; /* of struct wait_change, largest change first; NULL in a holder */
};

/*
 * A finding or an order edge that only one result has. It is certain if the other trace probed
 * enough to have shown it.
 */
struct finding_change {
	const struct finding *finding;
	bool certain;
};

struct edge_change {
	const struct order_edge *edge;
	bool certain;
};

struct diff {
	const struct result *results[SIDE_COUNT];
	struct wait_change total; /* its parts are locks, and theirs are holders */
	GArray *new_findings, *gone_findings, *kept_findings; /* of struct finding_change */
	GArray *new_edges;				      /* of struct edge_change */
	GPtrArray *caveats;				      /* sentences */
};

/* The results must outlive it. */
struct diff *diff_new(const struct result *before, const struct result *after);
void diff_free(struct diff *diff);

enum trend wait_change_trend(const struct wait_change *change);
const char *trend_name(enum trend trend);

void diff_print_text(const struct diff *diff, const struct format_options *options);
void diff_print_json(const struct diff *diff, const struct format_options *options);
