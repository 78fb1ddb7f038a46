/*
 * Times lock and unlock pairs. Each line of standard input is a job, and gets a line with the best
 * of its rounds in nanoseconds a pair:
 *
 *   KIND DEPTH STACKS THREADS PAIRS ROUNDS
 *
 * DEPTH is the number of frames above the lock call, and STACKS the number of distinct ones.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_THREADS 16
/* The pair's own function, the thread's, and the C library's two. */
#define FIXED_FRAMES 4
#define PAIRS_PER_DESCENT 64

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;
static const struct timespec never = { .tv_sec = 1L << 40 };
static volatile int sink;

#define PAIRS(name, lock, unlock)                                                                  \
	static void name##_pairs(void)                                                             \
	{                                                                                          \
		for (int i = 0; i < PAIRS_PER_DESCENT; i++) {                                      \
			if (!(lock))                                                               \
				(unlock);                                                          \
		}                                                                                  \
	}

PAIRS(mutex, pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex))
PAIRS(trylock, pthread_mutex_trylock(&mutex), pthread_mutex_unlock(&mutex))
PAIRS(timedlock, pthread_mutex_timedlock(&mutex, &never), pthread_mutex_unlock(&mutex))
PAIRS(rdlock, pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock))
PAIRS(wrlock, pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock))
PAIRS(tryrdlock, pthread_rwlock_tryrdlock(&rwlock), pthread_rwlock_unlock(&rwlock))
PAIRS(spin, pthread_spin_lock(&spin), pthread_spin_unlock(&spin))

static const struct kind {
	const char *name;
	void (*pairs)(void);
} kinds[] = {
	{ "mutex", mutex_pairs },   { "trylock", trylock_pairs }, { "timedlock", timedlock_pairs },
	{ "rdlock", rdlock_pairs }, { "wrlock", wrlock_pairs },	  { "tryrdlock", tryrdlock_pairs },
	{ "spin", spin_pairs },
};

struct job {
	const struct kind *kind;
	int depth, stacks, threads, pairs, rounds;
};

/* Each level has two call sites, and a bit of @path chooses between them. */
static __attribute__((noinline)) void descend(const struct job *job, int levels, unsigned int path)
{
	volatile char locals[40];

	locals[0] = 0;
	if (levels <= 1) {
		job->kind->pairs();
	} else if (path & 1) {
		descend(job, levels - 1, path >> 1);
		sink = 1;
	} else {
		descend(job, levels - 1, path >> 1);
		locals[1] = 2;
	}
	locals[2] = locals[0];
}

static void *work(void *data)
{
	const struct job *job = data;

	for (int i = 0; i < job->pairs / PAIRS_PER_DESCENT; i++) {
		if (job->depth > FIXED_FRAMES)
			descend(job, job->depth - FIXED_FRAMES, i % job->stacks);
		else
			job->kind->pairs();
	}
	return NULL;
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static double time_round(struct job *job)
{
	pthread_t threads[MAX_THREADS];
	double start_ns = now_ns();

	for (int i = 0; i < job->threads; i++)
		pthread_create(&threads[i], NULL, work, job);
	for (int i = 0; i < job->threads; i++)
		pthread_join(threads[i], NULL);
	return (now_ns() - start_ns) / (job->pairs - job->pairs % PAIRS_PER_DESCENT);
}

int main(void)
{
	struct job job;
	char name[16];

	pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
	setlinebuf(stdout);
	puts("ready");
	while (scanf("%15s %d %d %d %d %d", name, &job.depth, &job.stacks, &job.threads, &job.pairs,
		     &job.rounds) == 6) {
		double best_ns = 1e18;

		job.kind = NULL;
		for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++) {
			if (!strcmp(name, kinds[i].name))
				job.kind = &kinds[i];
		}
		if (!job.kind || job.threads > MAX_THREADS)
			return 2;
		for (int round = 0; round < job.rounds; round++) {
			double round_ns = time_round(&job);

			best_ns = round_ns < best_ns ? round_ns : best_ns;
		}
		printf("%.3f\n", best_ns);
	}
	return 0;
}
