/* Lock orders with known verdicts, and misuse of locks. None of these ever hangs. */
#include <errno.h>

#include "scenario.h"

#define RING_SIZE 30
#define DEPTH 500
#define ACCOUNTS 2000

static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t c = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t row[ACCOUNTS], other_row[2];
static pthread_rwlock_t rw = PTHREAD_RWLOCK_INITIALIZER;
static pthread_rwlock_t fair = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spin;
static pthread_mutex_t *heap_a, *heap_b;

/* clang-format off */
static void a_then_b(void) { NEST(&a, &b); }
static void b_then_a(void) { NEST(&b, &a); }
static void b_then_c(void) { NEST(&b, &c); }
static void c_then_a(void) { NEST(&c, &a); }
static void a_then_c(void) { NEST(&a, &c); }
static void both_ways(void) { a_then_b(); b_then_a(); }
static void a_b_c(void) { LOCK(&a); b_then_c(); UNLOCK(&a); }
static void hand_over_hand(void) { LOCK(&a); LOCK(&b); UNLOCK(&a); LOCK(&c); UNLOCK_BOTH(&b, &c); }
static void a_b_apart(void) { LOCK(&a); UNLOCK(&a); LOCK(&b); UNLOCK(&b); }

static void guarded_a_b(void) { LOCK(&guard); a_then_b(); UNLOCK(&guard); }
static void guarded_b_a(void) { LOCK(&guard); b_then_a(); UNLOCK(&guard); }
static void mostly_guarded_b_a(void) { guarded_b_a(); b_then_a(); guarded_b_a(); }
static void read_a_b(void) { pthread_rwlock_rdlock(&rw); a_then_b(); pthread_rwlock_unlock(&rw); }
static void read_b_a(void) { pthread_rwlock_rdlock(&rw); b_then_a(); pthread_rwlock_unlock(&rw); }
static void write_b_a(void) { pthread_rwlock_wrlock(&rw); b_then_a(); pthread_rwlock_unlock(&rw); }

static void b_try_a(void) { LOCK(&b); CHECK(!pthread_mutex_trylock(&a)); UNLOCK_BOTH(&a, &b); }
static void try_b_then_a(void) { CHECK(!pthread_mutex_trylock(&b)); LOCK(&a); UNLOCK_BOTH(&a, &b); }
static void keep_b(void) { LOCK(&b); }
static void miss_b_then_a(void) { CHECK(pthread_mutex_trylock(&b) == EBUSY); LOCK(&a); UNLOCK(&a); }

static void recurse_around_a(void) { LOCK(&recursive); NEST(&a, &recursive); UNLOCK(&recursive); }
static void recursive_then_a(void) { NEST(&recursive, &a); }
static void a_then_recursive(void) { NEST(&a, &recursive); }
static void still_held_then_a(void) { LOCK_BOTH(&recursive, &recursive); UNLOCK(&recursive); LOCK(&a); UNLOCK_BOTH(&a, &recursive); }

#define RW_THEN_A(take, lock) (take(lock), pthread_mutex_lock(&a), pthread_mutex_unlock(&a), pthread_rwlock_unlock(lock))
#define A_THEN_RW(take, lock) (pthread_mutex_lock(&a), take(lock), pthread_rwlock_unlock(lock), pthread_mutex_unlock(&a))
static void read_then_a(void) { RW_THEN_A(pthread_rwlock_rdlock, &rw); }
static void write_then_a(void) { RW_THEN_A(pthread_rwlock_wrlock, &rw); }
static void a_then_read(void) { A_THEN_RW(pthread_rwlock_rdlock, &rw); }
static void a_then_write(void) { A_THEN_RW(pthread_rwlock_wrlock, &rw); }
static void fair_read_then_a(void) { RW_THEN_A(pthread_rwlock_rdlock, &fair); }
static void a_then_fair_read(void) { A_THEN_RW(pthread_rwlock_rdlock, &fair); }
static void fair_read_twice(void) { pthread_rwlock_rdlock(&fair); fair_read_then_a(); pthread_rwlock_unlock(&fair); }
static void read_twice(void) { pthread_rwlock_rdlock(&rw); read_then_a(); pthread_rwlock_unlock(&rw); }

static void init_spin(void) { pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE); }
static void spin_then_a(void) { pthread_spin_lock(&spin); LOCK(&a); UNLOCK(&a); pthread_spin_unlock(&spin); }
static void a_then_spin(void) { LOCK(&a); pthread_spin_lock(&spin); pthread_spin_unlock(&spin); UNLOCK(&a); }

static void renew_b(void) { pthread_mutex_destroy(&b); pthread_mutex_init(&b, NULL); }
static void init_b(void) { pthread_mutex_init(&b, NULL); }
static void destroy_both(void) { pthread_mutex_destroy(&a); pthread_mutex_destroy(&b); }
static void allocate(void) { heap_a = calloc(1, sizeof(*heap_a)); heap_b = calloc(1, sizeof(*heap_b)); }
static void init_heap_a(void) { pthread_mutex_init(heap_a, NULL); }
static void init_heap_b(void) { pthread_mutex_init(heap_b, NULL); }
static void construct(void) { allocate(); init_heap_a(); init_heap_b(); }
static void heap_a_b(void) { NEST(heap_a, heap_b); }
static void heap_b_a(void) { NEST(heap_b, heap_a); }

static void first_row_first(void) { NEST(&row[0], &other_row[0]); }
static void other_row_first(void) { NEST(&other_row[1], &row[1]); }
static void first_row_again(void) { NEST(&row[1], &other_row[1]); }
static void ring_step(void) { NEST(&row[part_index], &row[(part_index + 1) % RING_SIZE]); }
static void chain_step(void) { NEST(&row[part_index], &row[part_index + 1]); }
static void pay_up(void) { for (int i = 0; i < ACCOUNTS; i += 2) NEST(&row[i], &row[i + 1]); }
static void pay_down(void) { for (int i = 0; i < ACCOUNTS; i += 2) NEST(&row[i + 1], &row[i]); }
static void deepest_first(void) { NEST(&row[DEPTH - 1], &row[0]); }

static void unlock_unheld(void) { pthread_mutex_unlock(&a); }
static void unlock_refused(void) { CHECK(pthread_mutex_unlock(&checked) == EPERM); }
static void destroy_held(void) { LOCK(&a); CHECK(pthread_mutex_destroy(&a) == EBUSY); UNLOCK(&a); }
static void keep_to_process_exit(void) { LOCK(&a); exit(0); }
/* clang-format on */

static void b_timed_a(void)
{
	struct timespec limit = seconds_from_now(60);

	LOCK(&b);
	CHECK(pthread_mutex_timedlock(&a, &limit) == 0);
	UNLOCK_BOTH(&a, &b);
}

static void timed_b_then_a(void)
{
	struct timespec limit = seconds_from_now(60);

	CHECK(pthread_mutex_timedlock(&b, &limit) == 0);
	LOCK(&a);
	UNLOCK_BOTH(&a, &b);
}

static void time_out_on_b_then_a(void)
{
	struct timespec limit = seconds_from_now(-1);

	CHECK(pthread_mutex_timedlock(&b, &limit) == ETIMEDOUT);
	LOCK(&a);
	UNLOCK(&a);
}

/* The refused call must leave no second hold behind. */
static void refused_relock_then_a(void)
{
	LOCK(&checked);
	CHECK(pthread_mutex_lock(&checked) == EDEADLK);
	UNLOCK(&checked);
	LOCK(&a);
	UNLOCK(&a);
}

static void a_then_checked(void)
{
	NEST(&a, &checked);
}

static void wait_on(pthread_mutex_t *mutex)
{
	struct timespec limit = seconds_from_now(-1);

	CHECK(pthread_cond_timedwait(&condition, mutex, &limit) == ETIMEDOUT);
}

static void wait_on_outer(void)
{
	LOCK_BOTH(&a, &b);
	wait_on(&a);
	UNLOCK_BOTH(&b, &a);
}

static void wait_on_inner(void)
{
	LOCK_BOTH(&a, &b);
	wait_on(&b);
	UNLOCK_BOTH(&b, &a);
}

static void wait_alone(void)
{
	LOCK(&a);
	wait_on(&a);
	UNLOCK(&a);
}

static void hold_many(void)
{
	for (int i = 0; i < DEPTH; i++)
		LOCK(&row[i]);
	for (int i = DEPTH; i-- > 0;)
		UNLOCK(&row[i]);
}

#define TIMES_5(step) step, step, step, step, step
#define TIMES_30(step)                                                                             \
	TIMES_5(step), TIMES_5(step), TIMES_5(step), TIMES_5(step), TIMES_5(step), TIMES_5(step)

static const struct scenario scenarios[] = {
	{ "inversion", TAKING_TURNS, { a_then_b, b_then_a } },
	{ "same-order", TAKING_TURNS, { a_then_b, a_then_b } },
	{ "not-nested", TAKING_TURNS, { a_b_apart, b_then_a } },
	{ "three", TAKING_TURNS, { a_then_b, b_then_c, c_then_a } },
	{ "three-in-order", TAKING_TURNS, { a_then_b, b_then_c, a_then_c } },
	{ "shortcut", TAKING_TURNS, { a_b_c, c_then_a } },
	{ "single-thread", TAKING_TURNS, { both_ways } },
	{ "two-threads-both-ways", TAKING_TURNS, { both_ways, both_ways } },
	{ "no-overlap", ONE_BY_ONE, { a_then_b, b_then_a } },
	{ "guarded", TAKING_TURNS, { guarded_a_b, guarded_b_a } },
	{ "half-guarded", TAKING_TURNS, { guarded_a_b, b_then_a } },
	{ "once-unguarded", TAKING_TURNS, { guarded_a_b, mostly_guarded_b_a } },
	{ "shared-guard", TAKING_TURNS, { read_a_b, read_b_a } },
	{ "guard-read-and-written", TAKING_TURNS, { read_a_b, write_b_a } },
	{ "try-closes", TAKING_TURNS, { a_then_b, b_try_a } },
	{ "try-holds", TAKING_TURNS, { a_then_b, try_b_then_a } },
	{ "try-fails", TAKING_TURNS, { a_then_b, keep_b, miss_b_then_a } },
	{ "timed-closes", TAKING_TURNS, { a_then_b, b_timed_a } },
	{ "timed-holds", TAKING_TURNS, { a_then_b, timed_b_then_a } },
	{ "timed-fails", TAKING_TURNS, { a_then_b, keep_b, time_out_on_b_then_a } },
	{ "relock-refused", TAKING_TURNS, { a_then_checked, refused_relock_then_a } },
	{ "recursion", TAKING_TURNS, { recursive_then_a, recurse_around_a } },
	{ "recursion-still-held", TAKING_TURNS, { a_then_recursive, still_held_then_a } },
	{ "hand-over-hand", TAKING_TURNS, { hand_over_hand, hand_over_hand } },
	{ "hand-over-hand-loop", TAKING_TURNS, { hand_over_hand, hand_over_hand, c_then_a } },
	{ "hand-over-hand-two", TAKING_TURNS, { hand_over_hand, c_then_a } },
	{ "retake-outer", TAKING_TURNS, { a_then_b, wait_on_outer } },
	{ "retake-inner", TAKING_TURNS, { a_then_b, wait_on_inner } },
	{ "wait-alone", TAKING_TURNS, { wait_alone } },
	{ "readers", TAKING_TURNS, { read_then_a, a_then_read } },
	{ "reader-waits-for-writer", TAKING_TURNS, { write_then_a, a_then_read } },
	{ "writer-waits-for-reader", TAKING_TURNS, { read_then_a, a_then_write } },
	{ "readers-behind-writers", TAKING_TURNS, { fair_read_then_a, a_then_fair_read } },
	{ "read-twice", TAKING_TURNS, { read_twice } },
	{ "read-twice-behind-writers", TAKING_TURNS, { fair_read_twice } },
	{ "spin", TAKING_TURNS, { init_spin, spin_then_a, a_then_spin } },
	{ "destroyed-between", TAKING_TURNS, { a_then_b, renew_b, b_then_a } },
	{ "initialised-between", TAKING_TURNS, { a_then_b, init_b, b_then_a } },
	{ "destroyed-after", TAKING_TURNS, { a_then_b, b_then_a, destroy_both } },
	{ "heap-watched", TAKING_TURNS, { construct, heap_a_b, heap_b_a } },
	{ "heap-unwatched", TAKING_TURNS, { allocate, heap_a_b, heap_b_a } },
	{ "heap-classes", TAKING_TURNS, { construct, heap_a_b, construct, heap_b_a } },
	{ "classes", TAKING_TURNS, { first_row_first, other_row_first } },
	{ "classes-in-order", TAKING_TURNS, { first_row_first, first_row_again } },
	{ "many-instances", TAKING_TURNS, { pay_up, pay_down } },
	{ "many-in-order", TAKING_TURNS, { pay_up, pay_up } },
	{ "ring", TAKING_TURNS, { TIMES_30(ring_step) } },
	{ "open-ring", TAKING_TURNS, { TIMES_30(chain_step) } },
	{ "deep", TAKING_TURNS, { hold_many, deepest_first } },
	{ "deep-in-order", TAKING_TURNS, { hold_many, hold_many } },
	{ "unlock-unheld", TAKING_TURNS, { unlock_unheld } },
	{ "unlock-refused", TAKING_TURNS, { unlock_refused } },
	{ "destroy-held", TAKING_TURNS, { destroy_held } },
	{ "destroy-free", TAKING_TURNS, { a_then_b, destroy_both } },
	{ "exit-holding", ONE_BY_ONE, { keep_b } },
	{ "process-exit-holding", ONE_BY_ONE, { keep_to_process_exit } },
	{ 0 },
};

int main(int argc, char **argv)
{
	return scenario_main(scenarios, argc, argv);
}
