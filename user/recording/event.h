/*
 * The event model: the seam between the sources (a live trace, a recording, an import) and the
 * analyses. A source delivers events in time order, and each thread's in program order.
 *
 * Recordings store the numbers of these enums: add at the end, and never renumber.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "recording/catalog.h"

/* Each comment names the fields that the type uses besides time_ns, pid and tid. */
enum event_type {
	/*
	 * name. With EXEC the pid goes on as a new program: its locks and other threads are gone,
	 * and its probes are off until the next PROBES_ON.
	 */
	EVENT_PROCESS_START,
	EVENT_PROCESS_EXIT,
	/*
	 * name, other_tid (its creator, or 0). With EXISTING it is older than the trace; with
	 * FORKED it holds whatever its creator held. Otherwise it holds nothing.
	 */
	EVENT_THREAD_START,
	EVENT_THREAD_NAME, /* name */
	EVENT_THREAD_EXIT, /* with DYING: ended by its process's exit or exec, not by itself */

	/*
	 * Every lock call of the process is seen from ON to OFF. At ON nothing is known of what its
	 * threads hold, unless FROM_START says that the program has taken no lock yet. Between
	 * windows INIT and DESTROY still arrive, unless OFF has UNWATCHED.
	 */
	EVENT_PROBES_ON,
	EVENT_PROBES_OFF,
	/* Between these, a window's probes were slowing the process and so inflating its waits. */
	EVENT_DISTURBED_BEGIN,
	EVENT_DISTURBED_END,
	/*
	 * Events are missing from here on: the thread's, with tid 0 the process's, with pid 0
	 * anyone's. What they hold and wait for is unknown. value: events to add to the lost count.
	 */
	EVENT_GAP,

	/*
	 * From the probes: lock, kind, name, stack. All are sent at the call, before its effect.
	 *
	 * ACQUIRE is an attempt. It failed if the thread's next event from the probes is FAILED
	 * for that lock. Any other such event shows that it succeeded, no earlier than the previous
	 * holder's RELEASE; ACQUIRED, sent where the function's return is probed, gives the time.
	 */
	EVENT_ACQUIRE,
	EVENT_ACQUIRED,
	EVENT_FAILED,
	EVENT_RELEASE,
	/* Releases the lock, and has retaken it by the thread's next event from the probes. */
	EVENT_COND_WAIT,
	EVENT_INIT,
	EVENT_DESTROY,
	EVENT_ASSERT, /* value: enum assertion, made by the target itself */
	/* name (the function), stack: entry to a function that the config has assertions for. */
	EVENT_CHECKPOINT,
	/*
	 * name (the function), value (its frame's address: deeper calls have lower ones), stack.
	 * An EXIT with no name says that every frame at or below value has been unwound.
	 */
	EVENT_SPAN_ENTER,
	EVENT_SPAN_EXIT,

	/*
	 * From the scheduler. WAIT: the thread fell asleep on a lock; idle waits are never sent.
	 * lock, kind, name, stack, other_tid (the owner then, or 0), weight, ago_ns (the part of
	 * the wait, within the trace, that came before time_ns). A sampled wait has value, the time
	 * from its start to the instant that it was chosen for: every wait that spans that instant
	 * is sent. A WAIT on a lock that the thread is retaking after a COND_WAIT is contention
	 * like any other.
	 */
	EVENT_WAIT,
	/* tid, releasing lock at stack, woke other_tid, which is still to get a CPU. kind, name. */
	EVENT_WAKE,
	/* The waiter runs again. With INTERRUPTED no thread woke it: a signal or a time-out did. */
	EVENT_WAIT_END,
	/*
	 * The thread was off CPU for value ns, from ago_ns before time_ns. Sent, oldest first, just
	 * before the WAKE or RELEASE that it may explain, and once only. It was PREEMPTED; or it
	 * waited for lock (kind, name); or, with kind LOCK_NONE, it slept in the system call name.
	 * stack if known. With AFTER_GAP, earlier intervals since the last one sent were dropped.
	 */
	EVENT_OFF_CPU,

	/*
	 * From a snapshot: one BLOCKED for each thread that has slept on a lock, signals aside,
	 * since the previous snapshot; then SNAPSHOT (pid 0). lock, kind, name, stack, other_tid
	 * (the owner that the lock itself records, or 0). Flags: SHARED, TIMED, OWNER_DEAD.
	 */
	EVENT_BLOCKED,
	EVENT_SNAPSHOT,
	EVENT_THREAD_STACK, /* stack: where a thread was as a window opened, for spans in flight */

	EVENT_FAILED_STACKS, /* value: events sent without the stack that they should have had */
	EVENT_NOTE,	     /* name: a sentence on what the trace could not see; pid may be 0 */
	EVENT_END,	     /* the trace ended in good order */

	/* stack: where the owner of a lock that others wait for has slept since the last snapshot.
	 */
	EVENT_OWNER_ASLEEP,
	EVENT_TYPE_COUNT
};

enum event_flag {
	/* Lock calls and waits. */
	EVENT_SHARED = 1 << 0, /* for reading */
	EVENT_TRY = 1 << 1,
	EVENT_TIMED = 1 << 2,
	EVENT_RECURSIVE = 1 << 3,     /* the lock's owner may take it again */
	EVENT_PREFER_WRITER = 1 << 4, /* a waiting writer blocks new readers of this rwlock */
	EVENT_STATIC = 1 << 5,	      /* the lock is in static storage */
	EVENT_NO_EFFECT = 1 << 6,     /* a RELEASE or DESTROY that the library refuses */
	EVENT_MAYBE_INIT = 1 << 7,    /* a RELEASE whose code is also the lock's init function */
	EVENT_ROBUST = 1 << 8,	      /* its owner's death frees the lock */
	EVENT_OWNER_DEAD = 1 << 9,
	EVENT_INTERRUPTED = 1 << 10,
	EVENT_PREEMPTED = 1 << 11,
	EVENT_AFTER_GAP = 1 << 12,
	/* Processes, threads and windows. A WAIT that began before the trace is EXISTING too. */
	EVENT_EXISTING = 1 << 13,
	EVENT_EXEC = 1 << 14,
	EVENT_FORKED = 1 << 15,
	EVENT_DYING = 1 << 16,
	EVENT_FROM_START = 1 << 17,
	EVENT_UNWATCHED = 1 << 18,
	/* RELEASE and CHECKPOINT: the thread may hold a lock that it is not known to. */
	EVENT_PARTIAL = 1 << 19,
	/* A span's event from inside a lock function, which shows nothing of that call's outcome.
	 */
	EVENT_MID_CALL = 1 << 20,
};

enum lock_kind {
	LOCK_NONE,
	LOCK_MUTEX,
	LOCK_RWLOCK,
	LOCK_SPIN,
	LOCK_CUSTOM, /* from the config's functions */
	LOCK_FUTEX,  /* a futex wait that could not be classified: a lock, or idle waiting */
	LOCK_MONO,
	LOCK_MALLOC,
	LOCK_STDIO,
	LOCK_LOADER,
	LOCK_LIBC,
	LOCK_RUST_MUTEX,
	LOCK_RUST_RWLOCK,
	LOCK_GLIB_MUTEX,
	LOCK_GLIB_RWLOCK,
	LOCK_ABSL_MUTEX,
	LOCK_OMP_LOCK,
	LOCK_OMP_CRITICAL,
	LOCK_PYTHON_GIL,
	LOCK_PYTHON_LOCK,
	LOCK_JAVA_MONITOR,
	LOCK_MONO_MONITOR,
	LOCK_INNODB_LATCH,
	LOCK_KIND_COUNT
};

enum assertion {
	ASSERT_HOLDS_NONE,
	ASSERT_NOT_HOLDS,
	ASSERT_HOLDS,
};

/* Set in the id of a lock in shared memory, which is then the same in every process. */
#define LOCK_ID_SHARED (UINT64_C(1) << 63)

/* The weight of a wait that stands for itself alone. A sampled one stands for weight / ONE. */
#define EVENT_WEIGHT_ONE 256

/* Fields that a type does not use are zero. Strings and stacks belong to the source's catalog. */
struct event {
	uint64_t time_ns; /* since the start of the trace */
	uint64_t lock;	  /* its address in the process, or an id with LOCK_ID_SHARED */
	uint64_t value;
	uint64_t ago_ns;
	const struct stack *stack; /* NULL if unknown */
	/*
	 * For a lock, the name of its class where the source knows it: its variable ("cache.lock"),
	 * "module+0x1f00" for static storage with no symbol, or a runtime's name for it. Else NULL.
	 */
	const char *name;
	uint32_t pid;
	uint32_t tid;
	uint32_t other_tid;
	uint32_t weight;
	uint32_t flags;
	uint8_t type;
	uint8_t kind;
};

enum trace_source {
	TRACE_ATTACHED,
	TRACE_LAUNCHED,
	TRACE_MONO, /* an imported Mono lock trace: no times, and no scheduler events */
};

/* What is known before the first event. Strings belong to the catalog. */
struct trace_info {
	enum trace_source source;
	uint64_t start_epoch_ns;
	double overhead_percent; /* the budget: 0 sets no probe, 100 probes every call */
	const char *host;
	const char *kernel;
};

/* Events to a call of a sink, at best: few enough to stay in the first-level cache. */
#define EVENT_BATCH_SIZE 256

/* Where a source sends a trace: begin once, then batches. An error from either stops it. */
struct event_sink {
	int (*begin)(void *context, const struct trace_info *info, struct error *err);
	int (*events)(void *context, const struct event *events, size_t count, struct error *err);
	void *context;
};

const char *event_type_name(enum event_type type);
const char *lock_kind_name(enum lock_kind kind);
