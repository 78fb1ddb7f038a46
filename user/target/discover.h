/* Finding the processes to trace. Lists are of uint32_t, sorted, and leave out lockbpf itself. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "base/error.h"

/* Every process but kernel threads. */
GArray *discover_all(void);

/* The processes in the cgroup at the directory @path, v1 or v2, and in those below it. */
int discover_cgroup(const char *path, GArray **pids, struct error *err);

/* The name of a process or thread, for g_free(); NULL if it has gone. It may hold any bytes. */
char *discover_comm(uint32_t tid);
