#include "target/procfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
/* In /proc/PID/stat, the flags are this many fields after the name. */
#define STAT_FLAGS_FIELD 7

struct procfs_path procfs_path(uint32_t tid, const char *name)
{
	struct procfs_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%u/%s", tid, name);
	return path;
}

static char *read_text(uint32_t tid, const char *name)
{
	char *text = NULL;

	g_file_get_contents(procfs_path(tid, name).text, &text, NULL, NULL);
	return text;
}

/* The first or the last number on the line that starts with @key. */
static uint32_t status_number(const char *text, const char *key, bool last)
{
	const char *at = strstr(text, key);
	uint32_t number = 0;
	char *end;

	if (!at)
		return 0;
	for (at += strlen(key); *at == '\t'; at = end) {
		number = strtoul(at + 1, &end, 10);
		if (!last)
			break;
	}
	return number;
}

bool procfs_status(uint32_t tid, struct task_status *status)
{
	g_autofree char *text = read_text(tid, "status");

	if (!text)
		return false;
	/* The task's name cannot forge a key: a newline in it is escaped. */
	status->pid = status_number(text, "\nTgid:", false);
	status->inner_pid = status_number(text, "\nNStgid:", true) ?: status->pid;
	status->uid = status_number(text, "\nUid:", false);
	status->has_memory = strstr(text, "\nVmSize:");
	return status->pid;
}

static unsigned long task_flags(uint32_t tid)
{
	g_autofree char *text = read_text(tid, "stat");
	const char *at = text ? strrchr(text, ')') : NULL;

	for (int i = 0; at && i < STAT_FLAGS_FIELD; i++)
		at = strchr(at + 1, ' ');
	return at ? strtoul(at, NULL, 10) : 0;
}

bool procfs_is_kernel_thread(uint32_t tid)
{
	return task_flags(tid) & PF_KTHREAD;
}

GArray *procfs_list_ids(const char *directory)
{
	GArray *ids = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
	const char *name;

	while (entries && (name = g_dir_read_name(entries))) {
		uint32_t id = strtoul(name, NULL, 10);

		if (id)
			g_array_append_val(ids, id);
	}
	return ids;
}

bool procfs_is_live_thread(uint32_t pid, uint32_t tid)
{
	struct task_status status;

	/* An exit can be reported while the thread still has the memory. */
	return procfs_status(tid, &status) && status.pid == pid && status.has_memory &&
	       !(task_flags(tid) & PF_EXITING);
}

uint32_t procfs_live_tid(uint32_t pid)
{
	g_autoptr(GArray) tids = NULL;

	if (procfs_is_live_thread(pid, pid))
		return pid;
	tids = procfs_list_ids(procfs_path(pid, "task").text);
	for (size_t i = 0; i < tids->len; i++)
		if (procfs_is_live_thread(pid, g_array_index(tids, uint32_t, i)))
			return g_array_index(tids, uint32_t, i);
	return 0;
}
