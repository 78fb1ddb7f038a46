/* The C library's own locks: "malloc", "stdio", "stdout", "loader", "dlopen" or "mutex". See
 * contend.h. */
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <semaphore.h>

#include "runtimes/contend.h"

static const char *mode;
static FILE *log_file;
static char log_buffer[BUFSIZ];
static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, pool = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t round_over;
static sem_t jobs;

static ssize_t write_slowly(void *cookie, const char *text, size_t size)
{
	(void)cookie;
	(void)text;
	usleep(HOLD_US);
	return size;
}

static int visit_library(struct dl_phdr_info *library, size_t size, void *slowly)
{
	(void)library;
	(void)size;
	if (slowly)
		usleep(HOLD_US);
	return 1;
}

static VISIBLE void hold_slowly(void)
{
	if (!strcmp(mode, "malloc")) {
#ifdef __GLIBC__
		malloc_stats(); /* writes to stderr with the arena locked */
#endif
	} else if (!strcmp(mode, "stdout")) {
		flockfile(stdout);
		usleep(HOLD_US);
		funlockfile(stdout);
	} else if (!strcmp(mode, "stdio")) {
		fputs("a line\n", log_file);
	} else if (!strcmp(mode, "loader")) {
		dl_iterate_phdr(visit_library, &mode);
#ifdef SLOW_LIBRARY
	} else if (!strcmp(mode, "dlopen")) {
		dlclose(dlopen(SLOW_LIBRARY, RTLD_NOW));
#endif
	} else {
		pthread_mutex_lock(&plain);
		usleep(HOLD_US);
		pthread_mutex_unlock(&plain);
	}
}

static VISIBLE void wait_often(void)
{
	if (!strcmp(mode, "malloc")) {
		void *volatile block = malloc(10000); /* too large for the thread's cache */

		free(block);
	} else if (!strcmp(mode, "stdout")) {
		fflush(stdout);
	} else if (!strcmp(mode, "stdio")) {
		fprintf(log_file, "%s ", mode);
	} else if (!strcmp(mode, "loader")) {
		dl_iterate_phdr(visit_library, NULL);
#ifdef SLOW_LIBRARY
	} else if (!strcmp(mode, "dlopen")) {
		dlopen(NULL, RTLD_NOW);
#endif
	} else {
		pthread_mutex_lock(&plain);
		pthread_mutex_unlock(&plain);
	}
}

static VISIBLE void idle_on_condition(void)
{
	pthread_mutex_lock(&pool);
	pthread_cond_wait(&has_work, &pool);
	pthread_mutex_unlock(&pool);
}

static VISIBLE void idle_on_semaphore(void)
{
	sem_wait(&jobs);
}

static VISIBLE void idle_on_barrier(void)
{
	pthread_barrier_wait(&round_over);
}

static void give_work(void)
{
	usleep(WORK_EVERY_US);
	pthread_cond_signal(&has_work);
	sem_post(&jobs);
	idle_on_barrier();
}

int main(int argc, char **argv)
{
	mode = argv[argc - 1];
	log_file = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_slowly });
	setvbuf(log_file, log_buffer, _IOLBF, sizeof(log_buffer));
#ifdef __GLIBC__
	stderr = log_file;
	mallopt(M_ARENA_MAX, 1);
#endif
	sem_init(&jobs, 0, 0);
	pthread_barrier_init(&round_over, NULL, 2);

	start_repeating(hold_slowly);
	start_repeating(wait_often);
	start_repeating(idle_on_condition);
	start_repeating(idle_on_semaphore);
	start_repeating(idle_on_barrier);
	start_repeating(give_work);
	run_until_input_ends();
}
