#include "report/trace_lane.h"

#include <string.h>

bool lane_admit(struct lane *lane, uint64_t start_ns, uint64_t end_ns)
{
	unsigned int before = lane->count;

	if (before && end_ns < lane->outer[before - 1].end_ns)
		return false;
	while (before && lane->outer[before - 1].start_ns >= start_ns)
		before--;
	if (before && lane->outer[before - 1].end_ns > start_ns)
		return false;

	if (before == LANE_MEMORY) {
		lane->outer[1].start_ns = lane->outer[0].start_ns;
		memmove(&lane->outer[0], &lane->outer[1], --before * sizeof(lane->outer[0]));
	}
	lane->outer[before].start_ns = start_ns;
	lane->outer[before].end_ns = end_ns;
	lane->count = before + 1;
	return true;
}
