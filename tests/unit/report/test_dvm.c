#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "report/format.h"

#define WAITS 20000

extern const struct format dvm_format;

static const struct lock_class mutex = { .name = "lock", .kind = LOCK_MUTEX };

/* The log of @count waits like @wait, at a threshold of 10 ms. */
static char *log_of(struct interval wait, int count)
{
	char *text;
	size_t size;
	struct format_options options = { .out = open_memstream(&text, &size),
					  .threshold_ns = 10 * NS_PER_MS };
	void *state = dvm_format.start(&options);

	wait.thread = (struct thread_ref){ 10, 11, "worker" };
	wait.process = "demo";
	wait.lock = &mutex;
	dvm_format.trace(state, &(struct trace_info){ .start_epoch_ns = 1700000000 * NS_PER_S });
	while (count--)
		dvm_format.interval(state, &wait);
	dvm_format.free(state);
	fclose(options.out);
	return text;
}

static void a_line_is_as_logcat_has_it(void **state G_GNUC_UNUSED)
{
	g_autofree char *log = log_of((struct interval){ .duration_ns = 250 * NS_PER_MS }, 1);

	assert_string_equal(
		log,
		"11-14 22:13:20.250    10    11 I dvm_lock_sample: [demo,0,worker,250,,0,,0,100]\n");
}

/* Whatever the tracer's own sampling, the lines and their percent give back the number of waits. */
static void the_sample_is_unbiased(void **state G_GNUC_UNUSED)
{
	static const struct {
		uint64_t duration_us;
		uint32_t stands_for;
		long percent;
	} cases[] = {
		{ 10000, 1, 100 }, { 2590, 1, 25 }, { 2500, 2, 25 },
		{ 9000, 4, 25 },   { 9000, 3, 33 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct interval wait = { .duration_ns = cases[i].duration_us * NS_PER_US,
					 .weight = cases[i].stands_for * EVENT_WEIGHT_ONE };
		g_autofree char *log = log_of(wait, WAITS);
		uint64_t estimate = 0;

		for (char *rest = log, *line; *(line = strsep(&rest, "\n"));) {
			assert_int_equal(strtol(strrchr(line, ',') + 1, NULL, 10),
					 cases[i].percent);
			estimate += 100;
		}
		assert_in_range(estimate / cases[i].percent / cases[i].stands_for, 0.96 * WAITS,
				1.04 * WAITS);
	}
}

static void only_contention_of_one_percent_is_logged(void **state G_GNUC_UNUSED)
{
	const struct interval others[] = {
		{ .duration_ns = 99 * NS_PER_US },
		{ .duration_ns = NS_PER_S, .probed = true },
		{ .duration_ns = NS_PER_S, .type = INTERVAL_HOLD },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
		g_autofree char *log = log_of(others[i], WAITS);

		assert_string_equal(log, "");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_line_is_as_logcat_has_it),
		cmocka_unit_test(the_sample_is_unbiased),
		cmocka_unit_test(only_contention_of_one_percent_is_logged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
