/* Waits for locks: when each begins and ends, and who is to blame. See docs/contention.md. */
#pragma once

#include "analysis/replay.h"

struct contention_state *contention_new(struct replay *replay);
void contention_free(struct contention_state *contention);

/* From the scheduler. */
void contention_wait(struct contention_state *contention, struct thread *thread,
		     const struct event *event);
void contention_wake(struct contention_state *contention, struct thread *waker,
		     const struct event *event);
void contention_wait_end(struct contention_state *contention, struct thread *thread,
			 const struct event *event);
/* EVENT_BLOCKED. Returns its lock. */
struct lock *contention_blocked(struct contention_state *contention, struct thread *thread,
				const struct event *event);

/* From the probes. @thread is past any lock call in which it slept. */
void contention_thread_runs(struct contention_state *contention, struct thread *thread);
/* @hold was called for at @called_ns, while another thread had the lock. */
void contention_spun(struct contention_state *contention, const struct hold *hold,
		     uint64_t called_ns);
void contention_released(struct contention_state *contention, const struct hold *hold);
/* @thread, at @stack, releases a hold that the probes did not see it take. */
void contention_released_unseen(struct contention_state *contention, struct lock *lock,
				const struct thread *thread, const struct stack *stack);
/* The time until which the lock of @hold was free, or 0 if that is not known. */
uint64_t contention_free_until_ns(const struct hold *hold);

/* Tells the spans of @thread, which are about to close, of its waiting so far. */
void contention_tell_spans(struct contention_state *contention, struct thread *thread);
void contention_gap(struct contention_state *contention, struct thread *thread);
void contention_thread_end(struct contention_state *contention, struct thread *thread, bool dying);
void contention_lock_freed(struct contention_state *contention, struct lock *lock);
/* Before the threads end. */
void contention_trace_end(struct contention_state *contention);

/* Sets the locks, contention and open waits of @result. Open waits count as if they ended now. */
void contention_fill(struct contention_state *contention, struct result *result);
