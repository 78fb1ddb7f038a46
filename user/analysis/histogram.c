/* Each power of two is cut into STEPS equal buckets, allocated when first used. */
#include "analysis/histogram.h"

#include <glib.h>

#define STEP_BITS 5
#define STEPS (1 << STEP_BITS)
#define OCTAVES 64

struct histogram {
	uint64_t count, total_ns, min_ns, max_ns;
	uint64_t *octaves[OCTAVES];
};

/* An octave's buckets are 2^shift wide. */
static unsigned int step_shift(unsigned int octave)
{
	return octave > STEP_BITS ? octave - STEP_BITS : 0;
}

void histogram_add(struct histogram **slot, uint64_t duration_ns, uint64_t count)
{
	uint64_t value = MAX(duration_ns, 1);
	unsigned int octave = 63 - __builtin_clzll(value);
	struct histogram *histogram = *slot;

	if (!histogram) {
		*slot = histogram = g_new0(struct histogram, 1);
		histogram->min_ns = duration_ns;
	}
	if (!histogram->octaves[octave])
		histogram->octaves[octave] = g_new0(uint64_t, STEPS);
	histogram->octaves[octave][(value - (UINT64_C(1) << octave)) >> step_shift(octave)] +=
		count;
	histogram->count += count;
	histogram->total_ns += duration_ns * count;
	histogram->min_ns = MIN(histogram->min_ns, duration_ns);
	histogram->max_ns = MAX(histogram->max_ns, duration_ns);
}

struct histogram *histogram_copy(const struct histogram *histogram)
{
	struct histogram *copy = g_memdup2(histogram, sizeof(*histogram));

	for (size_t i = 0; copy && i < OCTAVES; i++)
		copy->octaves[i] = g_memdup2(copy->octaves[i], STEPS * sizeof(uint64_t));
	return copy;
}

void histogram_free(struct histogram *histogram)
{
	for (size_t i = 0; histogram && i < OCTAVES; i++)
		g_free(histogram->octaves[i]);
	g_free(histogram);
}

/* The middle of the first bucket by which @percent of the durations have been passed. */
static uint64_t percentile_ns(const struct histogram *histogram, unsigned int percent)
{
	uint64_t passed = 0;

	for (unsigned int octave = 0; octave < OCTAVES; octave++) {
		uint64_t width_ns = UINT64_C(1) << step_shift(octave);

		for (size_t step = 0; histogram->octaves[octave] && step < STEPS; step++) {
			uint64_t middle_ns =
				(UINT64_C(1) << octave) + step * width_ns + width_ns / 2;

			passed += histogram->octaves[octave][step];
			if (passed * 100 >= histogram->count * percent)
				return CLAMP(middle_ns, histogram->min_ns, histogram->max_ns);
		}
	}
	return histogram->max_ns;
}

void histogram_summarize(const struct histogram *histogram, struct distribution *distribution)
{
	*distribution = (struct distribution){ 0 };
	if (!histogram)
		return;
	distribution->count = histogram->count;
	distribution->total_ns = histogram->total_ns;
	distribution->p50_ns = percentile_ns(histogram, 50);
	distribution->p90_ns = percentile_ns(histogram, 90);
	distribution->p99_ns = percentile_ns(histogram, 99);
	distribution->max_ns = histogram->max_ns;
	for (size_t octave = 0; octave < OCTAVES; octave++) {
		uint64_t *bucket = &distribution->buckets[MIN(octave, DISTRIBUTION_BUCKETS - 1)];

		for (size_t step = 0; histogram->octaves[octave] && step < STEPS; step++)
			*bucket += histogram->octaves[octave][step];
	}
}
