/* ticking SCENARIO: locks under a timer's signal, such as a profiler or a watchdog sets. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define THREADS 4
#define ROUNDS 20000
#define TICK_US 2000
#define LONG_US 1500000

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold;
static const char *scenario;

static void on_tick(int signal)
{
	(void)signal;
}

static void *nest(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		pthread_mutex_lock(&outer);
		pthread_mutex_lock(&inner);
		pthread_mutex_unlock(&inner);
		pthread_mutex_unlock(&outer);
	}
	return unused;
}

static void *forwards(void *unused)
{
	pthread_mutex_lock(&outer);
	pthread_barrier_wait(&both_hold);
	pthread_mutex_lock(&inner);
	pthread_mutex_unlock(&inner);
	pthread_mutex_unlock(&outer);
	return unused;
}

/* Holds `inner`, and then deadlocks or merely takes its time. */
static void *rival(void *unused)
{
	pthread_mutex_lock(&inner);
	pthread_barrier_wait(&both_hold);
	if (!strcmp(scenario, "deadlock"))
		pthread_mutex_lock(&outer);
	for (int slept_us = 0; slept_us < LONG_US; slept_us += TICK_US)
		usleep(TICK_US);
	pthread_mutex_unlock(&inner);
	return unused;
}

int main(int argc, char **argv)
{
	void *(*runs[THREADS])(void *) = { forwards, rival };
	pthread_t threads[THREADS];
	sigset_t ticks;

	scenario = argc > 1 ? argv[1] : "";
	for (int i = 0; !strcmp(scenario, "nest") && i < THREADS; i++)
		runs[i] = nest;
	signal(SIGALRM, on_tick);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, TICK_US }, { 0, TICK_US } }, NULL);
	pthread_barrier_init(&both_hold, NULL, 2);
	for (int i = 0; i < THREADS && runs[i]; i++)
		pthread_create(&threads[i], NULL, runs[i], NULL);

	sigemptyset(&ticks);
	sigaddset(&ticks, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &ticks, NULL);
	for (int i = 0; i < THREADS && runs[i]; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
