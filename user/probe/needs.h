/* Which probes a function needs. One on a `ret` is single-stepped, so exits are a last resort. */
#pragma once

#include "objfile/placement.h"
#include "probe/plan.h"

struct needs {
	struct lock_function function; /* with the flags that its code decides */
	struct placement entry;
	unsigned int entry_flags; /* enum probe_flag */
	struct placement *exits;  /* for g_free() */
	size_t exit_count;
};

/* Fails, with the reason, if the function cannot be probed safely or soundly. */
int needs_find(struct objfile *file, const struct choice *choice, struct needs *needs,
	       struct error *err);
