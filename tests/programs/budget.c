/*
 * budget SCENARIO: says "ready", waits to be probed, and plays a scenario that is hard on the
 * governor. It tells whether it is probed by looking at its own code.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILDREN 200

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER, tried = PTHREAD_MUTEX_INITIALIZER;
static char unprobed_code[128];

static bool probed(void)
{
	return memcmp(unprobed_code, (const char *)pthread_mutex_lock, sizeof(unprobed_code)) != 0;
}

static void take_hot(int times)
{
	for (int i = 0; i < times; i++) {
		pthread_mutex_lock(&hot);
		pthread_mutex_unlock(&hot);
	}
}

/* Calls a function for the first time after its first window, and goes on for two more. */
static void late_function(void)
{
	while (probed())
		take_hot(1);
	for (int edge = 0; edge < 4; edge++) {
		while (probed() == edge % 2) {
			take_hot(1);
			if (!pthread_mutex_trylock(&tried))
				pthread_mutex_unlock(&tried);
		}
	}
}

/* A quiet parent of busy children. Prints the share of their calls that met a breakpoint. */
static void busy_children(void)
{
	int *trapped =
		mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	for (int child = 0; child < CHILDREN; child++) {
		if (!fork()) {
			for (int percent = 0; percent < 100; percent++) {
				*trapped += probed();
				take_hot(200);
			}
			_exit(0);
		}
		wait(NULL);
	}
	printf("%d\n", *trapped / CHILDREN);
}

/* Is quiet until a line comes, and then busy until it has lost its probes. */
static void surge(void)
{
	puts("probed");
	getchar();
	while (probed())
		take_hot(1);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	memcpy(unprobed_code, pthread_mutex_lock, sizeof(unprobed_code));
	puts("ready");
	while (!probed())
		usleep(1000);
	if (argc > 1 && !strcmp(argv[1], "late-function"))
		late_function();
	else if (argc > 1 && !strcmp(argv[1], "busy-children"))
		busy_children();
	else
		surge();
	return 0;
}
