#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "capture/queue.h"

#define STEPS 3

struct record {
	uint64_t times_ns[STEPS];
	uint64_t number;
};

static void every_step_comes_out_in_time_order(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct queue *queue = queue_new();
	uint64_t last_ns = 0, last_number = 0, time_ns, steps = 0;
	const struct queued *item;

	for (uint64_t number = 0; number < 5000; number++) {
		struct record record = { .number = number };

		for (int step = 0; step < STEPS; step++)
			record.times_ns[step] = (step ? record.times_ns[step - 1] : 0) +
						g_rand_int_range(random, 1, 500);
		queue_push(queue, record.times_ns[0], 0, &record, sizeof(record));
	}
	for (; (item = queue_peek(queue, UINT64_MAX, &time_ns)); steps++) {
		const struct record *record = (const void *)item->record;

		assert_int_equal(time_ns, record->times_ns[item->step]);
		assert_true(time_ns > last_ns ||
			    (time_ns == last_ns && record->number > last_number));
		last_ns = time_ns;
		last_number = record->number;
		queue_advance(queue, item->step + 1 < STEPS ? record->times_ns[item->step + 1] : 0);
	}
	assert_int_equal(steps, 5000 * STEPS);
	assert_int_equal(queue_bytes(queue), 0);
	queue_free(queue);
}

static void a_record_waits_until_it_is_due(void **state G_GNUC_UNUSED)
{
	struct queue *queue = queue_new();
	uint64_t time_ns;

	queue_push(queue, 100, 7, "", 1);
	assert_null(queue_peek(queue, 99, &time_ns));
	assert_int_equal(queue_peek(queue, 100, &time_ns)->type, 7);
	queue_free(queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_step_comes_out_in_time_order),
		cmocka_unit_test(a_record_waits_until_it_is_due),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
