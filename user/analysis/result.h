/*
 * What the analyses found: plain data that every output format renders.
 *
 * Every array is sorted by a total order, so one trace gives one output. Strings and stacks live
 * as long as the catalog and the analysis that they came from.
 */
#pragma once

#include "recording/event.h"

/* Bucket i counts durations in [2^i, 2^(i+1)) ns; the last takes all longer ones. */
#define DISTRIBUTION_BUCKETS 40

struct distribution {
	uint64_t count;
	uint64_t total_ns;
	uint64_t p50_ns, p90_ns, p99_ns, max_ns;
	uint64_t buckets[DISTRIBUTION_BUCKETS];
};

struct thread_ref {
	uint32_t pid;
	uint32_t tid;	  /* 0 if unknown */
	const char *name; /* NULL if unknown */
};

/* A stack, with the index of its first frame that is not a lock wrapper. */
struct site {
	const struct stack *stack; /* NULL if unknown */
	uint32_t frame;
};

/* NULL if the site has no stack. */
static inline const struct frame *site_frame(struct site site)
{
	return site.stack ? site.stack->frames[site.frame] : NULL;
}

enum holder_site {
	HOLDER_ACQUIRE, /* the holder's stack is where it took the lock */
	HOLDER_RELEASE, /* where it let go: the probes did not see it take the lock */
	HOLDER_NONE,	/* the lock was free and the waiter not yet running */
	HOLDER_UNKNOWN,
};

struct lock_class;

/* What a holder did while others waited. The four times add up to its wait_ns, or to less. */
struct holder_activity {
	uint64_t running_ns, preempted_ns, asleep_ns, blocked_ns;
	/* The sleep that took the most time. */
	const char *sleep_call;
	struct site sleep_site;
	uint64_t sleep_call_ns;
	/* The lock that it waited for longest. That lock's first holder continues the chain. */
	const struct lock_class *blocked_on;
	uint64_t blocked_on_ns;
};

/* The part of a contention row that came from one of the merged traces. */
struct contention_share {
	uint32_t trace; /* an index of result.traces */
	uint64_t count, wait_ns;
};

/*
 * The waiting for one class at one stack that was caused by one holder's stack. A wait's time is
 * split between rows, but it is counted in one: that of the holder it waited for longest.
 */
struct contention {
	const struct lock_class *lock;
	struct site waiter;
	struct site holder;
	enum holder_site holder_site;
	uint64_t count;
	uint64_t wait_ns;
	struct contention_share *shares; /* by trace */
	size_t share_count;
};

/* The contention rows of one class whose holders share a site, whatever its callers. */
struct holder {
	struct site site; /* the stack that caused the most waiting */
	enum holder_site holder_site;
	struct thread_ref thread; /* the thread that caused the most */
	uint64_t wait_ns;
	struct holder_activity activity;
	const struct contention **rows; /* by wait_ns */
	size_t row_count;
};

struct lock_class {
	uint32_t id;	       /* dense, from 0, and fixed while the analysis runs */
	const char *name;      /* unique within its process */
	const char *base_name; /* without what makes it unique, so that it outlasts a rebuild */
	enum lock_kind kind;
	uint32_t pid;	     /* the first process seen with it */
	const char *program; /* that process's name; NULL if unknown */
	bool is_static;
	struct site origin; /* where it was initialised, else first taken; no stack if static */
	bool origin_is_init;
	bool reentered; /* a thread took it again after taking another lock under it */
	uint64_t instances;
	uint64_t acquisitions;	   /* seen, never estimated */
	struct distribution waits; /* count is "contentions", total_ns is "wait_ns" */
	uint64_t probed_wait_ns;
	struct distribution holds;
	uint32_t waiting_now;	/* threads, at the time of the result */
	struct holder *holders; /* by wait_ns */
	size_t holder_count;
};

/* A wait that had not ended at the time of the result. It is also counted in its class. */
struct open_wait {
	struct thread_ref thread;
	const struct lock_class *lock;
	struct site site;
	struct thread_ref owner;
	struct site owner_site;	  /* where the owner took it */
	struct site owner_asleep; /* where it was last seen in a long sleep, during this wait */
	uint64_t wait_ns;
	bool older_than_trace;
};

enum severity {
	SEVERITY_NOTE,
	SEVERITY_WARNING,
	SEVERITY_ERROR,
};

enum finding_kind {
	FINDING_DEADLOCK,
	FINDING_ORDER_CYCLE,
	FINDING_HIERARCHY,
	FINDING_ASSERTION,
	FINDING_RECURSIVE_LEAF,
	FINDING_RELEASE_ORDER,
	FINDING_RELEASE_UNHELD,
	FINDING_DESTROY_HELD,
	FINDING_EXIT_HOLDING,
	FINDING_WAIT_HOLDING,
};

/* A thread that holds one lock and wants, releases or destroys another. Either may be NULL. */
struct step {
	struct thread_ref thread;
	const struct lock_class *holds;
	struct site held_at;
	bool held_shared;
	const struct lock_class *wants;
	struct site wanted_at;
	bool wanted_shared;
};

struct finding {
	enum finding_kind kind;
	enum severity severity;
	const char *reason; /* a fixed word such as "single-thread" or "dead-owner"; may be NULL */
	const char *detail; /* a sentence, such as the rule that was broken; may be NULL */
	uint64_t count;
	const struct lock_class **locks;
	size_t lock_count;
	struct step *steps;
	size_t step_count;
	struct step *stuck; /* deadlocks: the other threads that wait behind it */
	size_t stuck_count;
};

/* One class was wanted while another was held. */
struct order_edge {
	const struct lock_class *from, *to;
	uint64_t count;
	struct step example;
	bool blocking;	     /* false if it was only ever a try or a timed lock */
	bool ordered;	     /* false if it was only ever a try, which breaks no hierarchy */
	bool released_first; /* from was released while to was the newest hold */
	bool in_finding;     /* a step of a cycle or a violation */
};

/* The same for single locks. At most RESULT_MAX_INSTANCE_EDGES, those of findings first. */
struct instance_edge {
	const struct order_edge *edge;
	uint64_t from_lock, to_lock;
	uint64_t count;
};

#define RESULT_MAX_INSTANCE_EDGES 2000

struct span_wait {
	const struct lock_class *lock;
	uint64_t wait_ns;
};

struct span {
	const char *function;
	uint32_t pid;
	struct distribution calls; /* total_ns counts the time of recursive calls once */
	uint64_t unwound;	   /* calls left by an exception, longjmp or cancellation */
	uint64_t in_flight;	   /* calls whose entry or exit was outside the probed time */
	uint64_t wait_ns;
	struct span_wait *waits; /* by wait_ns */
	size_t wait_count;
};

struct coverage {
	uint32_t pid; /* 0 for the whole trace */
	const char *name;
	uint64_t duration_ns; /* summed over merged recordings */
	uint64_t threads;
	uint64_t events;
	uint64_t lock_calls;
	uint64_t lost_events;
	uint64_t failed_stacks;
	uint64_t acquire_stacks, rooted_stacks; /* attempts, and those that reached the root */
	uint64_t sampled_waits;			/* waits that stand for more than themselves */
	double probed_fraction;
	uint64_t disturbed_ns; /* the time whose waits went to probed_wait_ns */
	bool waits_inflated;   /* costly probing ran throughout */
	bool complete;
	bool outlived; /* of the whole: a process still ran when its trace ended */
};

struct result {
	const struct trace_info *traces; /* one for each merged input */
	size_t trace_count;
	struct coverage coverage;
	const struct coverage *processes;
	size_t process_count;
	const char **notes; /* what was not seen or not checked, and unused config entries */
	size_t note_count;

	uint64_t wait_ns; /* of all the locks, before the filter's top cut the list */
	const struct lock_class **locks; /* by wait_ns; never LOCK_FUTEX */
	size_t lock_count;
	const struct lock_class **unclassified; /* LOCK_FUTEX, by wait_ns */
	size_t unclassified_count;
	const struct contention **contention; /* of locks, by wait_ns */
	size_t contention_count;
	const struct open_wait *open_waits; /* longest first */
	size_t open_wait_count;
	const struct finding **findings; /* most severe first */
	size_t finding_count;
	const struct order_edge **edges;
	size_t edge_count;
	const struct instance_edge *instance_edges;
	size_t instance_edge_count;
	uint64_t instance_edge_total; /* distinct edges seen, listed or not */
	const struct span *spans;     /* by total time */
	size_t span_count;
};

enum interval_type {
	INTERVAL_WAIT,
	INTERVAL_HOLD,
	INTERVAL_SPAN,
};

/*
 * One piece of a thread's timeline. These are streamed as they end, never kept.
 * A new field also needs a line in report/spool.c.
 */
struct interval {
	enum interval_type type;
	enum holder_site holder_site; /* waits */
	struct thread_ref thread;
	const char *process; /* its name */
	uint64_t start_ns, duration_ns;
	struct site site;
	const struct lock_class *lock; /* NULL for a span; its figures are not filled in yet */
	uint64_t address;
	const char *function; /* spans */
	bool unwound;	      /* spans */
	/* Waits. Those with probed false add up, by wait_ns, to the result's total. */
	uint64_t wait_ns; /* the duration times the weight */
	uint32_t weight;
	bool probed;
	struct thread_ref holder; /* the one that caused most of it */
	struct site holder_at;
	uint64_t holder_until_ns; /* when that holder's part of the wait ended */
};

/* The fixed names of the JSON output. */
const char *severity_name(enum severity severity);
const char *finding_kind_name(enum finding_kind kind);
const char *holder_site_name(enum holder_site site);
