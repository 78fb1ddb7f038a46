/*
 * The shape of every program here, whatever its language. hold_slowly() sleeps with the lock,
 * wait_often() wants it for a moment, and the threads in idle_*() wait for work that seldom comes.
 * The first argument names the lock. The program prints "ready" and runs until its input ends.
 */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOLD_US 10000
#define PAUSE_US 1000
#define WORK_EVERY_US 20000

/* In the stack under its own name. The programs are built without tail calls. */
#define VISIBLE __attribute__((noinline))

static inline void *repeat(void *step)
{
	for (;;) {
		((void (*)(void))step)();
		usleep(PAUSE_US);
	}
	return NULL;
}

static inline void start_repeating(void (*step)(void))
{
	pthread_t thread;

	pthread_create(&thread, NULL, repeat, (void *)step);
}

static inline void run_until_input_ends(void)
{
	char byte;

	puts("ready");
	fflush(stdout);
	while (read(0, &byte, 1) > 0)
		;
	_exit(0);
}
