/*
 * paths SEED: threads go down random paths of calls, and each path ends in a lock of its own.
 * Written in base 3, the lock's index is the path.
 *
 * Many paths are equally deep in bytes, and each runs over what the last left on the stack.
 */
#include <alloca.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define FUNCTION __attribute__((noinline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#define LEVELS 4
#define PATHS (3 * 3 * 3 * 3)
#define THREADS 3
#define DESCENTS 4000

struct descent {
	unsigned int seed;
	int path, digits, levels;
};

static pthread_mutex_t locks[PATHS];

static void small(struct descent *descent);
static void large(struct descent *descent);
static void varying(struct descent *descent);

static FUNCTION void step(struct descent *descent)
{
	static void (*const ways[])(struct descent *) = { small, large, varying };
	int digit = descent->digits % 3;

	descent->digits /= 3;
	if (descent->levels--) {
		ways[digit](descent);
	} else {
		pthread_mutex_lock(&locks[descent->path]);
		pthread_mutex_unlock(&locks[descent->path]);
	}
	KEEP(descent);
}

static FUNCTION void small(struct descent *descent)
{
	char unwritten[32];

	step(descent);
	KEEP(unwritten);
}

static FUNCTION void large(struct descent *descent)
{
	char unwritten[1500];

	step(descent);
	KEEP(unwritten);
}

static FUNCTION void varying(struct descent *descent)
{
	char *unwritten = alloca(16 + rand_r(&descent->seed) % 4 * 16);

	step(descent);
	KEEP(unwritten);
}

static void *wander(void *data)
{
	struct descent *descent = data;

	for (int i = 0; i < DESCENTS; i++) {
		descent->digits = descent->path = rand_r(&descent->seed) % PATHS;
		descent->levels = LEVELS;
		step(descent);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct descent descent = { .seed = argc > 1 ? atoi(argv[1]) : 0 };
	pthread_t thread;

	fprintf(stderr, "%p %zu\n", (void *)locks, sizeof(locks[0]));
	for (int i = 0; i < THREADS; i++) {
		pthread_create(&thread, NULL, wander, &descent);
		pthread_join(thread, NULL);
	}
	return 0;
}
