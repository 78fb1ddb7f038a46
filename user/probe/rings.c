#include "probe/rings.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "probe/drain.h"

struct rings {
	struct drain *events;
	struct ring_buffer *notices;
	struct ring_handlers handlers;
	ssize_t notice_bytes_left;
};

/* The records of perf_event_open(2), for the sample_type below. The last two end in a time. */
struct perf_sample {
	struct perf_event_header header;
	uint64_t time_ns;
	uint32_t size;
	char bytes[];
};

struct perf_mmap2 {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, size, file_off;
	uint32_t major, minor;
	uint64_t inode, inode_generation;
	uint32_t protection, flags;
	char path[];
};

struct perf_comm {
	struct perf_event_header header;
	uint32_t pid, tid;
	char name[];
};

static uint64_t trailing_time(const struct perf_event_header *header)
{
	return G_STRUCT_MEMBER(uint64_t, header, header->size - sizeof(uint64_t));
}

static void handle_sample(const struct ring_handlers *handlers, const struct perf_sample *sample)
{
	union {
		struct wire_header header;
		struct wire_calls largest;
	} aligned;
	size_t size = MIN(sample->size, sizeof(aligned));

	memcpy(&aligned, sample->bytes, size);
	handlers->record(handlers->context, &aligned.header, size);
}

static void handle_mmap(const struct ring_handlers *handlers, const struct perf_mmap2 *record)
{
	struct mapping mapping = {
		.start = record->start,
		.end = record->start + record->size,
		.file_off = record->inode ? record->file_off : 0,
		.device = makedev(record->major, record->minor),
		.inode = record->inode,
		.path = record->path,
	};

	handlers->mapping(handlers->context, record->pid, &mapping, trailing_time(&record->header));
}

/* PERF_RECORD_LOST is ignored: it counts batches, and the programs count the events in them. */
static void on_event(void *context, const struct perf_event_header *header)
{
	const struct ring_handlers *handlers = &((struct rings *)context)->handlers;
	const struct perf_comm *comm = (void *)header;

	if (header->type == PERF_RECORD_SAMPLE)
		handle_sample(handlers, (void *)header);
	else if (header->type == PERF_RECORD_MMAP2)
		handle_mmap(handlers, (void *)header);
	else if (header->type == PERF_RECORD_COMM)
		handlers->name(handlers->context, comm->pid, comm->tid, comm->name,
			       header->misc & PERF_RECORD_MISC_COMM_EXEC, trailing_time(header));
}

static int on_notice(void *context, void *record, size_t size)
{
	struct rings *rings = context;

	rings->handlers.record(rings->handlers.context, record, size);
	rings->notice_bytes_left -= size;
	return rings->notice_bytes_left > 0 ? 0 : -EAGAIN;
}

int rings_new(const struct tracer *tracer, uint64_t ring_bytes,
	      const struct ring_handlers *handlers, struct rings **out, struct error *err)
{
	size_t page_size = getpagesize();
	size_t pages =
		ring_bytes > page_size ? 1UL << g_bit_storage((ring_bytes - 1) / page_size) : 1;
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
		.sample_id_all = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		/* Waking us for each record would cost the target several times the probe. */
		.watermark = true,
		.wakeup_watermark = pages * page_size / 8,
		/* A short-lived process's mappings are gone from /proc before we could look. */
		.mmap = true,
		.mmap2 = true,
		.comm = true,
		.comm_exec = true,
	};
	struct rings *rings = g_new0(struct rings, 1);
	int code;

	rings->handlers = *handlers;
	rings->events = drain_new(tracer_events_fd(tracer), pages, &attr);
	if (rings->events)
		rings->notices =
			ring_buffer__new(tracer_notices_fd(tracer), on_notice, rings, NULL);
	if (rings->notices) {
		*out = rings;
		return 0;
	}
	code = errno;
	rings_free(rings);
	return error_set(
		err, code,
		"cannot open perf rings of %zu KiB: %s; run lockbpf with sudo, or choose a smaller --ring-size",
		pages * page_size / 1024, g_strerror(code));
}

void rings_free(struct rings *rings)
{
	if (!rings)
		return;
	drain_free(rings->events);
	ring_buffer__free(rings->notices);
	g_free(rings);
}

void rings_wait(struct rings *rings, int other_fd, int timeout_ms)
{
	struct pollfd fds[] = {
		{ .fd = drain_fd(rings->events), .events = POLLIN },
		{ .fd = ring_buffer__epoll_fd(rings->notices), .events = POLLIN },
		{ .fd = other_fd, .events = POLLIN },
	};

	poll(fds, G_N_ELEMENTS(fds), timeout_ms);
	if (fds[0].revents)
		drain_clear_fd(rings->events);
}

bool rings_read_notices(struct rings *rings)
{
	rings->notice_bytes_left = NOTICE_BYTES_PER_PASS;
	return ring_buffer__consume(rings->notices) == -EAGAIN;
}

void rings_read_events(struct rings *rings)
{
	drain_read(rings->events, on_event, rings);
}
