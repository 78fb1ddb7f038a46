/* Findings in traces that a real program cannot be made to give on demand, and at scale. */
#include "script.h"

#include <malloc.h>
#include <string.h>

#define THREADS "2 thread-start; 3 thread-start; 4 thread-start;"
#define A_THEN_B "2 acquire A; 2 acquire B; 2 release B; 2 release A;"
#define B_THEN_A "3 acquire B; 3 acquire A; 3 release A; 3 release B;"
#define WINDOW SCRIPT_ATTACH "1: 1 probes-on;"
#define NEXT_WINDOW "1 probes-off; 1 probes-on;"
#define STUCK_PAIR "2 blocked B other=3; 3 blocked A other=2;"
#define SNAPSHOT "0/0 snapshot;"

/* Each finding as "severity kind reason", joined by commas. */
static void assert_verdicts(const struct result *result, const char *expected)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (size_t i = 0; i < result->finding_count; i++) {
		const struct finding *finding = result->findings[i];

		g_string_append_printf(text, "%s%s %s%s%s", i ? ", " : "",
				       severity_name(finding->severity),
				       finding_kind_name(finding->kind), finding->reason ? " " : "",
				       finding->reason ?: "");
	}
	assert_string_equal(text->str, expected);
}

static bool has_note(const struct result *result, const char *part)
{
	for (size_t i = 0; i < result->note_count; i++)
		if (strstr(result->notes[i], part))
			return true;
	return false;
}

static const struct {
	const char *name, *events, *verdicts;
} cases[] = {
	{ "both halves in one window", WINDOW A_THEN_B "2: " B_THEN_A, "error order-cycle" },
	{ "the halves in different windows", WINDOW A_THEN_B NEXT_WINDOW "2: " B_THEN_A,
	  "warning order-cycle unseen-guard" },
	{ "a loss between the halves", WINDOW A_THEN_B "3: 4 acquire C; 2 gap; " B_THEN_A,
	  "warning order-cycle unseen-guard" },
	{ "threads born in their windows",
	  WINDOW "2 thread-start;" A_THEN_B NEXT_WINDOW "2: " B_THEN_A, "error order-cycle" },
	{ "a guard released late", WINDOW A_THEN_B "2: 2 release G; 3 acquire G;" B_THEN_A,
	  "note order-cycle guarded" },
	{ "a thread that was queued on the guard before the window",
	  WINDOW "2 acquire G;" A_THEN_B "2 release G; 2: " B_THEN_A,
	  "warning order-cycle unseen-guard" },
	{ "a thread that was in sight while the other held the guard",
	  WINDOW "3 acquire C; 3 release C; 2: 2 acquire G;" A_THEN_B "2 release G; 3: " B_THEN_A,
	  "error order-cycle" },
	{ "a heap lock across a loss",
	  SCRIPT_LAUNCH THREADS "2 init 0x10 @new; 2 acquire A; 2 acquire 0x10; 2 release 0x10;"
				"2 release A; 4 gap; 3 acquire 0x10; 3 acquire A",
	  "warning order-cycle lifetime" },
	{ "a ring whose middle lock died before it closed",
	  SCRIPT_LAUNCH THREADS A_THEN_B "3 acquire B; 3 acquire C; 3 release C; 3 release B;"
					 "3 destroy B; 4 acquire C; 4 acquire A",
	  "" },
	{ "an attempt that never succeeds",
	  SCRIPT_LAUNCH THREADS A_THEN_B "3 acquire B; 3 acquire A", "error order-cycle" },
	{ "an unseen hold released in a window", WINDOW "2 release A; 2 thread-exit", "" },
	{ "a deadlock is not also a cycle",
	  SCRIPT_LAUNCH THREADS
	  "2 acquire A; 3 acquire B; 2 acquire B; 3 acquire A;" STUCK_PAIR SNAPSHOT,
	  "error deadlock cycle" },
	{ "waits of different snapshots",
	  SCRIPT_ATTACH "2 blocked B other=3;" SNAPSHOT "3 blocked A other=2;" SNAPSHOT, "" },
	{ "readers that the probes did not see",
	  SCRIPT_ATTACH "2 blocked B rwlock; 3 blocked A other=2;" SNAPSHOT, "" },
	{ "a cycle through a semaphore",
	  SCRIPT_LAUNCH THREADS A_THEN_B B_THEN_A "2 acquire A; 3 release A",
	  "warning release-unheld" },
	{ "a robust lock's dead owner",
	  SCRIPT_ATTACH "2 blocked A other=9 owner-dead robust;" SNAPSHOT, "" },
	{ "a thread that seemed to wait for itself",
	  SCRIPT_ATTACH THREADS "2 blocked A other=2;" SNAPSHOT SNAPSHOT, "" },
	{ "a custom lock, which records no owner",
	  SCRIPT_LAUNCH THREADS "2 acquire A custom; 3 acquire B custom; 2 acquire B custom;"
				"3 acquire A custom; 500000: " SNAPSHOT,
	  "error deadlock cycle" },
	{ "a custom lock taken twice",
	  SCRIPT_LAUNCH "2 acquire A custom; 2 acquire A custom; 500000: " SNAPSHOT, "" },
	{ "a mutex that a fork left locked",
	  SCRIPT_LAUNCH THREADS "7/7 process-start name=app; 7/7 thread-start forked other=2;"
				"7/7 blocked A other=3;" SNAPSHOT,
	  "error deadlock dead-owner" },
};

static void each_case_has_its_verdict(void **state G_GNUC_UNUSED)
{
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(Script) script = script_new(NULL);

		print_message("%s\n", cases[i].name);
		script_run(script, "%s", cases[i].events);
		assert_verdicts(script_finish(script), cases[i].verdicts);
	}
}

static void merged_traces_invert_by_class(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(&(struct analysis_options){ .merge = true });

	script_run(script, SCRIPT_LAUNCH A_THEN_B);
	script_begin(script, TRACE_LAUNCHED, 100);
	script_run(script, SCRIPT_LAUNCH B_THEN_A);
	assert_verdicts(script_finish(script), "note order-cycle class");
}

/* The script has the context, and no other use for its intervals here. */
static void count_deadlock(void *script, const struct finding *deadlock G_GNUC_UNUSED)
{
	GArray *intervals = ((struct script *)script)->intervals;

	g_array_set_size(intervals, intervals->len + 1);
}

static void a_deadlock_is_announced_once_it_is_certain(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script =
		script_new(&(struct analysis_options){ .on_deadlock = count_deadlock });

	script_run(script, SCRIPT_ATTACH "1 thread-start existing;" THREADS);
	for (int second = 1; second <= 6; second++) {
		script_run(script, "%d000000: " STUCK_PAIR "4 blocked C other=4;" SNAPSHOT, second);
		assert_int_equal(script->intervals->len, second < 5 ? 1 : 2);
	}
	assert_verdicts(script_finish(script), "error deadlock cycle, error deadlock self");
}

/* Lock @index of the static array @name, or with no name, of the heap. */
static void call(struct script *script, enum event_type type, uint32_t tid, const char *name,
		 uint64_t index)
{
	script_send(script, &(struct event){
				    .type = type,
				    .time_ns = ++script->now_ns,
				    .pid = 1,
				    .tid = tid,
				    .lock = (name ? (uint64_t)g_str_hash(name) << 30 : 0) +
					    64 * (index + 1),
				    .kind = LOCK_MUTEX,
				    .name = catalog_string(script->catalog, name),
				    .flags = name ? EVENT_STATIC : 0,
			    });
}

static void nest(struct script *script, uint32_t tid, const char *name, uint64_t outer,
		 uint64_t inner)
{
	call(script, EVENT_ACQUIRE, tid, name, outer);
	call(script, EVENT_ACQUIRE, tid, name, inner);
	call(script, EVENT_RELEASE, tid, name, inner);
	call(script, EVENT_RELEASE, tid, name, outer);
}

static struct script *launch(uint32_t thread_count)
{
	struct script *script = script_new(NULL);

	script_run(script, SCRIPT_LAUNCH);
	for (uint32_t i = 0; i < thread_count; i++)
		script_run(script, "%u thread-start", 2 + i);
	return script;
}

static void a_ring_needs_a_thread_for_each_step(void **state G_GNUC_UNUSED)
{
	static const struct {
		uint32_t size, threads;
		const char *verdict;
	} rings[] = {
		{ 30, 30, "error order-cycle" },
		{ 30, 29, "warning order-cycle single-thread" },
		{ 30, 8, "warning order-cycle single-thread" },
		{ 5, 8, "error order-cycle" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(rings); i++) {
		g_autoptr(Script) script = launch(rings[i].threads);
		const struct result *result;

		for (uint32_t step = 0; step < rings[i].size * rings[i].threads; step++)
			nest(script, 2 + step / rings[i].size, "ring", step % rings[i].size,
			     (step + 1) % rings[i].size);
		result = script_finish(script);
		assert_verdicts(result, rings[i].verdict);
		assert_int_equal(result->findings[0]->step_count, rings[i].size);
		assert_false(has_note(result, "bound"));
	}
}

static void a_ring_of_a_thousand_threads(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = launch(1000);

	for (uint32_t i = 0; i < 1000; i++)
		nest(script, 2 + i, "ring", i, (i + 1) % 1000);
	assert_verdicts(script_finish(script), "error order-cycle");
}

static void five_hundred_locks_held_in_both_orders(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = launch(2);
	const struct result *result;

	for (int i = 0; i < 1000; i++)
		call(script, i < 500 ? EVENT_ACQUIRE : EVENT_RELEASE, 2, "row", i % 500);
	assert_verdicts(analysis_result(script->analysis), "");
	for (int i = 0; i < 1000; i++)
		call(script, i < 500 ? EVENT_ACQUIRE : EVENT_RELEASE, 3, "row", 499 - i % 500);
	result = script_finish(script);
	assert_verdicts(result, "error order-cycle");
	assert_int_equal(result->instance_edge_total, 500 * 499);
	assert_int_equal(result->instance_edge_count, RESULT_MAX_INSTANCE_EDGES);
	assert_int_equal(result->instance_edges[0].from_lock, result->instance_edges[1].to_lock);
}

static void halves_a_million_locks_apart(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = launch(2);
	const struct result *result;

	nest(script, 2, "row", 0, 1);
	for (uint64_t i = 2; i < 1000002; i += 2)
		nest(script, 2, "row", i, i + 1);
	nest(script, 3, "row", 1, 0);
	result = script_finish(script);
	assert_verdicts(result, "error order-cycle");
	assert_true(has_note(result, "forgotten"));
}

/* Ten layers in a ring need ten threads, and each layer's edges are made by nine. */
/* The rare chain is kept as a witness of B -> C only, and the witnesses of A -> C are evicted. */
static void a_chain_recurs_after_one_of_its_edges_was_forgotten(void **state G_GNUC_UNUSED)
{
	const char *rare = "2 acquire A; 2 acquire B; 2 acquire C @rare;"
			   "2 release C; 2 release B; 2 release A";
	g_autoptr(Script) script = launch(2);

	for (uint64_t i = 0; i < 300000; i += 2) {
		nest(script, 2, "row", i, i + 1);
		if (i != 200)
			continue;
		script_run(script,
			   "2 acquire A; 2 acquire C; 2 release C; 2 release A;"
			   "3 acquire A; 3 acquire C; 3 release C; 3 release A; %s",
			   rare);
	}
	script_run(script, "%s; 3 acquire C; 3 acquire A; 3 release A; 3 release C", rare);
	assert_verdicts(script_finish(script), "error order-cycle");
}

static void a_dense_graph_hits_the_bound_and_hides_nothing_else(void **state G_GNUC_UNUSED)
{
	const int layers = 10, width = 6;
	g_autoptr(Script) script = launch(layers);
	const struct result *result;

	for (int from = 0; from < layers * width; from++)
		for (int to = 0; to < width; to++)
			for (int thread = 0; thread < layers - 1; thread++)
				nest(script, 2 + thread, "mesh", from,
				     (from / width + 1) % layers * width + to);
	/* The tenth thread is in the component, but adds no step that leads round it. */
	nest(script, 1 + layers, "mesh", 0, 1);
	for (int i = 0; i < 3; i++)
		nest(script, 2 + i, "ring", i, (i + 1) % 3);
	result = script_finish(script);
	assert_verdicts(result, "error order-cycle, warning order-cycle single-thread");
	assert_true(has_note(result, "bound"));
}

static void a_dense_graph_under_one_guard_is_within_bounds(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = launch(4);
	const struct result *result;

	for (uint32_t i = 0; i < 4 * 120 * 120; i++) {
		uint32_t tid = 2 + i % 4, from = i / 4 % 120, to = i / 4 / 120;

		call(script, EVENT_ACQUIRE, tid, "bank", 0);
		if (from != to)
			nest(script, tid, "accounts", from, to);
		call(script, EVENT_RELEASE, tid, "bank", 0);
	}
	result = script_finish(script);
	assert_verdicts(result, "note order-cycle guarded");
	assert_false(has_note(result, "bound") || has_note(result, "forgotten"));
}

static void a_missing_lock_is_asserted_only_when_known(void **state G_GNUC_UNUSED)
{
	const char *yaml = "locks: [{name: a, variable: A}]\nassert: [{at: f, holds: a}]\n";
	struct config *config;
	struct script *script;
	const struct result *result;

	assert_int_equal(config_parse("c", yaml, strlen(yaml), &config, NULL), 0);
	script = script_new(&(struct analysis_options){ .config = config });
	script_run(script,
		   WINDOW "2 checkpoint name=f; 2: 2 release A; 3: 3 acquire A; 3 release A");
	assert_verdicts(analysis_result(script->analysis), "");
	script_run(script, "200000: 2 checkpoint name=f");
	result = script_finish(script);
	assert_verdicts(result, "error assertion holds");
	assert_true(has_note(result, "c:2: some calls were not checked"));
	script_free(script);
	config_free(config);
}

static void one_stray_edge_is_one_error(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = launch(3);

	for (int i = 0; i < 20; i++)
		script_run(script,
			   "2 acquire A; 2 acquire M%1$d; 2 release M%1$d; 2 release A;"
			   "3 acquire M%1$d; 3 acquire Z; 3 release Z; 3 release M%1$d;",
			   i);
	script_run(script, "4 acquire Z; 4 acquire A");
	assert_verdicts(script_finish(script), "error order-cycle");
}

static size_t bytes_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

static void dead_threads_and_locks_are_freed_but_their_cycle_stays(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = launch(2);
	size_t early = 0;

	script_run(script, A_THEN_B B_THEN_A "2 destroy A; 2 destroy B");
	for (uint32_t tid = 10; tid < 40000; tid++) {
		call(script, EVENT_THREAD_START, tid, NULL, 0);
		call(script, EVENT_INIT, tid, NULL, tid);
		call(script, EVENT_ACQUIRE, tid, NULL, tid);
		nest(script, tid, "row", 0, 1);
		call(script, EVENT_RELEASE, tid, NULL, tid);
		call(script, EVENT_DESTROY, tid, NULL, tid);
		call(script, EVENT_THREAD_EXIT, tid, NULL, 0);
		g_array_set_size(script->intervals, 0);
		if (tid == 4000)
			early = bytes_in_use();
	}
	assert_in_range(bytes_in_use(), 0, early + (512 << 10));
	assert_verdicts(script_finish(script), "error order-cycle");
}

static void edges_count_every_attempt_across_results(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = launch(2);

	for (uint64_t count = 1; count <= 3; count++) {
		const struct result *result;

		script_run(script,
			   A_THEN_B "3 acquire B; 3 acquire A try; 3 release B; 3 release A");
		result = analysis_result(script->analysis);
		assert_int_equal(result->edge_count, 2);
		assert_int_equal(result->edges[0]->count, count);
		assert_int_equal(result->instance_edges[1].count, count);
		assert_true(result->edges[0]->blocking && !result->edges[0]->released_first);
		assert_true(!result->edges[1]->ordered && result->edges[1]->released_first);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_case_has_its_verdict),
		cmocka_unit_test(merged_traces_invert_by_class),
		cmocka_unit_test(a_deadlock_is_announced_once_it_is_certain),
		cmocka_unit_test(a_ring_needs_a_thread_for_each_step),
		cmocka_unit_test(a_ring_of_a_thousand_threads),
		cmocka_unit_test(five_hundred_locks_held_in_both_orders),
		cmocka_unit_test(halves_a_million_locks_apart),
		cmocka_unit_test(a_chain_recurs_after_one_of_its_edges_was_forgotten),
		cmocka_unit_test(a_dense_graph_hits_the_bound_and_hides_nothing_else),
		cmocka_unit_test(a_dense_graph_under_one_guard_is_within_bounds),
		cmocka_unit_test(a_missing_lock_is_asserted_only_when_known),
		cmocka_unit_test(one_stray_edge_is_one_error),
		cmocka_unit_test(dead_threads_and_locks_are_freed_but_their_cycle_stays),
		cmocka_unit_test(edges_count_every_attempt_across_results),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
