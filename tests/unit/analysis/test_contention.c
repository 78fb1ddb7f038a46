/* How waits are measured and blamed. Expected values are in microseconds. */
#include "script.h"

/* "WAITER<-SITE HOLDER TIME/COUNT" for each row, longest first. */
static void assert_rows(const struct result *result, const char *expected)
{
	g_autoptr(GString) rows = g_string_new(NULL);

	for (size_t i = 0; i < result->contention_count; i++) {
		const struct contention *row = result->contention[i];

		g_string_append_printf(
			rows, "%s%s<-%s %lu/%lu", i ? ", " : "", script_function(row->waiter),
			script_function(row->holder) ?: holder_site_name(row->holder_site),
			row->wait_ns / NS_PER_US, row->count);
	}
	assert_string_equal(rows->str, expected);
}

static void check_rows(const char *events, const char *expected)
{
	g_autoptr(Script) script = script_new(NULL);

	script_run(script, "%s", events);
	assert_rows(script_finish(script), expected);
}

static void a_chain_of_wakes_blames_the_slow_holder(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;
	const struct lock_class *lock;

	script_run(script, SCRIPT_ATTACH
		   "100: 2 wait L @get; 200: 3 wait L @get;"
		   "1000: 1 wake L other=2 @slow; 1010: 2 wait-end; 1011: 2 wake L other=3 @quick;"
		   "1020: 3 wait-end");
	result = script_finish(script);
	assert_rows(result, "get<-slow 1700/2, get<-none 29/0, get<-quick 1/0");
	lock = script_lock(result, "L");
	assert_int_equal(lock->waits.total_ns, 1730 * NS_PER_US);
	assert_int_equal(lock->waits.max_ns, 910 * NS_PER_US);
	assert_int_equal(lock->holders[0].holder_site, HOLDER_RELEASE);
	assert_int_equal(lock->holders[0].thread.tid, 1);
}

static void probes_give_the_acquire_site(void **state G_GNUC_UNUSED)
{
	check_rows(
		SCRIPT_LAUNCH
		"1 acquire L @take; 10: 2 acquire L @get; 2 wait L @get;"
		"100: 1 release L @drop; 102: 1 wake L other=2 @drop; 110: 2 wait-end; 2 release L",
		"get<-take 92/1, get<-none 8/0");
}

static void a_holder_that_barges_in_is_charged_too(void **state G_GNUC_UNUSED)
{
	check_rows(SCRIPT_LAUNCH
		   "1 acquire L @first; 2 acquire L @get; 2 wait L @get;"
		   "3 acquire L @put; 3 wait L @put; 10: 1 release L; 1 wake L other=2;"
		   "15: 4 acquire L @barge; 20: 2 wait-end; 22: 2 wait L @get;"
		   "100: 4 release L; 4 wake L other=2; 4 wake L other=3; 2 wait-end; 3 wait-end",
		   "put<-barge 85/1, get<-barge 80/1, get<-first 10/0, put<-first 10/0, "
		   "get<-none 10/0, put<-none 5/0");
}

static void sleeps_of_one_call_are_one_wait(void **state G_GNUC_UNUSED)
{
	/* A signal. */
	check_rows(SCRIPT_ATTACH "2 wait L @get; 500: 2 wait-end interrupted; 600: 2 wait L @get;"
				 "1000: 1 wake L other=2 @slow; 2 wait-end",
		   "get<-slow 1000/1");
	/* A lost race. */
	check_rows(SCRIPT_ATTACH "2 wait L @get; 500: 1 wake L other=2 @slow; 2 wait-end;"
				 "503: 2 wait L @get; 1000: 1 wake L other=2 @slow; 2 wait-end",
		   "get<-slow 997/1");
	/* Two calls. */
	check_rows(SCRIPT_ATTACH "2 wait L @get; 500: 1 wake L other=2 @slow; 2 wait-end;"
				 "600: 2 wait L @get; 1000: 1 wake L other=2 @slow; 2 wait-end",
		   "get<-slow 900/2");
}

static void a_wait_that_times_out_blames_the_owner(void **state G_GNUC_UNUSED)
{
	check_rows(SCRIPT_LAUNCH
		   "1 acquire L @take; 2 acquire L timed @get;"
		   "2 wait L timed other=1 @get; 50: 2 wait-end interrupted; 2 failed L",
		   "get<-take 50/1");
	check_rows(SCRIPT_ATTACH "2 wait L timed other=1 @get; 50: 2 wait-end interrupted",
		   "get<-unknown 50/1");
}

static void sampled_waits_are_told_late_and_weighted(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;

	script_run(script, SCRIPT_ATTACH
		   "100: 2 wait L ago=100 @get; 1 wake L other=2 @slow; 2 wait-end;"
		   "102: 3 wait L ago=12 weight=2560 @put; 2 wake L other=3 @quick; 3 wait-end");
	result = script_finish(script);
	assert_rows(result, "get<-slow 100/1, put<-slow 100/10, put<-quick 20/0");
	assert_int_equal(result->coverage.sampled_waits, 1);
}

static void a_sampled_wait_goes_to_the_holder_at_its_instant(void **state G_GNUC_UNUSED)
{
	check_rows(
		SCRIPT_ATTACH
		"10: 2 wait L weight=512 for=40 @get; 20: 3 wait L weight=512 for=30 @put;"
		"60: 1 wake L other=2 @slow; 2 wait-end; 70: 2 wake L other=3 @quick; 3 wait-end",
		"get<-slow 100/2, put<-slow 100/2");
}

static void fractional_weights_are_unbiased(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);

	for (int i = 1; i <= 100; i++)
		script_run(
			script,
			"%d: 2 wait L ago=10 weight=320 @get; 1 wake L other=2 @slow; 2 wait-end",
			i * 100);
	assert_rows(script_finish(script), "get<-slow 1250/125");
}

static void a_slow_reader_is_blamed_among_quick_ones(void **state G_GNUC_UNUSED)
{
	check_rows(
		SCRIPT_LAUNCH
		"1 acquire L rwlock shared @scan; 2 acquire L rwlock @write;"
		"2 wait L rwlock @write; 40: 3 acquire L rwlock shared @peek; 42: 3 release L rwlock;"
		"99: 3 acquire L rwlock shared @peek; 100: 1 release L rwlock; 101: 3 release L rwlock;"
		"3 wake L rwlock other=2; 2 wait-end",
		"write<-scan 100/1, write<-peek 1/0");
}

static void spins_are_timed_by_the_probes(void **state G_GNUC_UNUSED)
{
	check_rows(SCRIPT_LAUNCH
		   "1 acquire L spin @slow; 10: 2 acquire L spin @a; 20: 3 acquire L spin @b;"
		   "100: 1 release L spin; 105: 3 release L spin; 107: 2 release L spin;"
		   "200: 2 acquire L spin @a; 201: 2 release L spin",
		   "a<-slow 90/1, b<-slow 80/1, a<-b 5/0");
	check_rows(SCRIPT_LAUNCH
		   "1 acquire L custom @slow; 1 acquired L custom; 10: 2 acquire L custom @a;"
		   "100: 1 release L custom; 103: 2 acquired L custom",
		   "a<-slow 90/1, a<-none 3/0");
	/* One whose probe is hit again. */
	check_rows(SCRIPT_LAUNCH
		   "1 acquire L spin @slow; 10: 2 acquire L spin @a; 100: 1 release L spin;"
		   "101: 2 acquire L spin @a; 2 release L spin",
		   "a<-slow 90/1");
	/* One that is still spinning. */
	check_rows(SCRIPT_LAUNCH
		   "1 acquire L spin @slow; 1 acquire M @x; 10: 2 acquire L spin @a; 50: 0/0 end",
		   "a<-slow 40/1");
}

static void a_custom_lock_that_sleeps_is_counted_once(void **state G_GNUC_UNUSED)
{
	check_rows(
		SCRIPT_LAUNCH
		"1 acquire 0x100 custom @slow; 10: 2 acquire 0x100 custom @get;"
		"2 wait 0x104 futex @get; 100: 1 release 0x100 custom; 1 wake 0x104 futex other=2;"
		"2 wait-end; 2 acquired 0x100 custom",
		"get<-slow 90/1");
}

static void a_retake_is_contention_and_its_condition_is_not(void **state G_GNUC_UNUSED)
{
	check_rows(
		SCRIPT_LAUNCH
		"2 acquire L @pop; 2 cond-wait L @pop; 5000: 1 acquire L @push;"
		"5010: 2 wait L @pop; 5100: 1 release L; 1 wake L other=2; 2 wait-end; 5101: 2 release L",
		"pop<-push 90/1");
	/* When the retake came is not known, so none of the wait behind it is "none". */
	check_rows(SCRIPT_LAUNCH "2 acquire L @outer; 2 cond-wait L @pop; 5000: 1 acquire L @push;"
				 "1 wait L @push; 5100: 2 release L; 2 wake L other=1; 1 wait-end",
		   "push<-pop 100/1");
}

static void disturbed_time_is_kept_apart(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;

	script_run(script,
		   SCRIPT_ATTACH "2 wait L @get; 30: 0 disturbed-begin; 40: 3 wait L @put;"
				 "45: 1 wake L other=3 @slow; 3 wait-end; 50: 0 disturbed-end;"
				 "100: 1 wake L other=2 @slow; 2 wait-end");
	result = script_finish(script);
	assert_rows(result, "get<-slow 80/1");
	assert_int_equal(script_lock(result, "L")->probed_wait_ns, 25 * NS_PER_US);
	assert_int_equal(result->coverage.disturbed_ns, 20 * NS_PER_US);
}

static void open_waits_are_listed_and_asking_changes_nothing(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;

	script_run(script,
		   SCRIPT_ATTACH "1 thread-start existing name=owner;"
				 "2 wait L existing other=1 @get; 3 wait M @put; 70: 0/0 snapshot");
	for (int i = 0; i < 2; i++) {
		result = analysis_result(script->analysis);
		assert_rows(result, "get<-unknown 70/1, put<-unknown 70/1");
		assert_int_equal(script_lock(result, "M")->waiting_now, 1);
	}
	script_run(script, "80: 1 wake M other=3 @slow; 3 wait-end; 100: 0/0 end");
	result = script_finish(script);
	assert_rows(result, "get<-unknown 100/1, put<-slow 80/1");
	assert_int_equal(script_lock(result, "M")->waiting_now, 0);
	assert_int_equal(script_lock(result, "L")->waiting_now, 1);
	assert_int_equal(result->open_wait_count, 1);
	assert_string_equal(result->open_waits[0].owner.name, "owner");
	assert_true(result->open_waits[0].older_than_trace);
}

static void a_gap_ends_a_wait_until_a_snapshot_finds_it(void **state G_GNUC_UNUSED)
{
	check_rows(SCRIPT_ATTACH "2 wait L @get; 10: 0/0 gap value=5; 900: 0/0 end",
		   "get<-unknown 10/1");
	check_rows(SCRIPT_ATTACH "2 wait L @get; 10: 0/0 gap; 100: 2 blocked L @get; 900: 0/0 end",
		   "get<-unknown 810/2");
}

static void activity_covers_only_the_time_that_others_waited(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct holder_activity *activity;

	script_run(
		script, SCRIPT_ATTACH
		"1000: 2 wait L @get; 1100: 1 off-cpu ago=600 for=600 name=read @load;"
		"1400: 1 off-cpu ago=300 for=300 name=fsync @save; 1450: 1 off-cpu ago=50 for=50 preempted;"
		"1700: 1 off-cpu M ago=200 for=200; 2000: 1 wake L other=2 @slow; 2 wait-end");
	activity = &script_lock(script_finish(script), "L")->holders[0].activity;
	assert_in_range(activity->running_ns, 349990, 350010);
	assert_in_range(activity->preempted_ns, 49990, 50010);
	assert_in_range(activity->asleep_ns, 399990, 400010);
	assert_in_range(activity->blocked_on_ns, 199990, 200010);
	assert_in_range(activity->sleep_call_ns, 299990, 300010);
	assert_string_equal(activity->sleep_call, "fsync");
	assert_string_equal(script_function(activity->sleep_site), "save");
	assert_string_equal(activity->blocked_on->name, "M");
}

static void dropped_intervals_are_not_called_running(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct holder_activity *activity;

	script_run(script,
		   SCRIPT_ATTACH "2 wait L @get; 100: 1 off-cpu ago=25 for=25 name=read after-gap;"
				 "1 wake L other=2 @slow");
	activity = &script_lock(script_finish(script), "L")->holders[0].activity;
	assert_int_equal(activity->running_ns, 0);
	assert_int_equal(activity->asleep_ns, 25 * NS_PER_US);
}

static void a_holder_is_one_site_whatever_its_callers(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct lock_class *lock;

	script_run(script,
		   SCRIPT_ATTACH "2 wait L @a; 30: 1 wake L other=2 @fill:7<x; 2 wait-end;"
				 "100: 2 wait L @b; 140: 3 wake L other=2 @fill:7<y; 2 wait-end;"
				 "200: 2 wait L @c; 250: 1 wake L other=2 @fill:9<x; 2 wait-end");
	lock = script_lock(script_finish(script), "L");
	assert_int_equal(lock->holder_count, 2);
	assert_int_equal(lock->holders[0].wait_ns, 70 * NS_PER_US);
	assert_int_equal(lock->holders[0].row_count, 2);
	assert_int_equal(lock->holders[0].thread.tid, 3);
	assert_ptr_equal(lock->holders[0].site.stack, script_stack(script, "fill:7<y"));
}

static void unclassified_waits_are_listed_apart(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);
	const struct result *result;

	script_run(script, SCRIPT_ATTACH "2 wait 0x10 futex @park; 70: 0/0 end");
	result = script_finish(script);
	assert_int_equal(result->lock_count + result->open_wait_count + result->wait_ns, 0);
	assert_int_equal(result->unclassified_count, 1);
	assert_int_equal(result->unclassified[0]->waits.total_ns, 70 * NS_PER_US);
}

static void a_futex_that_is_never_idle_can_still_be_classified(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(NULL);

	script_run(script, SCRIPT_ATTACH "2 wait 0x10 futex @a; 10: 3 wait 0x10 python-lock @b;"
					 "20: 1 wake 0x10 futex other=2 @x; 2 wait-end;"
					 "50: 2 wake 0x10 python-lock other=3 @y; 3 wait-end");
	assert_rows(script_finish(script), "b<-y 40/1");
}

static void check_filter(struct filter filter, const char *expected)
{
	g_autoptr(Script) script = script_new(&(struct analysis_options){ .filter = filter });

	script_run(
		script, SCRIPT_ATTACH
		"2 thread-start name=worker; 7/7 process-start name=db;"
		"2 wait Big @a; 3 wait Big @b; 7/8 wait Small @c; 10: 7/7 wake Small other=8 @y; 7/8 wait-end;"
		"90: 1 wake Big other=2 @x; 2 wait-end; 100: 1 wake Big other=3 @x; 3 wait-end");
	assert_rows(script_finish(script), expected);
}

static void filters_narrow_the_rows(void **state G_GNUC_UNUSED)
{
	check_filter((struct filter){ .lock = "Sm*" }, "c<-y 10/1");
	check_filter((struct filter){ .thread = "work*" }, "a<-x 90/1");
	check_filter((struct filter){ .thread = "3" }, "b<-x 100/1");
	check_filter((struct filter){ .process = "db" }, "c<-y 10/1");
	check_filter((struct filter){ .top = 1 }, "b<-x 100/1, a<-x 90/1");
	check_filter((struct filter){ .from_ns = 50000, .to_ns = 95000 }, "b<-x 45/1, a<-x 40/1");
}

static void traces_merge_by_class(void **state G_GNUC_UNUSED)
{
	g_autoptr(Script) script = script_new(&(struct analysis_options){ .merge = true });
	const struct result *result;

	for (int pid = 10; pid <= 20; pid += 10) {
		script_begin(script, TRACE_ATTACHED, 0);
		script_run(
			script,
			"%d/1 process-start name=app; %d/2 wait 0x%d @get:3; %d: %d/1 wake other=2 @slow; %d/2 wait-end; 0/0 end",
			pid, pid, pid, pid, pid, pid);
	}
	result = script_finish(script);
	assert_rows(result, "get<-slow 30/2");
	assert_int_equal(result->locks[0]->instances, 2);
	assert_int_equal(result->contention[0]->share_count, 2);
	assert_int_equal(result->contention[0]->shares[1].wait_ns, 20 * NS_PER_US);
	assert_int_equal(result->coverage.duration_ns, 30 * NS_PER_US);
}

static void thousands_of_waiters_add_up(void **state G_GNUC_UNUSED)
{
	const uint64_t count = 20000;
	g_autoptr(Script) script = script_new(NULL);
	const struct distribution *waits;

	for (uint64_t tid = 1; tid <= count; tid++)
		script_run(script, "%lu wait L @get", tid);
	for (uint64_t tid = 1; tid <= count; tid++)
		script_run(script, "%lu: %lu wake L other=%lu @put; %lu wait-end", tid, tid - 1,
			   tid, tid);
	waits = &script_lock(script_finish(script), "L")->waits;
	assert_int_equal(waits->total_ns, count * (count + 1) / 2 * NS_PER_US);
	assert_in_range(waits->p50_ns, count * 490, count * 510);
	assert_in_range(waits->p90_ns, count * 882, count * 918);
	assert_in_range(waits->p99_ns, count * 970, count * 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chain_of_wakes_blames_the_slow_holder),
		cmocka_unit_test(probes_give_the_acquire_site),
		cmocka_unit_test(a_holder_that_barges_in_is_charged_too),
		cmocka_unit_test(sleeps_of_one_call_are_one_wait),
		cmocka_unit_test(a_wait_that_times_out_blames_the_owner),
		cmocka_unit_test(sampled_waits_are_told_late_and_weighted),
		cmocka_unit_test(a_sampled_wait_goes_to_the_holder_at_its_instant),
		cmocka_unit_test(fractional_weights_are_unbiased),
		cmocka_unit_test(a_slow_reader_is_blamed_among_quick_ones),
		cmocka_unit_test(spins_are_timed_by_the_probes),
		cmocka_unit_test(a_custom_lock_that_sleeps_is_counted_once),
		cmocka_unit_test(a_retake_is_contention_and_its_condition_is_not),
		cmocka_unit_test(disturbed_time_is_kept_apart),
		cmocka_unit_test(open_waits_are_listed_and_asking_changes_nothing),
		cmocka_unit_test(a_gap_ends_a_wait_until_a_snapshot_finds_it),
		cmocka_unit_test(activity_covers_only_the_time_that_others_waited),
		cmocka_unit_test(dropped_intervals_are_not_called_running),
		cmocka_unit_test(a_holder_is_one_site_whatever_its_callers),
		cmocka_unit_test(unclassified_waits_are_listed_apart),
		cmocka_unit_test(a_futex_that_is_never_idle_can_still_be_classified),
		cmocka_unit_test(filters_narrow_the_rows),
		cmocka_unit_test(traces_merge_by_class),
		cmocka_unit_test(thousands_of_waiters_add_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
