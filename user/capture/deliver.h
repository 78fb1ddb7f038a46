/*
 * Turning queued records into events. Each function handles the step of @item that is due, and
 * returns the time of its next step, or 0.
 */
#pragma once

#include "capture/session.h"

uint64_t deliver_calls(struct session *session, const struct queued *item);
/* The thread is exiting by itself, perhaps cancelled in the middle of a call. */
void deliver_calls_end(struct session *session, struct traced_thread *thread);

uint64_t deliver_wait_begin(struct session *session, const struct queued *item);
uint64_t deliver_wait(struct session *session, const struct queued *item);
uint64_t deliver_off_cpu(struct session *session, const struct queued *item);

uint64_t deliver_fork(struct session *session, const struct queued *item);
uint64_t deliver_exec(struct session *session, const struct queued *item);
uint64_t deliver_exit(struct session *session, const struct queued *item);
uint64_t deliver_rename(struct session *session, const struct queued *item);
uint64_t deliver_drop(struct session *session, const struct queued *item);
uint64_t deliver_task(struct session *session, const struct queued *item);
uint64_t deliver_snapshot_end(struct session *session, const struct queued *item);
uint64_t deliver_window(struct session *session, const struct queued *item);
uint64_t deliver_loss(struct session *session, const struct queued *item);

/* The waits' part of deliver_task(). */
void deliver_task_wait(struct session *session, struct traced_thread *thread,
		       const struct wire_task *task);

/* The thread that sent a record, even if its start was lost. NULL if its process is not traced. */
struct traced_thread *deliver_sender(struct session *session, const struct wire_header *header);
