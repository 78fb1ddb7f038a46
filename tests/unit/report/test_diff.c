#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "analysis/analysis.h"
#include "base/clock.h"
#include "report/diff.h"

/* A trace of two locks, with an inversion between them if it has any sightings. */
struct run {
	struct trace_info trace;
	struct holder holder;
	struct lock_class a, b;
	const struct lock_class *locks[2];
	struct finding cycle;
	const struct finding *findings[1];
	struct result result;
};

static void run_init(struct run *run, double seconds, double probed, double wait_s,
		     uint64_t sightings)
{
	uint64_t wait_ns = wait_s * NS_PER_S;

	*run = (struct run){
		.holder = { .holder_site = HOLDER_UNKNOWN, .wait_ns = wait_ns },
		.a = { .name = "a", .base_name = "a", .waits.total_ns = wait_ns, .holders = &run->holder, .holder_count = 1 },
		.b = { .name = "b", .base_name = "b", .acquisitions = probed > 0 },
		.locks = { &run->a, &run->b },
		.cycle = { FINDING_ORDER_CYCLE, SEVERITY_ERROR, .count = sightings, .locks = run->locks, .lock_count = 2 },
		.findings = { &run->cycle },
		.result = {
			.traces = &run->trace,
			.trace_count = 1,
			.coverage = { .duration_ns = seconds * NS_PER_S, .probed_fraction = probed, .lock_calls = probed > 0, .complete = true },
			.locks = run->locks,
			.lock_count = 2,
			.findings = run->findings,
			.finding_count = sightings > 0,
		},
	};
}

static enum trend trend_between(const struct run *before, const struct run *after)
{
	struct diff *diff = diff_new(&before->result, &after->result);
	enum trend trend = wait_change_trend(diff->total.parts->pdata[0]);

	diff_free(diff);
	return trend;
}

/* A letter for each change: New, Fixed, Remaining; in lower case if it is not certain. */
static void check_findings(const struct run *before, const struct run *after, const char *expected)
{
	struct diff *diff = diff_new(&before->result, &after->result);
	const GArray *lists[] = { diff->new_findings, diff->gone_findings, diff->kept_findings };
	g_autoptr(GString) letters = g_string_new(NULL);

	for (size_t list = 0; list < G_N_ELEMENTS(lists); list++)
		for (size_t i = 0; i < lists[list]->len; i++)
			g_string_append_c(
				letters,
				(g_array_index(lists[list], struct finding_change, i).certain
					 ? "NFR"
					 : "nfr")[list]);
	assert_string_equal(letters->str, expected);
	diff_free(diff);
}

static void waiting_is_compared_per_measured_second(void **state G_GNUC_UNUSED)
{
	struct run before, after;

	run_init(&before, 10, 0, 5, 0);
	run_init(&after, 60, 0, 30, 0);
	assert_int_equal(trend_between(&before, &after), TREND_SAME);
	after.result.coverage.disturbed_ns = 30 * NS_PER_S;
	assert_int_equal(trend_between(&before, &after), TREND_WORSE);
	assert_int_equal(trend_between(&after, &before), TREND_BETTER);
}

static void tiny_waiting_is_no_change(void **state G_GNUC_UNUSED)
{
	struct run before, after;

	run_init(&before, 10, 0, 0.0001, 0);
	run_init(&after, 10, 0, 0.005, 0);
	assert_int_equal(trend_between(&before, &after), TREND_SAME);
}

static void absence_counts_only_with_enough_probing(void **state G_GNUC_UNUSED)
{
	struct run frequent, rare, sampled, whole;

	run_init(&frequent, 10, 1, 0, 1000);
	run_init(&rare, 10, 1, 0, 2);
	run_init(&sampled, 10, 0.05, 0, 0);
	run_init(&whole, 1, 1, 0, 0);
	check_findings(&frequent, &sampled, "F");
	check_findings(&rare, &sampled, "f");
	check_findings(&sampled, &rare, "n");
	check_findings(&rare, &whole, "f");
	whole.trace.source = TRACE_LAUNCHED;
	check_findings(&rare, &whole, "F");
	whole.result.coverage.lost_events = 1;
	check_findings(&rare, &whole, "f");
}

static void an_idle_trace_fixes_nothing(void **state G_GNUC_UNUSED)
{
	struct run busy, idle;

	run_init(&busy, 10, 1, 0, 1000);
	run_init(&idle, 10, 1, 0, 0);
	check_findings(&busy, &idle, "F");
	idle.b.acquisitions = 0;
	check_findings(&busy, &idle, "f");
}

/* Compares a rare finding with a short launch, whose one process @exits before the trace ends. */
static void check_after_launch(bool exits, const char *expected)
{
	const struct event events[] = {
		{ 0, .type = EVENT_PROCESS_START, .pid = 1, .name = "tests" },
		{ 0, .type = EVENT_PROBES_ON, .pid = 1, .flags = EVENT_FROM_START },
		{ 1, .type = EVENT_ACQUIRE, .pid = 1, .tid = 1, .kind = LOCK_MUTEX, .lock = 8 },
		{ 2, .type = EVENT_RELEASE, .pid = 1, .tid = 1, .kind = LOCK_MUTEX, .lock = 8 },
		{ 3, .type = exits ? EVENT_PROCESS_EXIT : EVENT_SNAPSHOT, .pid = exits },
		{ 3, .type = EVENT_END },
	};
	struct catalog *catalog = catalog_new();
	struct analysis *analysis = analysis_new(catalog, &(struct analysis_options){ 0 });
	struct event_sink sink = analysis_sink(analysis);
	struct run rare, launch;

	sink.begin(sink.context, &(struct trace_info){ .source = TRACE_LAUNCHED }, NULL);
	sink.events(sink.context, events, G_N_ELEMENTS(events), NULL);
	analysis_finish(analysis);
	launch.result = *analysis_result(analysis);
	run_init(&rare, 10, 1, 0, 2);
	check_findings(&rare, &launch, expected);
	analysis_free(analysis);
	catalog_free(catalog);
}

static void a_launch_that_was_cut_short_fixes_nothing(void **state G_GNUC_UNUSED)
{
	check_after_launch(true, "F");
	check_after_launch(false, "f");
}

static void a_cycle_is_followed_as_its_verdict_changes(void **state G_GNUC_UNUSED)
{
	struct run before, after;

	run_init(&before, 10, 1, 0, 5);
	run_init(&after, 10, 1, 0, 5);
	after.cycle.locks = (const struct lock_class *[]){ &after.b, &after.a };
	after.b.name = "b (moved.c:99)";
	check_findings(&before, &after, "R");
	after.cycle.kind = FINDING_DEADLOCK;
	check_findings(&before, &after, "N");
	check_findings(&after, &before, "R");
	after.cycle = (struct finding){ FINDING_ORDER_CYCLE, SEVERITY_NOTE, .locks = after.locks,
					.lock_count = 2 };
	check_findings(&before, &after, "FR");
	check_findings(&after, &before, "N");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(waiting_is_compared_per_measured_second),
		cmocka_unit_test(tiny_waiting_is_no_change),
		cmocka_unit_test(absence_counts_only_with_enough_probing),
		cmocka_unit_test(an_idle_trace_fixes_nothing),
		cmocka_unit_test(a_launch_that_was_cut_short_fixes_nothing),
		cmocka_unit_test(a_cycle_is_followed_as_its_verdict_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
