/* Which holds the replay finds, and what it calls their locks. Times are in microseconds. */
#include "script.h"

#include <string.h>

/* "TID LOCK START-END" for each hold, as they end. */
static void check_holds(const char *events, const char *expected)
{
	g_autoptr(Script) script = script_new(NULL);
	g_autoptr(GString) holds = g_string_new(NULL);

	script_run(script, "%s; 999: 0/0 end", events);
	script_finish(script);
	for (guint i = 0; i < script->intervals->len; i++) {
		const struct interval *hold = &g_array_index(script->intervals, struct interval, i);

		if (hold->type == INTERVAL_HOLD)
			g_string_append_printf(holds, "%s%u %s %lu-%lu", holds->len ? ", " : "",
					       hold->thread.tid, hold->lock->name,
					       hold->start_ns / NS_PER_US,
					       (hold->start_ns + hold->duration_ns) / NS_PER_US);
	}
	assert_string_equal(holds->str, expected);
}

static void holders_are_ordered_by_their_releases(void **state G_GNUC_UNUSED)
{
	check_holds(SCRIPT_LAUNCH "1: 1 acquire A; 2: 2 acquire A; 5: 2 release A; 9: 1 release A",
		    "2 A 2-5, 1 A 5-9");
}

static void readers_overlap_but_follow_a_writer(void **state G_GNUC_UNUSED)
{
	check_holds(SCRIPT_LAUNCH
		    "1 acquire A rwlock; 1: 2 acquire A rwlock shared; 3 acquire A rwlock shared;"
		    "4: 1 release A; 6: 2 release A; 8: 3 release A",
		    "1 A 0-4, 2 A 4-6, 3 A 4-8");
}

static void a_failed_try_holds_nothing(void **state G_GNUC_UNUSED)
{
	check_holds(SCRIPT_LAUNCH "1 acquire A try; 1 failed A; 2: 1 acquire A try; 3: 1 release A",
		    "1 A 2-3");
	check_holds(SCRIPT_LAUNCH "1 acquire A try; 5: 1 thread-exit", "");
}

static void recursion_is_one_hold(void **state G_GNUC_UNUSED)
{
	check_holds(
		SCRIPT_LAUNCH
		"1 acquire A recursive; 1: 1 acquire A recursive; 2: 1 release A; 3: 1 release A",
		"1 A 0-3");
}

static void releases_come_in_any_order(void **state G_GNUC_UNUSED)
{
	check_holds(SCRIPT_LAUNCH
		    "1 acquire A; 1: 1 acquire B; 2: 1 acquire C; 3: 1 release B; 4: 1 release A;"
		    "5: 1 release C no-effect; 6: 1 release C",
		    "1 B 1-3, 1 A 0-4, 1 C 2-6");
}

static void another_thread_may_unlock(void **state G_GNUC_UNUSED)
{
	check_holds(SCRIPT_LAUNCH "1 acquire A; 1 acquire B; 1: 1 release B; 5: 2 release A",
		    "1 B 0-1, 1 A 0-5");
	/* Before the attempt is known to have succeeded. */
	check_holds(SCRIPT_LAUNCH "1 acquire A; 5: 2 release A; 7: 1 acquire B; 8: 1 release B",
		    "1 B 7-8");
}

static void a_condition_wait_is_not_a_hold(void **state G_GNUC_UNUSED)
{
	check_holds(SCRIPT_LAUNCH "1 acquire A; 1: 1 cond-wait A; 500: 1 release A", "1 A 0-1");
	check_holds(SCRIPT_LAUNCH
		    "1 acquire A; 1: 1 cond-wait A; 400: 1 off-cpu name=futex ago=398 for=398;"
		    "500: 1 release A",
		    "1 A 0-1, 1 A 400-500");
}

static void gaps_and_windows_end_every_hold(void **state G_GNUC_UNUSED)
{
	static const char *const gaps[] = { "1 gap",
					    "0 gap",
					    "0/0 gap",
					    "0 probes-off",
					    "1 process-start exec name=next",
					    "0 process-exit" };

	for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++) {
		g_autofree char *events = g_strdup_printf(
			SCRIPT_LAUNCH
			"1 acquire A; 1 acquire B; 5: %s; 9: 1 release B; 1 release A",
			gaps[i]);

		check_holds(events, "1 A 0-5");
	}
}

static void a_hold_that_cannot_have_lasted_is_dropped(void **state G_GNUC_UNUSED)
{
	check_holds(SCRIPT_LAUNCH
		    "1 acquire A; 1 acquire B; 1 release B; 5: 2 acquire A; 6: 2 release A",
		    "1 B 0-0, 1 A 0-6, 2 A 5-6");
	check_holds(SCRIPT_LAUNCH "1 acquire A; 1 acquire B; 1 release B; 5: 2 init A",
		    "1 B 0-0, 1 A 0-5");
}

static void a_signal_handler_does_not_prove_an_acquisition(void **state G_GNUC_UNUSED)
{
	check_holds(
		SCRIPT_LAUNCH
		"2 acquire A; 1 acquire A; 1 wait A; 3: 1 wait-end interrupted; 1 acquire B; 1 release B;"
		"5: 2 release A",
		"1 B 3-3, 2 A 0-5");
}

static void a_forked_child_holds_its_own_copies(void **state G_GNUC_UNUSED)
{
	check_holds(
		SCRIPT_LAUNCH
		"1 init 0x10 @make; 1 acquire 0x10 @take; 1 acquire 0x8000000000000001 @map;"
		"1: 7/7 process-start name=app; 7/7 thread-start forked other=1; 7/0 probes-on from-start;"
		"2: 7/7 release 0x10; 3: 1 release 0x10; 4: 1 release 0x8000000000000001",
		"7 make 1-2, 1 make 0-3, 1 map 0-4");
}

static void a_lock_in_shared_memory_is_one_lock(void **state G_GNUC_UNUSED)
{
	check_holds(SCRIPT_LAUNCH
		    "1 acquire 0x8000000000000001 @a; 7/7 acquire 0x8000000000000001 @b;"
		    "4: 1 release 0x8000000000000001; 6: 7/7 release 0x8000000000000001",
		    "1 a 0-4, 7 a 4-6");
}

static void five_hundred_locks_are_held_at_once(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;

	script_run(script, SCRIPT_LAUNCH);
	for (int i = 1; i <= 500; i++)
		script_run(script, "1 acquire 0x%x @all", i * 64);
	for (int i = 1; i <= 500; i++)
		script_run(script, "2: 1 release 0x%x", i * 64);
	result = script_finish(script);
	assert_int_equal(script_lock(result, "all")->holds.total_ns, 1000 * NS_PER_US);
}

/* "NAME (INSTANCES)" for each class, by name: each is to be taken equally often. */
static void check_names(const struct config *config, const char *events, const char *expected)
{
	g_autoptr(Script) script = script_new(&(struct analysis_options){ .config = config });
	g_autoptr(GString) names = g_string_new(NULL);
	const struct result *result;

	script_run(script, SCRIPT_LAUNCH "%s; 1 checkpoint name=x", events);
	result = script_finish(script);
	for (size_t i = 0; i < result->lock_count; i++)
		g_string_append_printf(names, "%s%s (%lu)", i ? ", " : "", result->locks[i]->name,
				       result->locks[i]->instances);
	assert_string_equal(names->str, expected);
}

static void classes_are_named_by_variable_init_or_first_use(void **state G_GNUC_UNUSED)
{
	check_names(NULL, "1 init A @setup; 1 init A @setup; 1 acquire A @use", "A (1)");
	check_names(NULL, "1 init 0x10 @make:3<a; 1 init 0x20 @make:3<b; 1 acquire 0x10 @use",
		    "make (2)");
	check_names(NULL, "1 acquire 0x10 @use; 1 release 0x10; 1 acquire 0x10 @other", "use (1)");
	check_names(NULL, "2 wait 0x10 @use; 5: 2 wait-end; 1 acquire 0x10 @other", "use (1)");
	check_names(NULL, "1 acquire 0x10 @?1f00<main", "app+0x1f00 (1)");
	check_names(NULL, "1 release 0x10 spin maybe-init @make; 1 acquire 0x10 spin @use",
		    "make (1)");
	check_names(NULL, "0 probes-on; 1 release 0x10 @drop; 1 acquire 0x10 @use", "use (1)");
}

static void a_reused_address_is_a_new_lock(void **state G_GNUC_UNUSED)
{
	check_names(NULL, "1 acquire 0x10 @a; 1 release 0x10; 1 destroy 0x10; 1 acquire 0x10 @b",
		    "a (1), b (1)");
	check_names(NULL, "1 acquire 0x10 @a; 1 release 0x10; 1 acquire 0x10 rwlock @b",
		    "a (1), b (1)");
}

static void names_are_unique_whichever_comes_first(void **state G_GNUC_UNUSED)
{
	const char *both = "f [app.c:3] (1), f [app.c:9] (1)";

	check_names(NULL, "1 acquire 0x10 @f:3; 1 acquire 0x20 @f:9", both);
	check_names(NULL, "1 acquire 0x20 @f:9; 1 acquire 0x10 @f:3", both);
	check_names(NULL, "1 acquire 0x10 @F:3; 1 acquire F", "F (1), F [app.c:3] (1)");
	check_names(NULL, "1 acquire F; 1 acquire 0x10 @F:3", "F (1), F [app.c:3] (1)");
	check_names(NULL, "1 acquire 0x10 @f:3; 1 acquire 0x20 spin @f:3",
		    "f [app.c:3] (1), f [app.c:3] spin (1)");
}

static void wrappers_never_name_a_lock(void **state G_GNUC_UNUSED)
{
	static const char *const stacks[] = {
		"__gthread_mutex_lock<std::mutex::lock<std::lock_guard[std::mutex]::lock_guard",
		"std::__1::unique_lock[std::__1::mutex]::lock",
		"std::sys::unix::locks::futex_mutex::Mutex::lock_contended<std::sync::mutex::Mutex[T]::lock",
		"rocksdb::port::Mutex::Lock<rocksdb::InstrumentedMutex::LockInternal",
		"psi_mutex_lock",
		"mtx_lock",
		"g_mutex_lock",
		"absl::debian3::Mutex::LockSlow",
		"my_grab",
	};
	struct config config = { .skip_frames = &(struct config_pattern){ "my_*", 1 },
				 .skip_frame_count = 1 };

	for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++) {
		g_autofree char *events =
			g_strdup_printf("1 acquire 0x10 @%s<Cache::get<main", stacks[i]);

		check_names(&config, events, "Cache::get (1)");
	}
	check_names(NULL, "1 acquire 0x10 @Table[std::mutex]::get<main",
		    "Table<std::mutex>::get (1)");
	check_names(NULL, "1 acquire 0x10 @test_pthread_mutex_use<main",
		    "test_pthread_mutex_use (1)");
	check_names(NULL, "1 acquire 0x10 @mtx_lock<...", "mtx_lock (1)");
}

static void coverage_counts_the_probed_time(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;

	script_run(
		script, SCRIPT_ATTACH
		"7/7 process-start name=child; 5: 7/0 probes-on from-start;"
		"10: 0 probes-on; 1 acquire A @f; 1 release A; 1 acquire A @f<...; 35: 0 probes-off;"
		"1 gap value=3; 0/0 gap value=4; 0/0 note name=x; 0/0 note name=x; 100: 0/0 snapshot");
	result = script_finish(script);
	assert_true(result->processes[0].probed_fraction == 0.25);
	assert_true(result->processes[1].probed_fraction == 1);
	assert_true(result->coverage.probed_fraction == 0.625);
	assert_int_equal(result->coverage.events, 13);
	assert_int_equal(result->coverage.lost_events, 7);
	assert_int_equal(result->coverage.acquire_stacks, 2);
	assert_int_equal(result->coverage.rooted_stacks, 1);
	assert_false(result->coverage.complete);
	assert_string_equal(result->notes[0], "x");
	assert_true(result->note_count == 1 || strcmp(result->notes[1], "x") != 0);
}

static void check_note(double overhead_percent, const char *events, const char *expected)
{
	g_autoptr(Script) script = script_new(NULL);

	script_begin(script, TRACE_ATTACHED, overhead_percent);
	script_run(script, SCRIPT_ATTACH "%s", events);
	assert_non_null(strstr(script_finish(script)->notes[0], expected));
}

static void notes_say_what_was_not_seen(void **state G_GNUC_UNUSED)
{
	check_note(0, "", "--overhead 0");
	check_note(5, "", "no probe was set");
	check_note(5, "0 probes-on", "idle or hung");
	check_note(5, "0 probes-on; 1 acquire A; 2 wait 0x10 rust-mutex @f; 9: 2 wait-end",
		   ": rust-mutex.");
}

static void assert_note(const struct result *result, const char *text)
{
	for (size_t i = 0; i < result->note_count; i++) {
		if (strstr(result->notes[i], text))
			return;
	}
	fail_msg("no note says %s", text);
}

static void a_thread_that_never_releases_is_cut_off(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);

	for (int i = 1; i <= 5000; i++)
		script_run(script, "1 acquire A recursive");
	assert_note(script_finish(script), "held more than 4096");
}

static void idle_locks_make_room_and_held_ones_stay(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	struct event init = { .type = EVENT_INIT, .pid = 1, .tid = 2, .kind = LOCK_MUTEX };
	const struct result *result;

	script_run(script, SCRIPT_LAUNCH "1 acquire 0x8 @kept; 1 checkpoint name=x");
	for (init.lock = 64; init.lock <= 64 * 1300000; init.lock += 64)
		script_send(script, &init);
	script_run(script, "7: 1 release 0x8");
	result = script_finish(script);
	assert_int_equal(script_lock(result, "kept")->holds.total_ns, 7 * NS_PER_US);
	assert_note(result, "forgotten");
}

static void endless_processes_are_added_up_by_program(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;

	for (int pid = 1; pid <= 16000; pid++)
		script_run(
			script,
			"%d/0 process-start name=app; %d/1 acquire A; %d/1 release A; %d/0 process-exit",
			pid, pid, pid, pid);
	result = script_finish(script);
	assert_string_equal(result->locks[0]->name, "A");
	assert_int_equal(result->locks[0]->acquisitions, 1000);
	assert_int_equal(result->coverage.lock_calls, 32000);
	assert_note(result, "added up by program");
	assert_note(result, "first 10000 processes");
}

static void name_event(void *context, const struct event *event, const struct lock_class *lock)
{
	struct script *script = context;

	assert_string_equal(lock->name, "make");
	g_array_append_vals(script->intervals, &(struct interval){ .start_ns = event->time_ns }, 1);
}

static void events_are_passed_on_through_the_filter(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(&(struct analysis_options){
		.filter = { .lock = "make", .thread = "1" }, .on_event = name_event });

	script_run(script, SCRIPT_LAUNCH
		   "1: 1 init 0x10 @make; 1 init A; 2 init 0x20 @make; 2: 1 destroy 0x10");
	assert_int_equal(script->intervals->len, 2);
	assert_int_equal(g_array_index(script->intervals, struct interval, 1).start_ns,
			 2 * NS_PER_US);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(holders_are_ordered_by_their_releases),
		cmocka_unit_test(readers_overlap_but_follow_a_writer),
		cmocka_unit_test(a_failed_try_holds_nothing),
		cmocka_unit_test(recursion_is_one_hold),
		cmocka_unit_test(releases_come_in_any_order),
		cmocka_unit_test(another_thread_may_unlock),
		cmocka_unit_test(a_condition_wait_is_not_a_hold),
		cmocka_unit_test(gaps_and_windows_end_every_hold),
		cmocka_unit_test(a_hold_that_cannot_have_lasted_is_dropped),
		cmocka_unit_test(a_signal_handler_does_not_prove_an_acquisition),
		cmocka_unit_test(a_forked_child_holds_its_own_copies),
		cmocka_unit_test(a_lock_in_shared_memory_is_one_lock),
		cmocka_unit_test(five_hundred_locks_are_held_at_once),
		cmocka_unit_test(classes_are_named_by_variable_init_or_first_use),
		cmocka_unit_test(a_reused_address_is_a_new_lock),
		cmocka_unit_test(names_are_unique_whichever_comes_first),
		cmocka_unit_test(wrappers_never_name_a_lock),
		cmocka_unit_test(coverage_counts_the_probed_time),
		cmocka_unit_test(notes_say_what_was_not_seen),
		cmocka_unit_test(a_thread_that_never_releases_is_cut_off),
		cmocka_unit_test(idle_locks_make_room_and_held_ones_stay),
		cmocka_unit_test(endless_processes_are_added_up_by_program),
		cmocka_unit_test(events_are_passed_on_through_the_filter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
