/*
 * Keeps the cost of the scheduler's hooks bounded, by moving the thresholds under which they only
 * sample (see bpf/sleeps.h).
 */
#pragma once

#include "probe/tracer.h"

struct sampled_rate {
	uint64_t count; /* at the last update */
	uint64_t time_ns;
	uint64_t threshold_ns; /* our own choice, which the programs may have raised since */
};

struct sampler {
	struct sampled_rate waits;
	struct sampled_rate sleeps;
};

/* Call every few tens of milliseconds. With @all_waits, only other sleeps are ever sampled. */
void sampler_update(struct sampler *sampler, const struct tracer *tracer, bool all_waits);

/* The threshold to follow one under which @per_second things were logged, to get @limit. */
uint64_t sampler_next_threshold(uint64_t threshold_ns, double per_second, double limit);
