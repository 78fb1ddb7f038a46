#include "probe/sampler.h"

#include <glib.h>

#include "base/clock.h"

/* A logged wait costs about 4 us, in the kernel and here; a sleep's stack about 1 us. */
#define WAITS_PER_SECOND 1500.0
#define SLEEPS_PER_SECOND 500.0

#define MIN_THRESHOLD_NS (20 * NS_PER_US)

/* A rate is judged over this long, or sooner if a whole period's allowance has been used. */
#define PERIOD_NS (250 * NS_PER_MS)
/* More than a period's allowance, so that the programs act only if we have not. */
#define WAIT_BURST 512

uint64_t sampler_next_threshold(uint64_t threshold_ns, double per_second, double limit)
{
	double next_ns = MAX(threshold_ns, MIN_THRESHOLD_NS) * CLAMP(per_second / limit, 0.25, 64);

	return next_ns < MIN_THRESHOLD_NS ? 0 : MIN(next_ns, MAX_THRESHOLD_NS);
}

static void steer(struct sampled_rate *rate, uint64_t count, double limit, __u64 *threshold_ns)
{
	uint64_t now = clock_now_ns(), elapsed_ns = now - rate->time_ns;
	double logged = count - rate->count;

	if (rate->time_ns) {
		if (elapsed_ns < PERIOD_NS && logged < limit * PERIOD_NS / NS_PER_S)
			return;
		rate->threshold_ns = sampler_next_threshold(rate->threshold_ns,
							    logged * NS_PER_S / elapsed_ns, limit);
	}
	*threshold_ns = rate->threshold_ns;
	rate->count = count;
	rate->time_ns = now;
}

void sampler_update(struct sampler *sampler, const struct tracer *tracer, bool all_waits)
{
	struct controls *controls = tracer_controls(tracer);
	int cpu_count;
	struct cpu_stats *cpus = tracer_cpu_stats(tracer, &cpu_count);

	steer(&sampler->sleeps, tracer_total(tracer, sleeps_unwound), SLEEPS_PER_SECOND,
	      &controls->sleep_threshold_ns);
	if (all_waits)
		return;
	steer(&sampler->waits, tracer_total(tracer, waits_logged), WAITS_PER_SECOND,
	      &controls->wait_threshold_ns);
	controls->wait_burst = WAIT_BURST;
	for (int cpu = 0; cpu < cpu_count; cpu++)
		cpus[cpu].waits_unsteered = 0;
}
