/* Reading the per-CPU perf rings and the notices ring. */
#pragma once

#include "probe/tracer.h"
#include "target/process.h"

/* A pass over the notices ends after this much, so that a busy target cannot keep us in it. */
#define NOTICE_BYTES_PER_PASS (1 << 20)

/* Records are valid only during the call. Mappings and names come for every process. */
struct ring_handlers {
	void *context;
	void (*record)(void *context, const struct wire_header *record, size_t size);
	void (*mapping)(void *context, uint32_t pid, const struct mapping *mapping,
			uint64_t time_ns);
	/* With @exec, the process's old mappings have just gone. */
	void (*name)(void *context, uint32_t pid, uint32_t tid, const char *name, bool exec,
		     uint64_t time_ns);
};

struct rings;

/* @ring_bytes is rounded up to a power of two pages. */
int rings_new(const struct tracer *tracer, uint64_t ring_bytes,
	      const struct ring_handlers *handlers, struct rings **rings, struct error *err);
void rings_free(struct rings *rings);

/* Sleeps until a ring asks for attention, @other_fd (if not -1) is readable, or the time is up. */
void rings_wait(struct rings *rings, int other_fd, int timeout_ms);
/* Returns whether it left some unread. */
bool rings_read_notices(struct rings *rings);
void rings_read_events(struct rings *rings);
