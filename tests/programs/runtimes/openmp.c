/* OpenMP's "lock", "nest", "critical" or "named", in a team whose rest is idle. See contend.h. */
#include <omp.h>

#include "runtimes/contend.h"

static const char *mode;
static omp_lock_t lock;
static omp_nest_lock_t nest;

static inline __attribute__((always_inline)) void hold_for(useconds_t time_us)
{
	if (!strcmp(mode, "lock")) {
		omp_set_lock(&lock);
		usleep(time_us);
		omp_unset_lock(&lock);
	} else if (!strcmp(mode, "nest")) {
		omp_set_nest_lock(&nest);
		usleep(time_us);
		omp_unset_nest_lock(&nest);
	} else if (!strcmp(mode,
			   "critical")) { /* NOLINT(bugprone-branch-clone): the pragmas differ */
#pragma omp critical
		usleep(time_us);
	} else {
#pragma omp critical(totals)
		usleep(time_us);
	}
}

static VISIBLE void hold_slowly(void)
{
	hold_for(HOLD_US);
}

static VISIBLE void wait_often(void)
{
	usleep(PAUSE_US);
	hold_for(0);
}

static void run_team(void)
{
#pragma omp parallel num_threads(5)
	{
		if (omp_get_thread_num() == 0)
			hold_slowly();
		if (omp_get_thread_num() == 1)
			wait_often();
#pragma omp barrier
#pragma omp single
		usleep(PAUSE_US);
	}
}

int main(int argc, char **argv)
{
	mode = argv[argc - 1];
	omp_init_lock(&lock);
	omp_init_nest_lock(&nest);
	start_repeating(run_team);
	run_until_input_ends();
}
