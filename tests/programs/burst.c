/* burst PAIRS: at each line of input, takes a lock that many times, all on one CPU. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t the_lock = PTHREAD_MUTEX_INITIALIZER;

int main(int argc, char **argv)
{
	int pairs = argc > 1 ? atoi(argv[1]) : 0;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	setlinebuf(stdout);
	puts("ready");
	while (getchar() != EOF) {
		for (int i = 0; i < pairs; i++) {
			pthread_mutex_lock(&the_lock);
			pthread_mutex_unlock(&the_lock);
		}
		puts("done");
	}
	return 0;
}
