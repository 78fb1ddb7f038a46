/* The held lists: attempts, their outcomes, and releases. */
#pragma once

#include "analysis/replay.h"

/* Any event from the probes, other than for spans. */
void holds_event(struct replay *replay, struct thread *thread, const struct event *event);

/* The thread has gone on, so its attempt has succeeded. */
void holds_settle(struct replay *replay, struct thread *thread);
void holds_settle_at_exit(struct replay *replay, struct thread *thread);

/* @thread, the child of a fork, holds @lock as its creator has @original. */
void holds_inherit(struct replay *replay, struct thread *thread, struct lock *lock,
		   const struct hold *original);

/* Ends a hold whose release was not seen. */
void holds_drop(struct replay *replay, struct hold *hold);
/* The same for all of a thread's, and its attempt. */
void holds_drop_all(struct replay *replay, struct thread *thread);
/* What @thread holds is unknown from here on. */
void holds_forget(struct replay *replay, struct thread *thread);

void holds_free_spares(struct replay *replay);
