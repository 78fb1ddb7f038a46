/*
 * Eight threads queue for one lock, tens of thousands of times a second. One hold in twenty is
 * slow, and those of the others take next to no time.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

#define THREADS 8
#define REQUESTS 12000

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER;

static FUNCTION void slow_holder(void)
{
	pthread_mutex_lock(&hot);
	usleep(300);
	pthread_mutex_unlock(&hot);
	NO_TAIL_CALL();
}

static FUNCTION void quick_user(void)
{
	pthread_mutex_lock(&hot);
	pthread_mutex_unlock(&hot);
	NO_TAIL_CALL();
}

static void *serve(void *seed)
{
	for (int i = 0; i < REQUESTS; i++) {
		if (rand_r(seed) % 20)
			quick_user();
		else
			slow_holder();
		usleep(30);
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[THREADS];
	unsigned int seeds[THREADS];

	/* On a busy machine, waiting for a CPU would otherwise rival the slow holder. */
	setpriority(PRIO_PROCESS, 0, -20);
	prctl(PR_SET_TIMERSLACK, 1);
	for (int i = 0; i < THREADS; i++) {
		seeds[i] = i;
		pthread_create(&threads[i], NULL, serve, &seeds[i]);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
