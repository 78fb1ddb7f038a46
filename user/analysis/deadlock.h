/* Deadlocks that exist now, from the snapshots. The hooks are those of findings.h. */
#pragma once

#include "analysis/findings_violations.h"

struct deadlocks;

struct deadlocks *deadlocks_new(struct replay *replay);
void deadlocks_free(struct deadlocks *deadlocks);

void deadlocks_trace_end(struct deadlocks *deadlocks);
void deadlocks_thread_start(struct deadlocks *deadlocks, struct thread *thread);
void deadlocks_thread_exit(struct deadlocks *deadlocks, struct thread *thread, bool dying);
void deadlocks_blocked(struct deadlocks *deadlocks, struct thread *thread, struct lock *lock,
		       const struct event *event);
void deadlocks_snapshot(struct deadlocks *deadlocks);

/* Appends each `struct finding *` to @findings. */
void deadlocks_list(const struct deadlocks *deadlocks, GPtrArray *findings);
