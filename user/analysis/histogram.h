/* Durations in logarithmic buckets, fine enough to give a percentile to within 2%. */
#pragma once

#include "analysis/result.h"

/* NULL is an empty histogram: the first histogram_add() allocates it. */
struct histogram;

void histogram_add(struct histogram **histogram, uint64_t duration_ns, uint64_t count);
struct histogram *histogram_copy(const struct histogram *histogram);
void histogram_free(struct histogram *histogram);
void histogram_summarize(const struct histogram *histogram, struct distribution *distribution);
