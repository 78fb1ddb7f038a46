/* For a holder that must not go on until its waiter really waits, however late that is. */
#pragma once

#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns once the thread @tid of this process is asleep on the futex at the start of @lock. */
static inline void await_sleep_on(const void *lock, pid_t tid)
{
	char path[64], expected[64], line[256] = "";

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", tid);
	snprintf(expected, sizeof(expected), "%d %p ", SYS_futex, lock);
	while (strncmp(line, expected, strlen(expected)) != 0) {
		usleep(200);

		FILE *file = fopen(path, "r");

		if (file && !fgets(line, sizeof(line), file))
			line[0] = '\0';
		if (file)
			fclose(file);
	}
}
