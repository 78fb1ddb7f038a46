/* Seeded properties: of any events at all, and of a simulated mutex whose true history is known. */
#include "script.h"

#define THREADS 6

static const char *const stack_texts[] = { "a:1<main", "b:2<a:1<main", "c<...", "mtx_lock<d",
					   "?10" };

static uint32_t below(GRand *rand, uint32_t limit)
{
	return g_rand_int_range(rand, 0, (gint32)limit);
}

static struct event random_event(GRand *rand, struct script *script)
{
	static const char *const names[] = { NULL, NULL, NULL, "x", "futex" };
	static const uint8_t common[] = { EVENT_ACQUIRE, EVENT_RELEASE, EVENT_WAIT, EVENT_WAKE,
					  EVENT_WAIT_END };
	struct event event = { .tid = below(rand, THREADS), .other_tid = below(rand, THREADS) };

	script->now_ns += below(rand, 3) ? below(rand, 30000) : 0;
	event.time_ns = script->now_ns - (below(rand, 50) ? 0 : script->now_ns / 2);
	event.type = below(rand, 3) ? common[below(rand, sizeof(common))]
				    : below(rand, EVENT_TYPE_COUNT);
	event.pid = below(rand, 100) ? event.tid % 2 + 1 : below(rand, 3);
	event.lock = below(rand, 4) * 64;
	event.lock |= event.lock == 64 ? LOCK_ID_SHARED : 0;
	event.kind = below(rand, 20) ? event.lock / 64 % 4 + 1 : below(rand, LOCK_KIND_COUNT);
	event.value = below(rand, 2) ? below(rand, 3) : below(rand, 100000);
	event.ago_ns = below(rand, 3) ? 0 : below(rand, 200000);
	event.weight = below(rand, 4) ? EVENT_WEIGHT_ONE : below(rand, 2000);
	event.flags = below(rand, 2) ? 0 : g_rand_int(rand) & g_rand_int(rand) >> 1;
	event.name = catalog_string(script->catalog, names[below(rand, G_N_ELEMENTS(names))]);
	if (below(rand, 8))
		event.stack =
			script_stack(script, stack_texts[below(rand, G_N_ELEMENTS(stack_texts))]);
	return event;
}

static void assert_lock_adds_up(const struct lock_class *lock)
{
	uint64_t wait_ns = 0, count = 0;

	for (const struct holder *holder = lock->holders;
	     holder < lock->holders + lock->holder_count; holder++) {
		const struct holder_activity *activity = &holder->activity;
		uint64_t rows_ns = 0;

		for (size_t i = 0; i < holder->row_count; i++) {
			rows_ns += holder->rows[i]->wait_ns;
			count += holder->rows[i]->count;
		}
		assert_int_equal(rows_ns, holder->wait_ns);
		assert_true(activity->running_ns + activity->preempted_ns + activity->asleep_ns +
				    activity->blocked_ns <=
			    rows_ns);
		wait_ns += rows_ns;
	}
	assert_int_equal(wait_ns, lock->waits.total_ns);
	assert_int_equal(count, lock->waits.count);
}

static void assert_adds_up(const struct result *result)
{
	for (size_t i = 0; i < result->lock_count; i++)
		assert_lock_adds_up(result->locks[i]);
	for (size_t i = 0; i < result->unclassified_count; i++)
		assert_lock_adds_up(result->unclassified[i]);
	assert_true(result->coverage.probed_fraction >= 0 && result->coverage.probed_fraction <= 1);
}

/* Returns the total wait. */
static uint64_t run_random(uint32_t seed, bool ask_often)
{
	struct analysis_options options = { .merge = seed % 2 };
	g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
	g_autoptr(Script) script = NULL;
	const struct result *result;
	uint64_t streamed_ns = 0;

	if (seed % 3 == 0)
		options.filter = (struct filter){ .from_ns = NS_PER_MS, .to_ns = 5 * NS_PER_MS };
	script = script_new(&options);
	for (int i = 0; i < 1500; i++) {
		struct event event;

		if (i % 1000 == 0)
			script_begin(script, below(rand, 3), 5);
		event = random_event(rand, script);
		script_send(script, &event);
		if (ask_often && i % 50 == 0)
			assert_adds_up(analysis_result(script->analysis));
	}
	result = script_finish(script);
	assert_adds_up(result);
	for (guint i = 0; i < script->intervals->len; i++) {
		const struct interval *interval =
			&g_array_index(script->intervals, struct interval, i);

		assert_in_range(interval->duration_ns, 0, NS_PER_S);
		streamed_ns += interval->probed ? 0 : interval->wait_ns;
	}
	assert_int_equal(streamed_ns, result->wait_ns);
	return result->wait_ns;
}

static void any_events_are_safe_and_add_up(void **state G_GNUC_UNUSED)
{
	for (uint32_t seed = 1; seed <= 150; seed++)
		assert_int_equal(run_random(seed, true), run_random(seed, false));
}

/* A mutex that hands itself to a sleeper at random. Thread N always calls from tN. */
struct simulation {
	struct script *script;
	bool probed;
	uint32_t now_us;
	uint32_t owner;
	bool asleep[THREADS];
	uint64_t blame_us[THREADS][THREADS]; /* by waiter and holder */
};

static void simulate_call(struct simulation *sim, uint32_t tid)
{
	if (sim->probed)
		script_run(sim->script, "%u: %u acquire L @t%u", sim->now_us, tid, tid);
	if (!sim->owner) {
		sim->owner = tid;
		return;
	}
	script_run(sim->script, "%u: %u wait L @t%u", sim->now_us, tid, tid);
	sim->asleep[tid] = true;
}

static void simulate_release(struct simulation *sim, uint32_t first_choice)
{
	uint32_t tid = sim->owner;

	if (sim->probed)
		script_run(sim->script, "%u: %u release L", sim->now_us, tid);
	sim->owner = 0;
	for (uint32_t i = 0; i < THREADS && !sim->owner; i++)
		sim->owner = sim->asleep[(first_choice + i) % THREADS]
				     ? (first_choice + i) % THREADS
				     : 0;
	if (sim->owner)
		script_run(sim->script, "%u: %u wake L other=%u @t%u; %u wait-end", sim->now_us,
			   tid, sim->owner, tid, sim->owner);
	sim->asleep[sim->owner] = false;
}

static void simulate(uint32_t seed)
{
	g_autoptr(Script) script = script_new(NULL);
	g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
	struct simulation sim = { .script = script, .probed = seed % 2 };
	const struct result *result;

	script_run(script, "%s", sim.probed ? SCRIPT_LAUNCH : SCRIPT_ATTACH);
	for (int step = 0; step < 500 || sim.owner; step++) {
		uint32_t tid = step < 500 ? 1 + below(rand, THREADS - 1) : sim.owner;
		uint32_t passed_us = 1 + below(rand, 100);

		sim.now_us += passed_us;
		for (uint32_t waiter = 1; waiter < THREADS; waiter++)
			sim.blame_us[waiter][sim.owner] += sim.asleep[waiter] ? passed_us : 0;
		if (tid == sim.owner)
			simulate_release(&sim, below(rand, THREADS));
		else if (!sim.asleep[tid])
			simulate_call(&sim, tid);
	}
	result = script_finish(script);
	assert_int_equal(result->contention_count, (THREADS - 1) * (THREADS - 2));
	for (size_t i = 0; i < result->contention_count; i++) {
		const struct contention *row = result->contention[i];

		assert_int_equal(row->holder_site, sim.probed ? HOLDER_ACQUIRE : HOLDER_RELEASE);
		assert_int_equal(row->wait_ns / NS_PER_US,
				 sim.blame_us[script_function(row->waiter)[1] - '0']
					     [script_function(row->holder)[1] - '0']);
	}
}

static void blame_matches_the_true_history(void **state G_GNUC_UNUSED)
{
	for (uint32_t seed = 1; seed <= 40; seed++)
		simulate(seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_events_are_safe_and_add_up),
		cmocka_unit_test(blame_matches_the_true_history),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
