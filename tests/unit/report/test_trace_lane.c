#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "report/trace_lane.h"

#define SLICES 300

static void calls_stay_on_one_lane(void **state G_GNUC_UNUSED)
{
	struct lane lane = { 0 };

	for (uint64_t call = 0; call < 100; call++) {
		for (uint64_t wait = 0; wait < 10; wait++)
			assert_true(lane_admit(&lane, 100 * call + 5 * wait,
					       100 * call + 5 * wait + 5));
		assert_true(lane_admit(&lane, 100 * call, 100 * call + 50));
	}
	assert_true(lane_admit(&lane, 0, 10000));
}

static void admitted_slices_never_cross(void **state G_GNUC_UNUSED)
{
	for (guint32 seed = 0; seed < 100; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		uint64_t starts[SLICES], ends[SLICES];
		struct lane lane = { 0 };
		int count = 0;

		for (int i = 0; i < SLICES; i++) {
			uint64_t end = 1000 + 4 * i + g_rand_int_range(random, 0, 8);
			uint64_t start = end - g_rand_int_range(random, 0, i % 25 ? 5 : 400);

			if (!lane_admit(&lane, start, end))
				continue;
			for (int j = 0; j < count; j++)
				assert_true(ends[j] <= start ||
					    (starts[j] >= start && ends[j] <= end));
			starts[count] = start;
			ends[count++] = end;
		}
		assert_true(count > SLICES / 4);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_stay_on_one_lane),
		cmocka_unit_test(admitted_slices_never_cross),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
