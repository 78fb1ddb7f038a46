/* The meters that the uprobe program charges on each CPU: who has which, and their sums. */
#pragma once

#include "probe/tracer.h"

struct meters {
	struct controls *controls;
	struct cpu_stats *cpus;
	int cpu_count;
	bool taken[METERS];
	unsigned int free_count;
};

void meters_init(struct meters *meters, const struct tracer *tracer);

/* Returns a cleared, muted meter. Meter 0 stands for none, and is never taken. */
uint8_t meters_take(struct meters *meters);
void meters_give_back(struct meters *meters, uint8_t index);
/* The hits on a muted meter are charged, but not recorded. */
void meters_mute(struct meters *meters, uint8_t index, bool muted);

struct meter meters_read(const struct meters *meters, uint8_t index);
/* By function, in all processes together. */
void meters_read_hits(const struct meters *meters, uint32_t hits[COUNTED_FUNCTIONS]);
