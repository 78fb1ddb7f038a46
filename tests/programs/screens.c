/*
 * One situation for each part of a report: screens CASE. It says "ready" on standard output only
 * with a second argument, and then runs until its standard input closes.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "asleep.h"

#define NOINLINE __attribute__((noinline))
#define ROUNDS 20

static pthread_mutex_t front_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t back_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;
static atomic_int done, behind_tid;
static int attached;

static pthread_t start(void *(*body)(void *), const char *name)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, body, NULL))
		abort();
	pthread_setname_np(thread, name);
	return thread;
}

static void until_told(void)
{
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
}

/* glibc's lock word is 2 once a thread has begun to wait. */
static void await_waiter(pthread_mutex_t *lock)
{
	while (__atomic_load_n(&lock->__data.__lock, __ATOMIC_RELAXED) != 2)
		usleep(100);
}

static NOINLINE void *take_front(void *unused)
{
	pthread_mutex_lock(&front_lock);
	pthread_mutex_unlock(&front_lock);
	return unused;
}

static NOINLINE void *take_front_then_back(void *unused)
{
	pthread_mutex_lock(&front_lock);
	pthread_barrier_wait(&both);
	pthread_mutex_lock(&back_lock);
	pthread_mutex_unlock(&back_lock);
	pthread_mutex_unlock(&front_lock);
	return unused;
}

static NOINLINE void *take_back_then_front(void *unused)
{
	pthread_mutex_lock(&back_lock);
	pthread_barrier_wait(&both);
	take_front(NULL);
	pthread_mutex_unlock(&back_lock);
	return unused;
}

static NOINLINE void *hold_front_slowly(void *unused)
{
	for (int i = 0; attached ? !done : i < ROUNDS; i++) {
		pthread_t waiter;

		pthread_mutex_lock(&front_lock);
		waiter = start(take_front, "waiter");
		await_waiter(&front_lock);
		usleep(10000);
		pthread_mutex_unlock(&front_lock);
		pthread_join(waiter, NULL);
		pthread_mutex_lock(&back_lock);
		pthread_mutex_unlock(&back_lock);
	}
	return unused;
}

static void slow(void)
{
	pthread_t holder = start(hold_front_slowly, "holder");

	if (attached)
		until_told();
	done = 1;
	pthread_join(holder, NULL);
}

/* Three threads wait for front_lock, whose holder waits for back_lock, whose holder sleeps. */
static NOINLINE void chain(void)
{
	pthread_t threads[4];

	pthread_mutex_lock(&back_lock);
	threads[0] = start(take_front_then_back, "middle");
	pthread_barrier_wait(&both);
	for (int i = 1; i < 4; i++)
		threads[i] = start(take_front, "waiter");
	await_waiter(&front_lock);
	await_waiter(&back_lock);
	usleep(300000);
	pthread_mutex_unlock(&back_lock);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void *queue_behind(void *unused)
{
	behind_tid = gettid();
	return take_front(unused);
}

static void deadlock(void)
{
	/* The cycle closes last, since a tracer may end the program as soon as it has. */
	pthread_barrier_init(&both, NULL, 3);
	start(take_front_then_back, "forward");
	while (!__atomic_load_n(&front_lock.__data.__lock, __ATOMIC_RELAXED))
		usleep(100);
	for (int i = 0; i < 3; i++) {
		behind_tid = 0;
		start(queue_behind, "behind");
		while (!behind_tid)
			usleep(100);
		await_sleep_on(&front_lock, behind_tid);
	}
	start(take_back_then_front, "backward");
	pthread_barrier_wait(&both);
	await_waiter(&back_lock);
	if (attached)
		until_told();
	else
		pause();
}

static void stalled(void)
{
	pthread_mutex_lock(&front_lock);
	start(take_front, "waiter");
	await_waiter(&front_lock);
	until_told();
}

static void flat_out(void)
{
	for (int i = 0; i < 100000; i++)
		take_front(NULL);
}

static void quiet(void)
{
	for (int i = 0; i < 1234; i++)
		take_front(NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "slow", slow },	{ "chain", chain },	  { "deadlock", deadlock },
		{ "stalled", stalled }, { "flat-out", flat_out }, { "quiet", quiet },
		{ "idle", until_told },
	};

	attached = argc > 2;
	pthread_barrier_init(&both, NULL, 2);
	for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(*cases); i++) {
		if (strcmp(argv[1], cases[i].name) == 0) {
			cases[i].run();
			return 0;
		}
	}
	return 2;
}
