/*
 * Contention with a known culprit: contention SCENE [ROUNDS].
 *
 * In each round one thread takes the lock in slow_holder(), lets the others loose on it, and keeps
 * it for a long time. The others then take it briefly, in turn. A pool of threads idles throughout.
 * The time that the others spent in their lock calls is written to standard error.
 *
 * The scene "stuck" writes "ready" and hangs, with one thread waiting for another.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

#define HOLD_NS 100000000
#define IDLERS 3
#define MAX_WAITERS 3

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER, root = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pool = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinner;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER, signalled = PTHREAD_COND_INITIALIZER;
static sem_t go, done, root_wanted, root_held, no_work;

static const char *scene;
static _Atomic uint64_t waited_ns, signalled_ns;
static atomic_bool holding;

static bool in(const char *name)
{
	return !strcmp(scene, name);
}

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void start(void *(*run)(void *), const char *name)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, NULL);
	pthread_setname_np(thread, name);
}

static FUNCTION void write_to_disk(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = HOLD_NS }, NULL);
}

static void compute(void)
{
	for (uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + HOLD_NS;
	     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
		;
}

static void *hog(void *unused)
{
	for (;;) {
		sem_wait(&root_wanted);
		while (holding)
			;
	}
	return unused;
}

static FUNCTION void *root_holder(void *unused)
{
	for (;;) {
		sem_wait(&root_wanted);
		pthread_mutex_lock(&root);
		sem_post(&root_held);
		write_to_disk();
		pthread_mutex_unlock(&root);
	}
	return unused;
}

static void be_slow(void)
{
	if (in("running")) {
		compute();
	} else if (in("preempted")) {
		/* Few switches, each for a long time, whatever the scheduler's time slice is. */
		holding = true;
		for (int i = 0; i < 3; i++)
			sem_post(&root_wanted);
		for (uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + HOLD_NS;
		     clock_ns(CLOCK_MONOTONIC) < end_ns;)
			sched_yield();
		holding = false;
	} else if (in("chained")) {
		sem_post(&root_wanted);
		sem_wait(&root_held);
		pthread_mutex_lock(&root);
		pthread_mutex_unlock(&root);
	} else {
		write_to_disk();
	}
}

static FUNCTION void slow_holder(int waiters)
{
	if (in("rwlock"))
		pthread_rwlock_rdlock(&table);
	else if (in("spin"))
		pthread_spin_lock(&spinner);
	else
		pthread_mutex_lock(&hot); /* the slow acquisition */

	if (in("retake")) {
		signalled_ns = clock_ns(CLOCK_MONOTONIC);
		pthread_cond_broadcast(&signalled);
	}
	for (int i = 0; !in("retake") && i < waiters; i++)
		sem_post(&go);
	be_slow();

	if (in("rwlock"))
		pthread_rwlock_unlock(&table);
	else if (in("spin"))
		pthread_spin_unlock(&spinner);
	else
		pthread_mutex_unlock(&hot);
	NO_TAIL_CALL();
}

static FUNCTION void quick_user(void)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	if (in("rwlock")) {
		pthread_rwlock_wrlock(&table);
		pthread_rwlock_unlock(&table);
	} else if (in("spin")) {
		pthread_spin_lock(&spinner);
		pthread_spin_unlock(&spinner);
	} else {
		pthread_mutex_lock(&hot);
		pthread_mutex_unlock(&hot);
	}
	waited_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
}

static FUNCTION void await_signal(void)
{
	uint64_t last_ns;

	pthread_mutex_lock(&hot);
	last_ns = signalled_ns;
	sem_post(&done);
	while (signalled_ns == last_ns)
		pthread_cond_wait(&signalled, &hot);
	waited_ns += clock_ns(CLOCK_MONOTONIC) - signalled_ns;
	pthread_mutex_unlock(&hot);
	NO_TAIL_CALL();
}

static void *waiter(void *unused)
{
	for (;;) {
		sem_wait(&go);
		if (in("retake"))
			await_signal();
		else
			quick_user();
		sem_post(&done);
	}
	return unused;
}

static void *idler(void *unused)
{
	static atomic_int count;

	if (count++ % 2)
		sem_wait(&no_work);
	pthread_mutex_lock(&pool);
	for (;;)
		pthread_cond_wait(&never, &pool);
	return unused;
}

static FUNCTION void serve_round(int waiters)
{
	for (int i = 0; in("retake") && i < waiters; i++) {
		sem_post(&go);
		sem_wait(&done);
	}
	if (in("retake"))
		write_to_disk(); /* idle time, which is not contention */
	else
		usleep(1000); /* without probes, waits that are microseconds apart pass for one */
	slow_holder(waiters);
	for (int i = 0; i < waiters; i++)
		sem_wait(&done);
}

/* Threads that are started from now on share one CPU with this one. */
static void start_hogs(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	for (int i = 0; i < 3; i++)
		start(hog, "hog");
}

int main(int argc, char **argv)
{
	int waiters, rounds = argc > 2 ? atoi(argv[2]) : 3;

	scene = argv[1];
	waiters = in("spin") ? 1 : MAX_WAITERS;
	/* On a busy machine, waiting for a CPU would otherwise rival the slow holder. */
	setpriority(PRIO_PROCESS, 0, -20);
	pthread_spin_init(&spinner, PTHREAD_PROCESS_PRIVATE);
	for (int i = 0; i < IDLERS; i++)
		start(idler, "idler");
	for (int i = 0; i < waiters; i++)
		start(waiter, "waiter");
	if (in("chained"))
		start(root_holder, "root");
	if (in("preempted"))
		start_hogs();

	if (in("stuck")) {
		pthread_mutex_lock(&hot);
		sem_post(&go);
		while (__atomic_load_n(&hot.__data.__lock, __ATOMIC_RELAXED) != 2)
			sched_yield();
		puts("ready");
		fflush(stdout);
		sem_wait(&no_work);
	}
	for (int round = 0; round < rounds; round++)
		serve_round(waiters);
	fprintf(stderr, "waited %llu\n", (unsigned long long)waited_ns);
	return 0;
}
