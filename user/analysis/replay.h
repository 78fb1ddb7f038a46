/*
 * Held-lock replay: who holds which lock, rebuilt from the events. The other analyses read this
 * state, and are called as it changes.
 *
 * A hold that is listed is real. After a gap the lists are emptied, so they may lack holds but
 * never have one too many; thread->complete says whether a list lacks any.
 *
 * Processes, threads, locks and holds are freed when they end. Classes last as long as the
 * analysis.
 */
#pragma once

#include <glib.h>

#include "analysis/analysis.h"
#include "base/dict.h"

/* A thread that holds more than this is taken to have lost its releases. */
#define REPLAY_MAX_HELD 4096

struct class_state {
	struct lock_class public; /* what results point to; its name may gain a suffix later */
	/* Classes with one scope belong to one process or, when merging, to one program. */
	uint32_t scope;
	bool named;    /* by its variable or its runtime, and not by a site */
	bool selected; /* by the filter */
	void *order;   /* findings.c's own */

	const char *base_name, *long_name;
	struct histogram *holds;
	uint32_t weight_carry; /* the fraction left over from its sampled waits */
	uint32_t left_waiting; /* threads that were waiting when the last trace ended */
};

struct process {
	uint32_t pid;
	const char *name;
	uint32_t scope;
	bool selected; /* by the filter */
	bool probed;   /* every lock call is being seen */

	bool from_start;      /* and has been since the program began */
	bool unwatched;	      /* INIT and DESTROY are not being seen */
	uint32_t watch_epoch; /* changes whenever one of them may have been missed */
	uint32_t parent_pid;  /* if it is a fork that has not called exec */
	uint64_t first_lock_serial;
	struct dict locks; /* by address */
	GQueue threads;
	GList link; /* in the registry */
	struct process_coverage *coverage;
};

struct lock {
	uint64_t address;
	uint64_t serial; /* from 1; never reused, even across traces */
	struct class_state *cls;
	const struct stack *init_stack; /* NULL if its INIT was not seen */
	struct hold *holders; /* newest first, linked by next; several if shared or recursive */
	void *order;	      /* findings.c's own; when locks must be forgotten, these go last */

	struct lock_waits *waits;
	uint64_t released_ns, released_exclusive_ns; /* its latest releases */
	uint32_t watch_epoch; /* its process's at INIT; 0 if that was not seen */
	uint32_t users;	      /* attempts and waits that point here */
	uint32_t handoffs;    /* releases that ended no known hold */
	bool retired;
};

/* One acquisition, or an attempt at one. A recursive lock has a hold for each level. */
struct hold {
	struct lock *lock;
	struct thread *thread;
	const struct stack *stack; /* NULL if unknown */
	uint64_t since_ns;
	uint32_t
		flags; /* the event's: EVENT_SHARED, TRY, TIMED, RECURSIVE, PREFER_WRITER, ROBUST */
	bool nested;   /* the thread already held this lock */
	bool retake;   /* after a condition wait */
	bool inherited; /* across fork */
	uint64_t order; /* findings.c's own; 0 at the attempt, and kept when that succeeds */
	struct hold *next, *previous;

	uint32_t handoffs; /* the lock's, at the attempt */
	bool slept;	   /* the scheduler saw it wait */
	bool interrupted;  /* its last sleep was, so its next event may be from a signal handler */
	bool start_known;
};

struct thread {
	struct thread_ref ref;
	struct process *process;
	uint64_t serial;   /* from 1; never reused, even across traces */
	uint64_t start_ns; /* 0 if it is older than the trace, or its start was not seen */
	bool selected;	   /* by the filter, its process included */
	bool complete;	   /* held lists everything that it holds */
	uint32_t held_count;
	struct hold **held;   /* oldest first */
	struct hold *attempt; /* not yet known to have succeeded or failed; or NULL */
	void *order;	      /* findings.c's own */

	uint32_t held_capacity;
	bool forked;
	uint64_t seen_since_ns;	 /* its start, or the end of the last gap in its calls */
	GList link;		 /* in its process */
	uint64_t doubted_serial; /* of the last lock that it may or may not have got */
	/* Its last release of a known hold, for the wake that may follow. */
	uint64_t released_serial;
	const struct stack *released_stack;
	uint64_t released_since_ns;	  /* 0 if unknown */
	const struct stack *asleep_stack; /* of its last EVENT_OWNER_ASLEEP */
	uint64_t asleep_ns;
	struct activity_log *activity;
	struct call_wait *waits;
	struct thread_spans *spans;
};

struct replay {
	struct catalog *catalog;
	const struct analysis_options *options;
	const struct trace_info *trace; /* the current one */
	uint32_t trace_index;		/* from 0 */
	uint64_t now_ns;		/* never decreases within a trace */

	struct sites *sites;
	struct classes *classes;
	struct contention_state *contention;
	struct spans *spans;
	struct coverage_state *coverage;
	struct findings *findings;
	struct registry *registry;
	struct hold *spare_holds;
};

/* @stack, which may be NULL, with its first frame past the lock wrappers. Cached. */
struct site replay_site(const struct replay *replay, const struct stack *stack);

/* NULL if no such thread is alive, or none has been seen. */
struct thread *replay_find_thread(const struct replay *replay, uint32_t tid);

/* @thread's newest hold of @lock, or NULL. */
struct hold *replay_find_hold(const struct thread *thread, const struct lock *lock);

/* Where @thread, known by other means to own @lock, took it: from a hold or its attempt; or NULL.
 */
const struct stack *replay_owner_stack(const struct thread *thread, const struct lock *lock);

/*
 * Whether @lock, as @process sees it, has surely been one object all along: it is static, or its
 * INIT was seen and no INIT or DESTROY can have been missed since.
 */
bool replay_lifetime_certain(const struct process *process, const struct lock *lock);

/* Whether the filter's time range includes the current event. */
bool replay_in_range(const struct replay *replay);

/* Adds a sentence to the result's notes, unless it is there already. */
void replay_note(const struct replay *replay, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The start and end of a window: see EVENT_PROBES_ON and EVENT_PROBES_OFF. */
void replay_probes_on(struct replay *replay, struct process *process, bool from_start);
void replay_probes_off(struct replay *replay, struct process *process, bool unwatched);

void replay_event(struct replay *replay, const struct event *event);
