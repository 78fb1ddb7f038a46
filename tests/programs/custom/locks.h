/* Locks as programs write their own. Each KIND has KIND_take(), KIND_try() and KIND_drop(). */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Not named like a lock, so that only the config can say where one ends. */
struct gadget {
	pthread_mutex_t first;
	int word;
	pthread_mutex_t second, *remote;
	pthread_cond_t changed;
};

#define GADGET(remote_mutex)                                                                       \
	{                                                                                          \
		PTHREAD_MUTEX_INITIALIZER, 0, PTHREAD_MUTEX_INITIALIZER, remote_mutex,             \
			PTHREAD_COND_INITIALIZER                                                   \
	}

#define KINDS(X)                                                                                   \
	X(spin) X(atomic) X(futex) X(jumping) X(calling) X(pointer) X(gate) X(layered) X(helped)

#define DECLARE(kind)                                                                              \
	void kind##_take(struct gadget *lock);                                                     \
	bool kind##_try(struct gadget *lock);                                                      \
	void kind##_drop(struct gadget *lock);

KINDS(DECLARE)

/* Returns 0 if it took the lock. */
int jumping_try_errno(struct gadget *lock);

void read_take(int unused, struct gadget *lock);
void read_drop(int unused, struct gadget *lock);
void write_take(int unused, struct gadget *lock);
void write_drop(int unused, struct gadget *lock);

/* One implied, recursive lock. */
void loader_take(void);
void loader_drop(void);
