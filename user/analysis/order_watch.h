/*
 * What the order check remembers of a thread, for longer than the replay does: when it lived, and
 * over which stretches of time all of its lock calls were seen.
 */
#pragma once

#include "analysis/replay.h"

/* The end of what has not ended. */
#define WATCH_OPEN UINT64_MAX

struct life {
	uint32_t refs;
	bool selected;
	uint64_t serial;
	uint64_t start_ns, end_ns;
	struct thread *thread;	/* NULL once it has gone */
	struct thread_ref last; /* what it was called then */
	struct watch *watch;	/* the open one, or NULL */
	GList link;		/* among the live threads */
	uint64_t acquisitions;	/* numbers its holds, oldest first */
	uint64_t waited_hold;	/* the number of the hold that a condition wait gave up */
};

/*
 * From a thread's first lock call after a gap, to the next gap. Unless it is complete, the thread
 * may hold locks that it took earlier. Each shows itself when it is released, and joins @late.
 */
struct watch {
	uint32_t refs;
	bool complete;
	struct life *life;
	uint64_t begin_ns, last_call_ns, end_ns;
	uint32_t late_count;
	uint64_t *late; /* lock serials, in order of release */
};

/* Sets thread->order. */
void life_begin(struct thread *thread);
void life_end(struct thread *thread, bool dying, uint64_t now_ns);
struct thread_ref life_thread(const struct life *life);
bool lives_overlap(const struct life *a, const struct life *b);

/* Notes a lock call of @thread, and returns its open watch. */
struct watch *watch_call(struct thread *thread, uint64_t now_ns);
/* @thread released @lock, which it was not seen to take. */
void watch_late_release(struct thread *thread, const struct lock *lock, uint64_t now_ns);
void watch_gap(struct thread *thread, uint64_t now_ns);
bool watch_covers(const struct watch *watch, uint64_t time_ns);
struct watch *watch_ref(struct watch *watch);
void watch_unref(struct watch *watch);
