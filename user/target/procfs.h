/* What /proc says of a task. /proc/TID works for any thread, though only leaders are listed. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct procfs_path {
	char text[96];
};

struct procfs_path procfs_path(uint32_t tid, const char *name);

struct task_status {
	uint32_t pid;	    /* of its process */
	uint32_t inner_pid; /* the same, in its own PID namespace */
	uint32_t uid;
	bool has_memory; /* false for a kernel thread, and a thread that has exited */
};

/* False if there is no such task. */
bool procfs_status(uint32_t tid, struct task_status *status);
bool procfs_is_kernel_thread(uint32_t tid);
bool procfs_is_live_thread(uint32_t pid, uint32_t tid);
/* A thread of @pid that still has the address space, the leader if it does; 0 if none. */
uint32_t procfs_live_tid(uint32_t pid);

/* The entries of @directory that are numbers, as uint32_t. Empty if it cannot be read. */
GArray *procfs_list_ids(const char *directory);
