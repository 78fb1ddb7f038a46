/*
 * floor PID: sets a program that does nothing where lockbpf would probe the process's mutex lock
 * and unlock, until standard input closes. What that costs, two traps a pair, no uprobe tracer can
 * avoid.
 */
#include <bpf/bpf.h>
#include <stdio.h>
#include <stdlib.h>

#include "probe/features.h"
#include "probe/plan.h"
#include "probe/uprobes.h"
#include "target/process.h"

static void ignore_refusal(void *context G_GNUC_UNUSED, const char *sentence G_GNUC_UNUSED)
{
}

static int attach(int program, const struct plan *plan, int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", objfile_fd(plan->file));
	uint64_t file_offs[2], cookies[2] = { 0 };

	/* Lock and unlock are the first two rows of the table of functions. */
	for (int i = 0; i < 2; i++)
		file_offs[i] = g_array_index(plan->points, struct probe_point, i).file_off;
	return uprobe_multi_link(program, path, file_offs, cookies, 2, pid);
}

int main(int argc, char **argv)
{
	struct planner *planner =
		planner_new(&(struct planner_options){ .refuse = ignore_refusal });
	int pid = argc == 2 ? atoi(argv[1]) : 0, link = -1;
	struct process *process = process_new(file_cache_new(), pid);
	GPtrArray *plans;

	if (pid <= 0 || process_refresh(process, NULL)) {
		fputs("usage: floor PID\n", stderr);
		return 2;
	}
	plans = planner_plans(planner, process_files(process));
	if (plans->len && feature_uprobe_multi())
		link = attach(feature_empty_program(), plans->pdata[0], pid);
	if (link < 0) {
		fputs("floor: cannot attach; it needs root, and Linux 6.6 or later\n", stderr);
		return 1;
	}
	puts("ready");
	fflush(stdout);
	getchar();
	return 0;
}
