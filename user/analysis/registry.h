/* The processes, threads and locks that are alive: finding them, and their beginnings and ends. */
#pragma once

#include "analysis/replay.h"

#define REGISTRY_PREFETCH_EVENTS 128

struct registry *registry_new(struct replay *replay);
/* Every process must have ended. */
void registry_free(struct registry *registry);

/* These add what they do not find. */
struct process *registry_process(struct registry *registry, uint32_t pid);
struct thread *registry_thread(struct registry *registry, uint32_t pid, uint32_t tid);
struct lock *registry_lock(struct registry *registry, struct process *process,
			   const struct event *event);

/* These give NULL instead. */
struct process *registry_find_process(struct registry *registry, uint32_t pid);
struct thread *registry_find_thread(struct registry *registry, uint32_t tid);
struct lock *registry_find_lock(struct registry *registry, struct process *process,
				uint64_t address);

/* Starts to fetch from memory the locks of the first REGISTRY_PREFETCH_EVENTS of @events. */
void registry_prefetch(struct registry *registry, const struct event *events, size_t count);

/* Every struct process, oldest first. */
const GQueue *registry_processes(const struct registry *registry);
/* Every struct thread, in a new array. */
GPtrArray *registry_threads(const struct registry *registry);

void registry_start_process(struct registry *registry, const struct event *event);
void registry_end_process(struct registry *registry, struct process *process);
void registry_start_thread(struct registry *registry, const struct event *event);
void registry_name_thread(struct registry *registry, struct thread *thread, const char *name);
void registry_end_thread(struct registry *registry, struct thread *thread, bool dying);
void registry_init_lock(struct registry *registry, struct process *process,
			const struct event *event);
/* Drops its holds. It is freed once nothing uses it. */
void registry_retire_lock(struct registry *registry, struct process *process, struct lock *lock);
/* Ends one of @lock's users. */
void registry_put_lock(struct registry *registry, struct lock *lock);
void registry_end_trace(struct registry *registry);
