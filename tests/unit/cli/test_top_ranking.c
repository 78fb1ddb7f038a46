#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "base/clock.h"
#include "cli/top_ranking.h"

static void check_first(const struct ranking *ranking, const struct result *result, enum rank_by by,
			const char *name, double wait_ns_per_s)
{
	g_autoptr(GArray) rows = ranking_list(ranking, result, by, "");
	const struct ranked_lock *first = &g_array_index(rows, struct ranked_lock, 0);

	assert_string_equal(first->lock->name, name);
	assert_int_equal(first->wait_ns_per_s, wait_ns_per_s);
}

static void old_waiting_ages_out(void **state G_GNUC_UNUSED)
{
	struct lock_class past = { 0, "past", .waits.total_ns = 100 * NS_PER_S },
			  present = { 1, .name = "present" };
	const struct lock_class *locks[] = { &past, &present };
	struct result result = { .coverage.duration_ns = NS_PER_S,
				 .locks = locks,
				 .lock_count = 2 };
	struct ranking *ranking = ranking_new();

	check_first(ranking, &result, RANK_RECENT, "past", 100 * NS_PER_S);
	for (int i = 0; i < RANKING_SAMPLES; i++) {
		ranking_sample(ranking, &result);
		result.coverage.duration_ns += NS_PER_S;
		present.waits.total_ns += NS_PER_MS;
	}
	check_first(ranking, &result, RANK_RECENT, "present", NS_PER_MS);
	check_first(ranking, &result, RANK_TOTAL, "past", 0);
	ranking_free(ranking);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(old_waiting_ages_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
