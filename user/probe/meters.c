#include "probe/meters.h"

#include <glib.h>

void meters_init(struct meters *meters, const struct tracer *tracer)
{
	*meters = (struct meters){ tracer_controls(tracer), .free_count = METERS - 1 };
	meters->cpus = tracer_cpu_stats(tracer, &meters->cpu_count);
}

uint8_t meters_take(struct meters *meters)
{
	int index = 1;

	if (!meters->free_count)
		return 0;
	while (meters->taken[index])
		index++;
	meters->taken[index] = true;
	meters->free_count--;
	for (int cpu = 0; cpu < meters->cpu_count; cpu++)
		meters->cpus[cpu].meters[index] = (struct meter){ 0 };
	meters_mute(meters, index, true);
	return index;
}

void meters_give_back(struct meters *meters, uint8_t index)
{
	meters->free_count += meters->taken[index];
	meters->taken[index] = false;
	meters_mute(meters, index, true);
}

void meters_mute(struct meters *meters, uint8_t index, bool muted)
{
	__atomic_store_n(&meters->controls->muted[index], index && muted, __ATOMIC_SEQ_CST);
}

struct meter meters_read(const struct meters *meters, uint8_t index)
{
	struct meter sum = { .first_ns = UINT64_MAX };

	for (int cpu = 0; cpu < meters->cpu_count; cpu++) {
		struct meter meter = meters->cpus[cpu].meters[index];

		if (!meter.cost)
			continue;
		sum.cost += meter.cost;
		sum.first_ns = MIN(sum.first_ns, meter.first_ns);
		sum.last_ns = MAX(sum.last_ns, meter.last_ns);
	}
	return sum;
}

void meters_read_hits(const struct meters *meters, uint32_t hits[COUNTED_FUNCTIONS])
{
	for (int function = 0; function < COUNTED_FUNCTIONS; function++) {
		hits[function] = 0;
		for (int cpu = 0; cpu < meters->cpu_count; cpu++)
			hits[function] += meters->cpus[cpu].hits[function];
	}
}
