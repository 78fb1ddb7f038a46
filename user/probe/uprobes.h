/*
 * Setting and removing uprobes, always bound to one process. A probe lasts as long as a file
 * descriptor of ours, so however lockbpf ends, the kernel restores the target's code.
 */
#pragma once

#include <glib.h>

#include "objfile/objfile.h"
#include "probe/tracer.h"

/* BPF_TRACE_UPROBE_MULTI, which the headers of Linux 6.1 lack. */
#define ATTACH_UPROBE_MULTI ((enum bpf_attach_type)48)

#define UPROBE_PMU "/sys/bus/event_source/devices/uprobe/type"

struct uprobe_batch {
	struct objfile *file;
	const uint64_t *file_offs;
	const uint64_t *cookies;
	size_t count;
};

/* Appends descriptors to @links, even on failure. @tid is a live thread of @pid. */
int uprobes_attach(const struct tracer *tracer, const struct uprobe_batch *batch, uint32_t pid,
		   uint32_t tid, GArray *links);

/* Closing a link waits for the kernel for tens of milliseconds, so many are closed at once. */
struct closer;

struct closer *closer_new(void);
/* Waits for the links that are still closing. */
void closer_free(struct closer *closer);
/* Empties @links. */
void closer_close(struct closer *closer, GArray *links, bool wait);

/* Returns the link, or a negative errno. */
int uprobe_multi_link(int program, const char *path, const uint64_t *file_offs,
		      const uint64_t *cookies, size_t count, int pid);
