#include "base/priority.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#define RAISED_NICE (-15)

void priority_raise(void)
{
	if (!sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){ 0 }))
		setpriority(PRIO_PROCESS, gettid(), RAISED_NICE);
}
