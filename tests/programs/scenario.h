/*
 * For programs that are a table of scenarios: `PROGRAM NAME` runs one. With a second argument it
 * prints "ready" and waits for a line before the scenario, and for another after it, so that a
 * tracer can attach and leave.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);            \
			exit(9);                                                                   \
		}                                                                                  \
	} while (0)

#define LOCK(mutex) CHECK(pthread_mutex_lock(mutex) == 0)
#define UNLOCK(mutex) CHECK(pthread_mutex_unlock(mutex) == 0)
#define NEST(outer, inner) (LOCK_BOTH(outer, inner), UNLOCK_BOTH(inner, outer))
#define LOCK_BOTH(first, second) (pthread_mutex_lock(first), pthread_mutex_lock(second))
#define UNLOCK_BOTH(first, second) (pthread_mutex_unlock(first), pthread_mutex_unlock(second))

#define MAX_PARTS 32

typedef void part_fn(void);

enum schedule {
	TAKING_TURNS, /* all threads are alive throughout, and one runs at a time */
	ONE_BY_ONE,   /* each thread ends before the next begins */
	ALL_AT_ONCE,
};

struct scenario {
	const char *name;
	enum schedule schedule;
	part_fn *parts[MAX_PARTS]; /* a thread each */
};

static const struct scenario *running;
static sem_t turns[MAX_PARTS + 1];
static pthread_barrier_t everybody;
static __thread long part_index;

static void *run_part(void *index)
{
	part_index = (long)index;
	pthread_barrier_wait(&everybody);
	while (running->schedule == TAKING_TURNS && sem_wait(&turns[part_index]))
		;
	running->parts[part_index]();
	sem_post(&turns[part_index + 1]);
	if (running->schedule == TAKING_TURNS)
		pthread_barrier_wait(&everybody);
	return NULL;
}

static void run_scenario(const struct scenario *scenario, int paused)
{
	pthread_t threads[MAX_PARTS];
	int one_by_one = scenario->schedule == ONE_BY_ONE;
	long count = 0;

	running = scenario;
	while (count < MAX_PARTS && scenario->parts[count])
		count++;
	for (long i = 0; i <= count; i++)
		sem_init(&turns[i], 0, i == 0);
	/* This thread joins the others at their first barrier, and at their last if they have one.
	 */
	pthread_barrier_init(&everybody, NULL, one_by_one ? 1 : count + 1);
	for (long i = 0; i < count; i++) {
		CHECK(pthread_create(&threads[i], NULL, run_part, (void *)i) == 0);
		if (one_by_one)
			pthread_join(threads[i], NULL);
	}
	if (paused) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	if (!one_by_one)
		pthread_barrier_wait(&everybody);
	if (paused && scenario->schedule == TAKING_TURNS) {
		while (sem_wait(&turns[count]))
			;
		puts("done");
		fflush(stdout);
		getchar();
	}
	if (scenario->schedule == TAKING_TURNS)
		pthread_barrier_wait(&everybody);
	for (long i = 0; i < count && !one_by_one; i++)
		pthread_join(threads[i], NULL);
}

/* @scenarios ends with one that has no name. */
static int scenario_main(const struct scenario *scenarios, int argc, char **argv)
{
	while (argc > 1 && scenarios->name && strcmp(scenarios->name, argv[1]) != 0)
		scenarios++;
	CHECK(argc > 1 && scenarios->name);
	run_scenario(scenarios, argc > 2);
	return 0;
}

static inline struct timespec seconds_from_now(int seconds)
{
	return (struct timespec){ .tv_sec = time(NULL) + seconds };
}
