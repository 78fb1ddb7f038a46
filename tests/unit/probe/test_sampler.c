#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "probe/sampler.h"

#define LIMIT 1500.0

static double logged_per_second(double waits_per_second, double wait_ns, uint64_t threshold_ns)
{
	return wait_ns >= threshold_ns ? waits_per_second
				       : waits_per_second * wait_ns / threshold_ns;
}

static void any_storm_settles_at_the_limit(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int storm = 0; storm < 1000; storm++) {
		double rate = g_rand_double_range(random, 2 * LIMIT, 500000);
		double wait_ns = g_rand_double_range(random, 15e3, 1e6);
		uint64_t threshold_ns = 0;

		for (int period = 0; period < 8; period++)
			threshold_ns = sampler_next_threshold(
				threshold_ns, logged_per_second(rate, wait_ns, threshold_ns),
				LIMIT);
		assert_in_range(logged_per_second(rate, wait_ns, threshold_ns), LIMIT * 0.99,
				LIMIT * 1.01);
	}
}

static void sampling_stops_when_the_storm_does(void **state G_GNUC_UNUSED)
{
	uint64_t threshold_ns = 400000000;

	for (int period = 0; period < 8; period++)
		threshold_ns = sampler_next_threshold(threshold_ns, 100, LIMIT);
	assert_int_equal(threshold_ns, 0);
	assert_int_equal(sampler_next_threshold(0, LIMIT * 0.9, LIMIT), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_storm_settles_at_the_limit),
		cmocka_unit_test(sampling_stops_when_the_storm_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
