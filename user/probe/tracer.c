#include "probe/tracer.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe/features.h"
#include "probe/uprobes.h"

#include "lockbpf.skel.h"

#define SNAPSHOT_BATCH 128

struct tracer {
	struct lockbpf_bpf *bpf;
	struct rule_set *rules;
	struct cpu_stats *stats;
	int cpu_count;
	bool multi;
};

static size_t map_bytes(const struct bpf_map *map)
{
	return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

static void *map_memory(const struct bpf_map *map)
{
	void *memory =
		mmap(NULL, map_bytes(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int tracer_load(struct tracer *tracer, const struct tracer_options *options)
{
	struct lockbpf_bpf *bpf = lockbpf_bpf__open();
	int ret;

	if (!bpf)
		return -errno;
	tracer->bpf = bpf;
	tracer->cpu_count = libbpf_num_possible_cpus();
	if (tracer->cpu_count < 0)
		return tracer->cpu_count;
	tracer->multi = !options->perf_uprobes && feature_uprobe_multi();

	bpf_map__set_max_entries(bpf->maps.stats, tracer->cpu_count);
	bpf_program__set_autoload(bpf->progs.lockbpf_call, !options->no_probes);
	bpf_program__set_autoload(bpf->progs.lockbpf_multi, !options->no_probes && tracer->multi);
	bpf_program__set_expected_attach_type(bpf->progs.lockbpf_multi, ATTACH_UPROBE_MULTI);
	ret = lockbpf_bpf__load(bpf);
	if (ret)
		return ret;

	tracer->rules = map_memory(bpf->maps.rules);
	tracer->stats = map_memory(bpf->maps.stats);
	return tracer->rules && tracer->stats ? 0 : -errno;
}

int tracer_new(const struct tracer_options *options, struct tracer **tracer, struct error *err)
{
	int ret;

	if (!g_getenv("LOCKBPF_DEBUG"))
		libbpf_set_print(NULL);
	ret = feature_require_privilege(err);
	if (!ret)
		ret = feature_require_btf(err);
	if (ret)
		return ret;

	*tracer = g_new0(struct tracer, 1);
	ret = tracer_load(*tracer, options);
	if (!ret)
		return 0;
	g_clear_pointer(tracer, tracer_free);
	if (ret == -EPERM)
		return error_set(
			err, EPERM,
			"cannot load the BPF programs: the kernel refuses (lockdown, seccomp or a user namespace); run lockbpf on the host or in a privileged container");
	return error_set(
		err, -ret,
		"cannot load the BPF programs: %s; lockbpf needs Linux 6.1 or later, and LOCKBPF_DEBUG=1 shows the kernel's reason",
		g_strerror(-ret));
}

void tracer_free(struct tracer *tracer)
{
	if (!tracer)
		return;
	if (tracer->rules)
		munmap(tracer->rules, map_bytes(tracer->bpf->maps.rules));
	if (tracer->stats)
		munmap(tracer->stats, map_bytes(tracer->bpf->maps.stats));
	lockbpf_bpf__destroy(tracer->bpf);
	g_free(tracer);
}

int tracer_activate(struct tracer *tracer, struct error *err)
{
	int ret = lockbpf_bpf__attach(tracer->bpf);

	if (ret)
		return error_set(
			err, -ret,
			"cannot attach to the scheduler's tracepoints: %s; run `lockbpf doctor`",
			g_strerror(-ret));
	return 0;
}

void tracer_deactivate(struct tracer *tracer)
{
	lockbpf_bpf__detach(tracer->bpf);
}

int tracer_set_target(struct tracer *tracer, uint32_t pid, enum target_state state)
{
	uint32_t value = state;

	return bpf_map_update_elem(bpf_map__fd(tracer->bpf->maps.targets), &pid, &value, BPF_ANY);
}

void tracer_forget_target(struct tracer *tracer, uint32_t pid)
{
	bpf_map_delete_elem(bpf_map__fd(tracer->bpf->maps.targets), &pid);
}

int tracer_snapshot(struct tracer *tracer, void (*visit)(void *, const struct wire_task *),
		    void *context, struct error *err)
{
	struct wire_task tasks[SNAPSHOT_BATCH];
	int fd = bpf_iter_create(bpf_link__fd(tracer->bpf->links.lockbpf_tasks));
	ssize_t size = fd;

	/* The kernel buffers whole records, and we ask for whole ones. */
	while (fd >= 0 && (size = read(fd, tasks, sizeof(tasks)))) {
		if (size < 0 && errno != EAGAIN && errno != EINTR)
			break;
		for (ssize_t i = 0; visit && i < size / (ssize_t)sizeof(tasks[0]); i++)
			visit(context, &tasks[i]);
	}
	if (size < 0)
		size = error_set(err, errno, "cannot list the target's threads: %m");
	if (fd >= 0)
		close(fd);
	return size;
}

void tracer_flush(struct tracer *tracer)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .flags = BPF_F_TEST_RUN_ON_CPU);

	for (int cpu = 0; cpu < tracer->cpu_count; cpu++) {
		if (!tracer->stats[cpu].has_batch)
			continue;
		run.cpu = cpu;
		bpf_prog_test_run_opts(bpf_program__fd(tracer->bpf->progs.lockbpf_flush), &run);
	}
}

uint64_t tracer_skipped_runs(const struct tracer *tracer)
{
	struct bpf_program *program;
	uint64_t total = 0;

	bpf_object__for_each_program(program, tracer->bpf->obj)
	{
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (bpf_program__autoload(program) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			total += info.recursion_misses;
	}
	return total;
}

struct controls *tracer_controls(const struct tracer *tracer)
{
	return &tracer->bpf->bss->controls;
}

struct rule_set *tracer_rules(const struct tracer *tracer)
{
	return tracer->rules;
}

struct cpu_stats *tracer_cpu_stats(const struct tracer *tracer, int *cpu_count)
{
	*cpu_count = tracer->cpu_count;
	return tracer->stats;
}

uint64_t tracer_total_at(const struct tracer *tracer, size_t offset)
{
	uint64_t total = 0;

	for (int cpu = 0; cpu < tracer->cpu_count; cpu++)
		total += G_STRUCT_MEMBER(uint64_t, &tracer->stats[cpu], offset);
	return total;
}

int tracer_events_fd(const struct tracer *tracer)
{
	return bpf_map__fd(tracer->bpf->maps.events);
}

int tracer_notices_fd(const struct tracer *tracer)
{
	return bpf_map__fd(tracer->bpf->maps.notices);
}

int tracer_uprobe_fd(const struct tracer *tracer, bool multi)
{
	return bpf_program__fd(multi ? tracer->bpf->progs.lockbpf_multi
				     : tracer->bpf->progs.lockbpf_call);
}

bool tracer_uses_multi(const struct tracer *tracer)
{
	return tracer->multi;
}
