/* Span timelines stay balanced. Times are in microseconds. */
#include "script.h"

/* "FUNCTION START-END" for each call, as they end, with ! if it was unwound. */
static void check_calls(const char *events, const char *expected)
{
	struct config config = { .spans = &(struct config_pattern){ "serve", 1 }, .span_count = 1 };
	g_autoptr(Script) script = script_new(&(struct analysis_options){ .config = &config });
	g_autoptr(GString) calls = g_string_new(NULL);

	script_run(script, SCRIPT_LAUNCH "%s; 99: 0/0 end", events);
	script_finish(script);
	for (guint i = 0; i < script->intervals->len; i++) {
		const struct interval *call = &g_array_index(script->intervals, struct interval, i);

		if (call->type == INTERVAL_SPAN)
			g_string_append_printf(calls, "%s%s %lu-%lu%s", calls->len ? ", " : "",
					       call->function, call->start_ns / NS_PER_US,
					       (call->start_ns + call->duration_ns) / NS_PER_US,
					       call->unwound ? "!" : "");
	}
	assert_string_equal(calls->str, expected);
}

#define ENTER(name, frame) "1 span-enter name=" #name " value=" #frame
#define EXIT(name, frame) "1 span-exit name=" #name " value=" #frame

static void calls_nest_and_recur(void **state G_GNUC_UNUSED)
{
	check_calls(ENTER(f, 900) "; 1: " ENTER(f, 800) "; 2: " EXIT(f, 800) "; 3: " EXIT(f, 900),
		    "f 1-2, f 0-3");
}

static void a_tail_call_ends_its_caller(void **state G_GNUC_UNUSED)
{
	check_calls(ENTER(f, 900) " @main:1; 1: " ENTER(
			    g, 900) " @main:1; 1 acquire A @g<main:1; 2: " EXIT(g, 900),
		    "g 1-2, f 0-2");
}

static void a_later_span_event_shows_an_unwind(void **state G_GNUC_UNUSED)
{
	check_calls(ENTER(f, 900) "; 1: " ENTER(g, 800) "; 5: " EXIT(f, 900), "g 1-5!, f 0-5");
	check_calls(ENTER(f, 900) "; 5: " ENTER(f, 900) "; 6: " EXIT(f, 900), "f 0-5!, f 5-6");
	check_calls(ENTER(f, 900) " @main:1; 5: " ENTER(g, 900) " @main:2; 6: " EXIT(g, 900),
		    "f 0-5!, g 5-6");
	check_calls(ENTER(f, 900) "; " ENTER(g, 800) "; 4: 1 span-exit value=850",
		    "g 0-4!, f 0-99");
}

static void a_whole_stack_or_an_exit_shows_an_unwind(void **state G_GNUC_UNUSED)
{
	check_calls(
		ENTER(f,
		      900) " @main:1; 2: 1 acquire A @x<f<main:1; 3: 1 acquire B @x<...; 4: 1 acquire C @x<main:2",
		"f 0-4!");
	check_calls(ENTER(f, 900) "; 7: 1 thread-exit", "f 0-7!");
	check_calls(ENTER(f, 900) "; 7: 1 thread-exit dying", "f 0-7");
}

static void calls_in_flight_get_both_ends(void **state G_GNUC_UNUSED)
{
	check_calls(
		"10: 0 probes-on; 1 thread-stack @read<serve<main; 12: " ENTER(g, 800) "; 13: " EXIT(
			g, 800) "; 15: " EXIT(serve, 900) "; 20: " ENTER(serve,
									 900) "; 30: 0 probes-off",
		"g 12-13, serve 10-15, serve 20-30");
	check_calls("1 thread-start; 10: 0 probes-on; 12: " ENTER(g, 800) "; 13: " EXIT(
			    g, 800) "; 15: " EXIT(f, 900),
		    "g 12-13, f 10-15");
}

static void waits_are_counted_once_in_each_function(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;

	script_run(script,
		   SCRIPT_LAUNCH "1 wait A; 5: 1 wait-end;" ENTER(f, 900) ";" ENTER(
			   f, 800) ";"
				   "10: 1 wait A; 20: 1 wait-end;" EXIT(f, 800) ";" ENTER(
					   g, 800) "; 1 wait B; 50: 0 probes-off; 60: 1 wait-end");
	result = script_finish(script);
	assert_int_equal(result->span_count, 2);
	assert_int_equal(result->spans[0].calls.count, 2);
	assert_int_equal(result->spans[0].calls.total_ns, 45 * NS_PER_US);
	assert_int_equal(result->spans[0].in_flight, 1);
	assert_int_equal(result->spans[0].wait_ns, 40 * NS_PER_US);
	assert_string_equal(result->spans[0].waits[0].lock->name, "B");
	assert_int_equal(result->spans[1].wait_ns, 30 * NS_PER_US);
}

static void a_call_in_flight_has_its_waits_as_well_as_its_time(void **state G_GNUC_UNUSED)
{
	struct config config = { .spans = &(struct config_pattern){ "serve", 1 }, .span_count = 1 };
	g_autoptr(Script) script = script_new(&(struct analysis_options){ .config = &config });
	const struct result *result;

	script_run(script, SCRIPT_LAUNCH "1: 0 probes-off; 1 wait A @serve<main; 2 thread-start;");
	script_run(script,
		   "10: 0 probes-on; 12: 2 wait A @serve<main; 20: 1 wait-end; 2 wait-end;");
	script_run(script, "21: " EXIT(serve, 900) "; 30: 0 probes-off; 2 wait A @serve<main;");
	script_run(script, "40: 2 wait-end");
	result = script_finish(script);
	assert_int_equal(result->spans[0].in_flight, 2);
	assert_int_equal(result->spans[0].calls.total_ns, (11 + 20) * NS_PER_US);
	assert_int_equal(result->spans[0].wait_ns, (10 + 8) * NS_PER_US);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_nest_and_recur),
		cmocka_unit_test(a_tail_call_ends_its_caller),
		cmocka_unit_test(a_later_span_event_shows_an_unwind),
		cmocka_unit_test(a_whole_stack_or_an_exit_shows_an_unwind),
		cmocka_unit_test(calls_in_flight_get_both_ends),
		cmocka_unit_test(waits_are_counted_once_in_each_function),
		cmocka_unit_test(a_call_in_flight_has_its_waits_as_well_as_its_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
