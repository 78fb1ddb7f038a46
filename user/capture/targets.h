/* Which processes are traced, and which of their files are probed. */
#pragma once

#include "capture/session.h"

/* A process that exists now. Its threads are adopted by the next snapshot. */
struct traced_process *targets_add(struct session *session, uint32_t pid);
/* The child that a traced process has just forked. */
void targets_add_child(struct session *session, const struct wire_life *fork);
/* Its probes come off at once; it stays until its last events are delivered. */
void targets_exited(struct session *session, struct traced_process *process);
void targets_remove(struct session *session, struct traced_process *process);

/* For a cgroup or the whole system: follows its list of processes. */
int targets_rescan(struct session *session, struct error *err);

void targets_want_probes(struct session *session, struct traced_process *process);
/* Asks the governor for the probes that processes want. */
void targets_probe_wanting(struct session *session);
/* Probes a process that the launcher has stopped, and then calls @resume from any thread. */
void targets_probe_stopped(struct session *session, struct traced_process *process,
			   void (*resume)(void *), void *context);
