/* Programs that hang, and their twins that only wait. */
#include <errno.h>

#include "scenario.h"

static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t c = PTHREAD_MUTEX_INITIALIZER, robust;
static pthread_rwlock_t rw = PTHREAD_RWLOCK_INITIALIZER;
static pthread_rwlock_t fair = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_spinlock_t spin;
static int arrived;

/* Returns once @count threads have called it. */
static void meet(int count)
{
	__atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < count)
		usleep(1000);
}

/* clang-format off */
static void a_then_b(void) { LOCK(&a); meet(2); LOCK(&b); }
static void b_then_a(void) { LOCK(&b); meet(2); LOCK(&a); }
static void c_then_a(void) { LOCK(&c); while (arrived < 2) usleep(1000); LOCK(&a); }
static void behind_c(void) { while (arrived < 2 || !c.__data.__lock) usleep(1000); LOCK(&c); }
static void first_of_three(void) { LOCK(&a); meet(3); LOCK(&b); }
static void second_of_three(void) { LOCK(&b); meet(3); LOCK(&c); }
static void third_of_three(void) { LOCK(&c); meet(3); LOCK(&a); }
static void a_twice(void) { LOCK(&a); LOCK(&a); }
static void keep_a(void) { LOCK(&a); }
static void take_a(void) { LOCK(&a); UNLOCK(&a); }
static void hold_a_for_ever(void) { LOCK(&a); meet(2); pause(); }
static void wait_for_a(void) { meet(2); LOCK(&a); }
static void read_then_a(void) { pthread_rwlock_rdlock(&rw); meet(2); LOCK(&a); }
static void write_then_a(void) { pthread_rwlock_wrlock(&rw); meet(2); LOCK(&a); }
static void a_then_write(void) { LOCK(&a); meet(2); pthread_rwlock_wrlock(&rw); }
static void a_then_read(void) { LOCK(&a); meet(2); pthread_rwlock_rdlock(&rw); }
static void upgrade(void) { pthread_rwlock_rdlock(&rw); pthread_rwlock_wrlock(&rw); }
static void write_between(void) { meet(2); pthread_rwlock_wrlock(&fair); }
static void a_then_spin(void) { LOCK(&a); meet(2); pthread_spin_lock(&spin); }
/* clang-format on */

static void spin_then_a(void)
{
	pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
	pthread_spin_lock(&spin);
	meet(2);
	LOCK(&a);
}

static void read_around_writer(void)
{
	pthread_rwlock_rdlock(&fair);
	meet(2);
	while (pthread_rwlock_tryrdlock(&fair) == 0) {
		pthread_rwlock_unlock(&fair);
		usleep(1000);
	}
	pthread_rwlock_rdlock(&fair);
}

static void b_then_timed_a(void)
{
	struct timespec limit = seconds_from_now(3600);

	LOCK(&b);
	meet(2);
	pthread_mutex_timedlock(&a, &limit);
}

/* The second call waits for another thread to unlock, as on a semaphore. */
static void await_post(void)
{
	LOCK(&a);
	meet(2);
	LOCK(&a);
	UNLOCK(&a);
}

/* Long enough for the wait to be in several snapshots. */
static void post_late(void)
{
	meet(2);
	usleep(1700 * 1000);
	UNLOCK(&a);
}

static void keep_robust(void)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&robust, &attributes);
	LOCK(&robust);
}

static void recover_robust(void)
{
	CHECK(pthread_mutex_lock(&robust) == EOWNERDEAD);
	pthread_mutex_consistent(&robust);
	UNLOCK(&robust);
}

static const struct scenario scenarios[] = {
	{ "pair", ALL_AT_ONCE, { a_then_b, b_then_a } },
	{ "pair-with-queue", ALL_AT_ONCE, { a_then_b, b_then_a, c_then_a, behind_c } },
	{ "three", ALL_AT_ONCE, { first_of_three, second_of_three, third_of_three } },
	{ "timed", ALL_AT_ONCE, { a_then_b, b_then_timed_a } },
	{ "long-wait", ALL_AT_ONCE, { hold_a_for_ever, wait_for_a } },
	{ "self", ALL_AT_ONCE, { a_twice } },
	{ "semaphore", ALL_AT_ONCE, { await_post, post_late } },
	{ "dead-owner", ONE_BY_ONE, { keep_a, take_a } },
	{ "robust", ONE_BY_ONE, { keep_robust, recover_robust } },
	{ "reader", ALL_AT_ONCE, { read_then_a, a_then_write } },
	{ "writer", ALL_AT_ONCE, { write_then_a, a_then_read } },
	{ "upgrade", ALL_AT_ONCE, { upgrade } },
	{ "reader-behind-writer", ALL_AT_ONCE, { read_around_writer, write_between } },
	{ "spin", ALL_AT_ONCE, { spin_then_a, a_then_spin } },
	{ 0 },
};

int main(int argc, char **argv)
{
	return scenario_main(scenarios, argc, argv);
}
