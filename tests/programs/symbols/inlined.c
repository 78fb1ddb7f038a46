/*
 * Takes cache.lock through two inlined calls. With an argument it instead deadlocks on that lock,
 * so that a debugger can be asked for the same stack.
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

struct {
	long hits;
	pthread_mutex_t lock;
} cache = { .lock = PTHREAD_MUTEX_INITIALIZER };

static inline __attribute__((always_inline)) void count_hit(void)
{
	pthread_mutex_lock(&cache.lock);
	cache.hits++;
	pthread_mutex_unlock(&cache.lock);
}

static inline __attribute__((always_inline)) void look_up(void)
{
	count_hit();
	cache.hits++;
}

static __attribute__((noinline)) void serve(void)
{
	look_up();
	cache.hits++;
}

int main(int argc, char **argv __attribute__((unused)))
{
	if (argc > 1) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		pthread_mutex_lock(&cache.lock);
		puts("ready");
		fflush(stdout);
	}
	serve();
	return cache.hits != 3;
}
