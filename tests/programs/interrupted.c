/* The holder of a lock sleeps twice. In between, a signal interrupts the waiter. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "asleep.h"

static pthread_mutex_t the_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t waiter_tid;

static void on_signal(int number)
{
	(void)number;
}

static void *waiter(void *unused)
{
	waiter_tid = gettid();
	pthread_mutex_lock(&the_lock);
	pthread_mutex_unlock(&the_lock);
	return unused;
}

int main(void)
{
	pthread_t thread;

	signal(SIGUSR1, on_signal);
	pthread_mutex_lock(&the_lock);
	pthread_create(&thread, NULL, waiter, NULL);
	while (!waiter_tid)
		usleep(100);
	await_sleep_on(&the_lock, waiter_tid);
	usleep(400000);
	pthread_kill(thread, SIGUSR1);
	usleep(100000);
	pthread_mutex_unlock(&the_lock);
	return pthread_join(thread, NULL);
}
