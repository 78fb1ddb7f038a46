/* churn SECONDS: keeps creating threads and locks, and nests each new lock under a shared one. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define THREADS 4
#define LOCKS 8
#define KEPT 1024

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *kept[KEPT];
static unsigned int made;

static void *work(void *unused)
{
	char name[16];

	snprintf(name, sizeof(name), "job-%d", gettid());
	pthread_setname_np(pthread_self(), name);
	for (int i = 0; i < LOCKS; i++) {
		pthread_mutex_t *lock = calloc(1, sizeof(*lock)), **slot;

		/* Every other one has no init and no destroy, as a std::mutex has none. */
		if (i % 2)
			pthread_mutex_init(lock, NULL);
		pthread_mutex_lock(&registry);
		pthread_mutex_lock(lock);
		pthread_mutex_unlock(lock);
		slot = &kept[made++ % KEPT];
		if (*slot && i % 2)
			pthread_mutex_destroy(*slot);
		free(*slot);
		*slot = lock;
		pthread_mutex_unlock(&registry);
	}
	return unused;
}

int main(int argc, char **argv)
{
	time_t end = time(NULL) + (argc > 1 ? atoi(argv[1]) : 1);
	pthread_t threads[THREADS];

	puts("ready");
	fflush(stdout);
	while (time(NULL) < end) {
		for (int i = 0; i < THREADS; i++)
			pthread_create(&threads[i], NULL, work, NULL);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
		usleep(2000);
	}
	return 0;
}
