#include "probe/drain.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/priority.h"

/* Past this the rings are left to fill. */
#define MAX_BACKLOG_BYTES (16 << 20)
/* A buffer that has grown past this is not kept for the next time. */
#define KEPT_BYTES (1 << 20)

struct drain {
	struct perf_buffer *rings;
	GThread *thread;
	int ready_fd, stop_fd;
	GMutex lock; /* for the rings and the backlog */
	GByteArray *backlog, *spare;
};

static enum bpf_perf_event_ret keep(void *drain, int cpu G_GNUC_UNUSED,
				    struct perf_event_header *record)
{
	g_byte_array_append(((struct drain *)drain)->backlog, (void *)record, record->size);
	return LIBBPF_PERF_EVENT_CONT;
}

static void *drain_run(void *data)
{
	struct drain *drain = data;
	struct pollfd fds[] = {
		{ .fd = drain->stop_fd, .events = POLLIN },
		{ .fd = perf_buffer__epoll_fd(drain->rings), .events = POLLIN },
	};

	priority_raise();
	while (poll(fds, G_N_ELEMENTS(fds), -1) < 0 || !fds[0].revents) {
		g_mutex_lock(&drain->lock);
		if (drain->backlog->len < MAX_BACKLOG_BYTES)
			perf_buffer__consume(drain->rings);
		g_mutex_unlock(&drain->lock);
		eventfd_write(drain->ready_fd, 1);
	}
	return NULL;
}

struct drain *drain_new(int map_fd, size_t pages, struct perf_event_attr *attr)
{
	struct drain *drain = g_new0(struct drain, 1);
	int code;

	g_mutex_init(&drain->lock);
	drain->backlog = g_byte_array_new();
	drain->spare = g_byte_array_new();
	drain->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	drain->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (drain->ready_fd >= 0 && drain->stop_fd >= 0)
		drain->rings = perf_buffer__new_raw(map_fd, pages, attr, keep, drain, NULL);
	if (drain->rings) {
		drain->thread = g_thread_new("drain", drain_run, drain);
		return drain;
	}
	code = errno;
	drain_free(drain);
	errno = code;
	return NULL;
}

void drain_free(struct drain *drain)
{
	if (!drain)
		return;
	if (drain->thread) {
		eventfd_write(drain->stop_fd, 1);
		g_thread_join(drain->thread);
	}
	perf_buffer__free(drain->rings);
	if (drain->ready_fd >= 0)
		close(drain->ready_fd);
	if (drain->stop_fd >= 0)
		close(drain->stop_fd);
	g_byte_array_unref(drain->backlog);
	g_byte_array_unref(drain->spare);
	g_mutex_clear(&drain->lock);
	g_free(drain);
}

int drain_fd(const struct drain *drain)
{
	return drain->ready_fd;
}

void drain_clear_fd(struct drain *drain)
{
	eventfd_read(drain->ready_fd, &(eventfd_t){ 0 });
}

void drain_read(struct drain *drain, void (*visit)(void *, const struct perf_event_header *),
		void *context)
{
	const struct perf_event_header *record;
	GByteArray *taken;

	g_mutex_lock(&drain->lock);
	perf_buffer__consume(drain->rings);
	taken = drain->backlog;
	drain->backlog = drain->spare;
	g_mutex_unlock(&drain->lock);

	for (guint at = 0; at < taken->len; at += record->size) {
		record = (const void *)(taken->data + at);
		visit(context, record);
	}
	if (taken->len > KEPT_BYTES)
		g_free(g_byte_array_steal(taken, NULL));
	drain->spare = g_byte_array_set_size(taken, 0);
}
