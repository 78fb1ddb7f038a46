/*
 * recorded          known lock calls: 1,000 of counter_lock by each of two threads, one inversion
 * of first_lock and second_lock, and one wait for slow_lock. The fixture
 *                   tests/fixtures/version-1.lockbpf is a recording of this.
 * recorded serve    takes counter_lock 1,000 times for each line of input, and answers it
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

pthread_mutex_t counter_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t second_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t slow_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t turn;
static volatile int work;

__attribute__((noinline)) static void count(void)
{
	for (int i = 0; i < 1000; i++) {
		pthread_mutex_lock(&counter_lock);
		work++;
		pthread_mutex_unlock(&counter_lock);
	}
}

__attribute__((noinline)) static void take_both(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
	pthread_mutex_lock(outer);
	pthread_mutex_lock(inner);
	pthread_mutex_unlock(inner);
	pthread_mutex_unlock(outer);
	work++;
}

__attribute__((noinline)) static void hold_long(void)
{
	pthread_mutex_lock(&slow_lock);
	pthread_barrier_wait(&turn);
	usleep(50000);
	pthread_mutex_unlock(&slow_lock);
	work++;
}

static void *helper(void *unused)
{
	pthread_setname_np(pthread_self(), "helper");
	pthread_barrier_wait(&turn);
	pthread_mutex_lock(&slow_lock);
	pthread_mutex_unlock(&slow_lock);
	count();
	take_both(&second_lock, &first_lock);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	char line[16];

	if (argc > 1 && !strcmp(argv[1], "serve")) {
		setlinebuf(stdout);
		puts("ready");
		while (fgets(line, sizeof(line), stdin)) {
			count();
			puts("done");
		}
		return 0;
	}
	pthread_barrier_init(&turn, NULL, 2);
	pthread_create(&thread, NULL, helper, NULL);
	count();
	take_both(&first_lock, &second_lock);
	hold_long();
	pthread_join(thread, NULL);
	return 0;
}
