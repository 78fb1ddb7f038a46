/*
 * The checks on top of the replay: lock order, the hierarchy, deadlocks and misuse.
 *
 * The replay calls these hooks for every thread, whatever the filter. Unless a comment says
 * otherwise, a hook runs after the thread's earlier attempt is settled and before the change that
 * it announces. Pointers to holds, locks and threads are good until their last hook.
 */
#pragma once

#include "analysis/replay.h"

struct findings *findings_new(struct replay *replay);
void findings_free(struct findings *findings);

/* Runs first; every thread then exits, dying, and every lock is retired. */
void findings_trace_end(struct findings *findings);

/* For every thread, when it is first seen. */
void findings_thread_start(struct findings *findings, struct thread *thread);
/* Its holds are still listed. @dying: it ends with its process, an exec or the trace. */
void findings_thread_exit(struct findings *findings, struct thread *thread, bool dying);
/* The held list loses sight of a hold or an attempt. It may also run after the thread's exit. */
void findings_thread_gap(struct findings *findings, struct thread *thread);

/*
 * @attempt is not in the held list. The retake of a condition wait is announced as the wait begins,
 * once the lock has left the list.
 */
void findings_attempt(struct findings *findings, struct hold *attempt);

/*
 * @hold is the thread's newest hold of @lock, still listed. If it has none, @hold is NULL. The
 * event may have EVENT_NO_EFFECT.
 */
void findings_release(struct findings *findings, struct thread *thread, struct lock *lock,
		      struct hold *hold, const struct event *event);
/* In place of findings_release. @hold is NULL if the thread is not known to hold @lock. */
void findings_cond_wait(struct findings *findings, struct thread *thread, struct lock *lock,
			struct hold *hold, const struct event *event);

/* Only for a lock that has been seen. Unless the event has EVENT_NO_EFFECT, it is retired next. */
void findings_destroy(struct findings *findings, struct thread *thread, struct lock *lock,
		      const struct event *event);
/*
 * The last hook of a lock whose order pointer is set: it was destroyed, initialised again, lost its
 * process, or had to be forgotten. It has no holders, and no attempt on it will succeed.
 */
void findings_lock_retired(struct findings *findings, struct lock *lock);

/* EVENT_ASSERT, where @lock is NULL if the event has none, and EVENT_CHECKPOINT. */
void findings_assert(struct findings *findings, struct thread *thread, struct lock *lock,
		     const struct event *event);
void findings_checkpoint(struct findings *findings, struct thread *thread,
			 const struct event *event);

/* EVENT_BLOCKED and EVENT_SNAPSHOT. */
void findings_blocked(struct findings *findings, struct thread *thread, struct lock *lock,
		      const struct event *event);
void findings_snapshot(struct findings *findings);

/*
 * Sets the findings, edges and instance edges of @result, filtered, and may add notes with
 * replay_note(). Called any number of times; the arrays last until the next call.
 */
void findings_fill(struct findings *findings, struct result *result);
