/*
 * Cycle verdicts on small random lock programs, against a search of all their interleavings. One
 * harmless run must give an error whenever some interleaving deadlocks, and for programs that nest
 * their locks, only then. No view of a safe program through windows and gaps may give one.
 */
#include "script.h"

#include <stdlib.h>

#define MAX_THREADS 4
#define MAX_OPS 12
#define PLACES (MAX_OPS + 1)
#define LOCKS 6
#define READER_LOCK 4 /* an rwlock that prefers readers */
#define WRITER_LOCK 5 /* and one that prefers writers */
#define FIRST_TID 10

struct op {
	int lock;
	bool release, shared, try;
};

struct program {
	int thread_count;
	bool nested; /* it releases in reverse order, and makes no try */
	int length[MAX_THREADS];
	struct op ops[MAX_THREADS][MAX_OPS];
	/* As bits by lock: what a thread holds before each op. */
	unsigned held[MAX_THREADS][MAX_OPS + 1], written[MAX_THREADS][MAX_OPS + 1];
};

static void append(struct program *program, int thread, struct op op)
{
	int at = program->length[thread]++;
	unsigned bit = 1U << op.lock, *held = program->held[thread];
	unsigned *written = program->written[thread];

	program->ops[thread][at] = op;
	held[at + 1] = held[at] ^ bit;
	written[at + 1] = op.release || op.shared ? written[at] & ~bit : written[at] | bit;
}

/* With @guarded, most nests begin with lock 0. */
static void generate_thread(struct program *program, int thread, GRand *rand, bool guarded)
{
	int acquisitions = g_rand_int_range(rand, 2, MAX_OPS / 2 + 1);
	int stack[MAX_OPS], depth = 0;

	for (;;) {
		unsigned held = program->held[thread][program->length[thread]];
		struct op op = { .lock = g_rand_int_range(rand, 0, LOCKS) };

		if (!held && !acquisitions)
			return;
		if (!held && guarded && g_rand_int_range(rand, 0, 8))
			op.lock = 0;
		op.release = held & 1U << op.lock;
		if (op.release && program->nested)
			op.lock = stack[--depth];
		else if (op.release && guarded && op.lock == 0 && held != 1)
			continue;
		if (!op.release) {
			if (!acquisitions || __builtin_popcount(held) == 3)
				continue;
			acquisitions--;
			op.shared = op.lock >= READER_LOCK && g_rand_int_range(rand, 0, 3);
			op.try = !program->nested && !g_rand_int_range(rand, 0, 8);
			stack[depth++] = op.lock;
		}
		append(program, thread, op);
	}
}

static struct program generate(GRand *rand)
{
	struct program program = { .thread_count = g_rand_int_range(rand, 2, MAX_THREADS + 1) };
	bool guarded = g_rand_boolean(rand);

	program.nested = g_rand_boolean(rand);
	for (int thread = 0; thread < program.thread_count; thread++)
		generate_thread(&program, thread, rand, guarded);
	return program;
}

/* The threads, as bits, that keep @thread from its next op; with @writer_waits, at worst. */
static unsigned blockers(const struct program *program, const int *at, int thread,
			 bool writer_waits)
{
	const struct op *op = &program->ops[thread][at[thread]];
	unsigned threads = 0;

	if (at[thread] == program->length[thread] || op->release)
		return 0;
	for (int other = 0; other < program->thread_count; other++) {
		bool passes = op->shared && !(writer_waits && op->lock == WRITER_LOCK);
		unsigned locks = (passes ? program->written : program->held)[other][at[other]];

		threads |= (locks >> op->lock & 1) << other;
	}
	return threads;
}

static bool is_deadlocked(const struct program *program, const int *at)
{
	unsigned stuck = (1U << program->thread_count) - 1;

	for (int round = 0; round < MAX_THREADS; round++)
		for (int thread = 0; thread < program->thread_count; thread++)
			if (!(blockers(program, at, thread, true) & stuck) ||
			    program->ops[thread][at[thread]].try)
				stuck &= ~(1U << thread);
	return stuck;
}

/* A thread whose try fails backs off and starts again, which reaches no new state. */
static bool can_deadlock_from(const struct program *program, int *at, bool *visited)
{
	size_t state = 0;
	bool found;

	for (int thread = 0; thread < MAX_THREADS; thread++)
		state = state * PLACES + at[thread];
	if (visited[state])
		return false;
	visited[state] = true;
	found = is_deadlocked(program, at);
	for (int thread = 0; thread < program->thread_count && !found; thread++) {
		if (at[thread] == program->length[thread] || blockers(program, at, thread, false))
			continue;
		at[thread]++;
		found = can_deadlock_from(program, at, visited);
		at[thread]--;
	}
	return found;
}

static bool can_deadlock(const struct program *program)
{
	bool visited[PLACES * PLACES * PLACES * PLACES] = { 0 };

	return can_deadlock_from(program, (int[MAX_THREADS]){ 0 }, visited);
}

static void send_op(struct script *script, int thread, const struct op *op)
{
	static const char *const names[LOCKS] = { "a", "b", "c", "d", "readers", "writers" };

	script_send(script, &(struct event){
				    .type = op->release ? EVENT_RELEASE : EVENT_ACQUIRE,
				    .time_ns = ++script->now_ns,
				    .pid = 1,
				    .tid = FIRST_TID + thread,
				    .lock = 0x1000 + 64 * op->lock,
				    .kind = op->lock >= READER_LOCK ? LOCK_RWLOCK : LOCK_MUTEX,
				    .name = catalog_string(script->catalog, names[op->lock]),
				    .flags = EVENT_STATIC | (op->shared ? EVENT_SHARED : 0) |
					     (op->try ? EVENT_TRY : 0) |
					     (op->lock == WRITER_LOCK ? EVENT_PREFER_WRITER : 0),
			    });
}

static bool has_error(const struct result *result)
{
	return result->finding_count && result->findings[0]->severity == SEVERITY_ERROR;
}

static bool one_run_gives_error(const struct program *program)
{
	g_autoptr(Script) script = script_new(NULL);

	script_run(script, SCRIPT_LAUNCH);
	for (int thread = 0; thread < program->thread_count; thread++)
		script_run(script, "%d thread-start", FIRST_TID + thread);
	for (int thread = 0; thread < program->thread_count; thread++)
		for (int i = 0; i < program->length[thread]; i++)
			send_op(script, thread, &program->ops[thread][i]);
	return has_error(script_finish(script));
}

static void fail_with(const struct program *program, guint32 seed, const char *problem)
{
	for (int thread = 0; thread < program->thread_count; thread++) {
		for (const struct op *op = program->ops[thread];
		     op < program->ops[thread] + program->length[thread]; op++)
			print_error("%c%d%s%s ", op->release ? '-' : '+', op->lock,
				    op->shared ? "r" : "", op->try ? "?" : "");
		print_error("\n");
	}
	fail_msg("seed %u: %s", seed, problem);
}

static guint32 seed_count(void)
{
	return strtoul(getenv("SEEDS") ?: "4000", NULL, 10);
}

static void an_error_means_that_some_interleaving_deadlocks(void **state G_GNUC_UNUSED)
{
	guint32 deadlocking = 0, unreachable = 0;

	for (guint32 seed = 0; seed < seed_count(); seed++) {
		g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
		struct program program = generate(rand);
		bool expected = can_deadlock(&program);
		bool error = one_run_gives_error(&program);

		if (expected && !error)
			fail_with(&program, seed, "a missed deadlock");
		if (error && !expected && program.nested)
			fail_with(&program, seed, "a false error");
		unreachable += error && !expected;
		deadlocking += expected;
	}
	/* Locks that a thread has let go of can rule out a state that those it holds allow. */
	print_message("%u of %u errors cannot be reached\n", unreachable,
		      deadlocking + unreachable);
	assert_in_range(unreachable, 0, deadlocking / 100);
	assert_in_range(deadlocking, seed_count() / 5, seed_count() * 4 / 5);
}

/* Opens or closes the window, or loses one thread's events for a while. */
static void disturb(struct script *script, GRand *rand, bool *probed, bool *lost)
{
	int thread = g_rand_int_range(rand, 0, MAX_THREADS);

	script->now_ns++;
	if (g_rand_boolean(rand)) {
		*probed = !*probed;
		script_run(script, "1 probes-%s", *probed ? "on" : "off");
	} else if (*probed) {
		lost[thread] = !lost[thread];
		script_run(script, "%d gap", FIRST_TID + thread);
	}
}

/* Each thread loops. An attempt is seen when it is made, however long it then waits. */
static bool windows_give_error(const struct program *program, GRand *rand)
{
	g_autoptr(Script) script = script_new(NULL);
	bool probed = false, lost[MAX_THREADS] = { 0 }, announced[MAX_THREADS] = { 0 };
	int at[MAX_THREADS] = { 0 }, calm = g_rand_int_range(rand, 4, 40);

	script_run(script, SCRIPT_ATTACH);
	for (int step = 0; step < 600; step++) {
		int thread = g_rand_int_range(rand, 0, program->thread_count);
		const struct op *op = &program->ops[thread][at[thread]];
		bool blocked = blockers(program, at, thread, false);

		if (!g_rand_int_range(rand, 0, calm))
			disturb(script, rand, &probed, lost);
		if (!g_rand_int_range(rand, 0, 100))
			analysis_result(script->analysis);
		if (blocked && op->try)
			continue;
		if (!announced[thread] && probed && !lost[thread])
			send_op(script, thread, op);
		else if (!announced[thread] && probed)
			script_run(script, "%d gap", FIRST_TID + thread);
		announced[thread] = blocked;
		if (!blocked)
			at[thread] = (at[thread] + 1) % program->length[thread];
	}
	return has_error(script_finish(script));
}

static void windows_never_accuse_a_safe_program(void **state G_GNUC_UNUSED)
{
	guint32 unsafe = 0, caught = 0;

	for (guint32 seed = 0; seed < seed_count(); seed++) {
		g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
		struct program program = generate(rand);
		bool error = windows_give_error(&program, rand);

		if (error && !one_run_gives_error(&program))
			fail_with(&program, seed, "a false error");
		unsafe += one_run_gives_error(&program);
		caught += error;
	}
	/* The rule must not be sound by staying silent, though most of these soon hang unseen. */
	assert_in_range(caught, unsafe / 20, unsafe);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_error_means_that_some_interleaving_deadlocks),
		cmocka_unit_test(windows_never_accuse_a_safe_program),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
