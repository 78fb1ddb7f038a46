/*
 * A track of a trace viewer, on which any two slices must be disjoint or nested. Holds are neither
 * when locks are taken hand over hand, so a slice goes to the first lane that admits it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LANE_MEMORY 16

/* Starts zeroed. */
struct lane {
	/* The slices that nothing encloses, in order. The first may stand for many older ones. */
	struct {
		uint64_t start_ns, end_ns;
	} outer[LANE_MEMORY];
	unsigned int count;
};

/*
 * Adds the slice if it is sure to nest with all those before. Slices are expected as they end; any
 * other order is safe, but takes more lanes.
 */
bool lane_admit(struct lane *lane, uint64_t start_ns, uint64_t end_ns);
