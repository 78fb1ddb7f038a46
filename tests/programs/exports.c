/*
 * Something for every format to show: waits for two locks, an inversion, and holds that do not
 * nest.
 *
 *   exports [HOLDER_NAME WAITER_NAME [busy | storm | deadlock]]
 *
 * The waiter sleeps once, briefly, on mild_lock and HOT_ROUNDS times on hot_lock. The tests rewrite
 * the names that end in "renamed_by_the_tests" in the binary, to bytes that no compiler would
 * allow.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "asleep.h"

#define HOT_ROUNDS 6
#define HOT_US 35000
#define MILD_US 5000
#define BUSY_PAIRS 50000
#define CHAIN_LENGTH 24
#define FUNCTION __attribute__((noinline))

static pthread_mutex_t hot_lock_that_is_renamed_by_the_tests = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t mild_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t left_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t right_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t busy_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t chain[CHAIN_LENGTH];

static sem_t go, done;
static pthread_mutex_t *wanted;
static _Atomic pid_t waiter_tid;
static volatile int calls; /* counted after a call, so that it is no tail call */

static long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

FUNCTION void hold_at_a_place_renamed_by_the_tests(pthread_mutex_t *lock, long microseconds)
{
	pthread_mutex_lock(lock);
	wanted = lock;
	sem_post(&go);
	await_sleep_on(lock, waiter_tid);
	usleep(microseconds);
	pthread_mutex_unlock(lock);
	sem_wait(&done);
}

FUNCTION void wait_at_a_place_renamed_by_the_tests(pthread_mutex_t *lock)
{
	pthread_mutex_lock(lock);
	pthread_mutex_unlock(lock);
	calls++;
}

FUNCTION void take_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
	pthread_mutex_lock(first);
	pthread_mutex_lock(second);
	pthread_mutex_unlock(second);
	pthread_mutex_unlock(first);
	calls++;
}

/* Every hold crosses every other. */
FUNCTION void release_oldest_first(void)
{
	for (int i = 0; i < CHAIN_LENGTH; i++)
		pthread_mutex_lock(&chain[i]);
	for (int i = 0; i < CHAIN_LENGTH; i++)
		pthread_mutex_unlock(&chain[i]);
}

static void *waiter(void *name)
{
	prctl(PR_SET_NAME, name);
	waiter_tid = gettid();
	sem_post(&done);
	for (int i = 0; i < HOT_ROUNDS + 1; i++) {
		sem_wait(&go);
		wait_at_a_place_renamed_by_the_tests(wanted);
		sem_post(&done);
	}
	sem_wait(&go);
	take_both(&right_lock, &left_lock);
	return NULL;
}

static void *keep_busy(void *unused)
{
	for (int i = 0; i < BUSY_PAIRS; i++) {
		pthread_mutex_lock(&busy_lock);
		if (i % 500 == 0)
			usleep(1000);
		pthread_mutex_unlock(&busy_lock);
	}
	return unused;
}

int main(int argc, char **argv)
{
	const char *ending = argc > 3 ? argv[3] : "";
	long began_us, planned_us = 0;
	pthread_t thread;

	prctl(PR_SET_NAME, argc > 2 ? argv[1] : "holder");
	sem_init(&go, 0, 0);
	sem_init(&done, 0, 0);
	pthread_create(&thread, NULL, waiter, argc > 2 ? argv[2] : "waiter");
	sem_wait(&done);
	began_us = now_us();
	hold_at_a_place_renamed_by_the_tests(&mild_lock, MILD_US);
	for (int i = 0; i < HOT_ROUNDS; i++) {
		/* Longer by what the last round took besides, so that no stall outranks these. */
		planned_us = HOT_US + now_us() - began_us - planned_us;
		began_us = now_us();
		hold_at_a_place_renamed_by_the_tests(&hot_lock_that_is_renamed_by_the_tests,
						     planned_us);
	}
	take_both(&left_lock, &right_lock);
	sem_post(&go);
	pthread_join(thread, NULL);

	release_oldest_first();
	if (!strcmp(ending, "deadlock"))
		take_both(&busy_lock, &busy_lock);
	if (!strcmp(ending, "busy"))
		keep_busy(NULL);
	if (!strcmp(ending, "storm")) {
		pthread_create(&thread, NULL, keep_busy, NULL);
		keep_busy(NULL);
		pthread_join(thread, NULL);
	}
	return 0;
}
