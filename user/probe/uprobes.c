#include "probe/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/priority.h"

#define CLOSER_THREADS 64

struct closer {
	GThreadPool *pool;
};

struct closing {
	int link;
	GAsyncQueue *done; /* NULL if nobody waits */
};

int uprobe_multi_link(int program, const char *path, const uint64_t *file_offs,
		      const uint64_t *cookies, size_t count, int pid)
{
	/* bpf_attr.link_create as of Linux 6.6; libbpf 1.1 has no call for it. */
	struct {
		uint32_t prog_fd, target_fd, attach_type, flags;
		uint64_t path, offsets, ref_ctr_offsets, cookies;
		uint32_t count, uprobe_flags, pid, unused;
	} attr = {
		.prog_fd = program,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)file_offs,
		.cookies = (uintptr_t)cookies,
		.count = count,
		.pid = pid,
	};
	int link;

	g_assert(pid); /* 0 would probe every process */
	link = syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));
	return link < 0 ? -errno : link;
}

/* The event is never inherited: that makes the target's fork and pthread_create fail. */
static int perf_link(int program, const char *path, uint64_t file_off, uint64_t cookie, int tid)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	struct perf_event_attr attr = { .size = sizeof(attr),
					.uprobe_path = (uintptr_t)path,
					.probe_offset = file_off };
	g_autofree char *type = NULL;
	int event, link;

	if (!g_file_get_contents(UPROBE_PMU, &type, NULL, NULL))
		return -EOPNOTSUPP;
	attr.type = strtoul(type, NULL, 10);
	event = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (event < 0)
		return -errno;
	link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
	close(event);
	return link;
}

static int keep_link(GArray *links, int link)
{
	if (link < 0)
		return link;
	g_array_append_val(links, link);
	return 0;
}

int uprobes_attach(const struct tracer *tracer, const struct uprobe_batch *batch, uint32_t pid,
		   uint32_t tid, GArray *links)
{
	/* The open file, not its name: it may be deleted, replaced, or in another namespace. */
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", objfile_fd(batch->file));
	/* A multi link finds the memory through the leader, so it never fires once that has gone.
	 */
	bool multi = tracer_uses_multi(tracer) && tid == pid;
	int program = tracer_uprobe_fd(tracer, multi), ret = 0;

	if (!batch->count)
		return 0;
	if (!tid)
		return -ESRCH;
	if (multi)
		return keep_link(links, uprobe_multi_link(program, path, batch->file_offs,
							  batch->cookies, batch->count, pid));
	for (size_t i = 0; !ret && i < batch->count; i++)
		ret = keep_link(links, perf_link(program, path, batch->file_offs[i],
						 batch->cookies[i], tid));
	return ret;
}

static void close_link(void *data, void *unused G_GNUC_UNUSED)
{
	g_autofree struct closing *closing = data;

	priority_raise();
	close(closing->link);
	if (closing->done)
		g_async_queue_push(closing->done, closing->done);
}

struct closer *closer_new(void)
{
	struct closer *closer = g_new(struct closer, 1);

	closer->pool = g_thread_pool_new(close_link, NULL, CLOSER_THREADS, false, NULL);
	return closer;
}

void closer_free(struct closer *closer)
{
	g_thread_pool_free(closer->pool, false, true);
	g_free(closer);
}

void closer_close(struct closer *closer, GArray *links, bool wait)
{
	g_autoptr(GAsyncQueue) done = wait ? g_async_queue_new() : NULL;

	for (guint i = 0; i < links->len; i++) {
		struct closing closing = { g_array_index(links, int, i), done };

		g_thread_pool_push(closer->pool, g_memdup2(&closing, sizeof(closing)), NULL);
	}
	for (guint i = 0; wait && i < links->len; i++)
		g_async_queue_pop(done);
	g_array_set_size(links, 0);
}
