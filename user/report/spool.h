/*
 * --top for the formats that take intervals. Which locks are the top ones is known only at the end,
 * so the intervals wait in an unlinked temporary file, and memory stays flat.
 */
#pragma once

#include "report/format.h"

struct spool;

/* Cannot fail: a file that cannot be made or written is reported by spool_replay(). */
struct spool *spool_new(void);
void spool_free(struct spool *spool);

void spool_trace(struct spool *spool, const struct trace_info *info);
/* @interval belongs to the latest trace. */
void spool_interval(struct spool *spool, const struct interval *interval);

/* Sends @format the traces, the spans, and the waits and holds of the locks that @result kept. */
int spool_replay(struct spool *spool, const struct result *result, const struct format *format,
		 void *state, struct error *err);

/* The error for a temporary file of --top that failed with the errno @code. */
int spool_fail(int code, struct error *err);
