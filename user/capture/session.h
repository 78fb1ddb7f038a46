/*
 * The state that the parts of a live trace share. A record passes two stages:
 *
 *   intake    as soon as it is read (intake.c, targets.c): whatever cannot wait, such as following
 *             mappings, finishing stack walks and setting probes. Then it is queued.
 *   delivery  a moment later, in time order (calls.c, waits.c, life.c): it is given names and
 *             becomes events.
 */
#pragma once

#include "capture/capture.h"
#include "capture/classify.h"
#include "capture/queue.h"
#include "probe/governor.h"
#include "probe/rings.h"
#include "symbolize/symbolizer.h"
#include "target/process.h"

#define EVENT_BATCH 256

/* What the queue holds besides the kernel's records. */
enum queued_type {
	QUEUED_WINDOW = WIRE_TYPE_COUNT, /* struct window_notice */
	QUEUED_RENAME,			 /* struct wire_life */
	QUEUED_DROP,			 /* struct wire_header: the process is no longer a target */
	QUEUED_LOSS,	     /* uint64_t: how many events; then 0, where the stretch ends */
	QUEUED_SNAPSHOT_END, /* uint64_t: when it began */
	QUEUED_TYPE_COUNT
};

/* Set by the loader in a struct wire_task: its wait.sleep.stack is wanted as an event. */
#define TASK_SHOW_STACK (1U << 31)
#define TASK_SHOW_OWNER (1U << 30)

/* A lock as events name it. */
struct lock_ref {
	uint64_t id;
	const char *name;
	uint32_t flags;
	enum lock_kind kind;
};

/* What a sleeping thread waits for. */
struct waited {
	struct lock_ref lock; /* kind LOCK_NONE if it is idle */
	const struct stack *stack;
	const struct runtime *runtime;
	enum lock_layout layout;
	bool polls;
};

/* A lock function that the thread may still be in. */
struct open_call {
	const struct lock_function *function; /* NULL if there is none */
	struct lock_ref lock;
	const struct stack *stack;
	uint64_t frame, return_address;
	uint64_t start_ns;
	bool awaits_exit; /* a probe will tell when it returns, and with what */
	bool jumped;	  /* it has been seen to make a tail call */
	bool in_library;  /* it has ended in a tail call to a pthread function */
};

/* What a thread's probe hits have shown, within one window. */
struct thread_calls {
	uint32_t next; /* the sequence number to expect */
	uint32_t window;
	struct open_call open;
	uint64_t attempt_address; /* what a CALL_FAILED for `attempt` would name */
	struct lock_ref attempt;
	const struct lock_function *last_function;
	uint64_t last_lock, last_return_address;
	bool since_switch;   /* it has made a lock call since it last switched fibers */
	bool inner_attempt;  /* its last lock call added the last of inner_holds */
	GArray *inner_holds; /* wrapped.c's; may be NULL */
	GArray *tail_calls;  /* span_calls.c's; may be NULL */
};

struct traced_thread {
	struct traced_process *process;
	uint32_t tid, inner_tid;
	const char *name;
	GList sibling;

	struct thread_calls calls;
	bool maybe_mid_call; /* a window has opened while it ran, and it has hit no probe since */

	uint64_t wait_start_ns; /* of the futex wait that it is in; else 0 */
	struct waited waited;
	uint64_t woken_futex; /* the last on which it woke a waiter for a lock */
	uint32_t next_sleep;

	/* As of the last snapshot that saw it. */
	uint64_t seen_ns;
	uint64_t switches;
	uint32_t seen_owner;
	uint64_t waited_for_ns;	 /* when a lock that had a waiter last named it as its owner */
	uint64_t shown_switches; /* tells the sleep whose stack has been taken for that */
};

struct traced_process {
	struct process *process;
	uint32_t pid;
	uint64_t serial; /* unlike a pid, never used again */
	struct process_stacks *stacks;

	/* Intake. */
	uint64_t added_ns;
	uint64_t walked_ns; /* by then, the stacks of waits older than the trace had been read */
	bool exited;
	bool unlisted, dropped; /* it has left the cgroup */
	bool wants_probes;	/* it has new code */
	uint32_t probes_tid;	/* the thread that its probes are bound to */
	uint32_t parent_pid;	/* whose breakpoints it was born with, until the governor is told */
	bool new_program, links_lost;
	bool probes_wait; /* for the launcher to stop it, or for a vfork child's exec */

	/* Delivery. */
	const char *name;
	bool started; /* its PROCESS_START has been sent */
	bool probed;
	uint32_t window;
	GSList *notes; /* of the runtimes, already sent */
	GQueue thread_list;
	GHashTable *threads; /* inner tid -> struct traced_thread */
};

struct session {
	struct capture_options options;
	struct catalog *catalog;
	struct file_cache *files;
	struct symbolizer *symbolizer;
	struct tracer *tracer;
	struct rings *rings;
	struct planner *planner;
	struct wanted *wanted;	   /* NULL if the config names no function */
	struct governor *governor; /* NULL if nothing is probed */
	struct queue *queue;

	GHashTable *processes;	/* pid -> struct traced_process */
	GHashTable *threads;	/* tid -> struct traced_thread */
	GHashTable *task_names; /* the set of those in the catalog */
	uint64_t process_serial;
	size_t running;	   /* processes that have not exited */
	GArray *dropped;   /* pids that the kernel is still to let go of */
	bool wants_probes; /* some process does */
	bool found_functions;
	bool searched;	     /* the first targets have been, for the config's functions */
	bool stops_children; /* the launcher stops each new program once it is loaded */

	GArray *changes;    /* of mappings, read but not yet applied */
	GPtrArray *samples; /* read but not yet unwound */
	GPtrArray *unready; /* files whose debug info is being opened */
	struct known_address *addresses;
	GHashTable *lock_code; /* wrapped.c's, by stack; NULL if the config has no custom lock */
	GHashTable *warnings;  /* the set of those given */
	struct clues *clues;
	uint64_t sample_serial;
	uint64_t lost_events; /* queued so far */
	uint64_t skipped_runs;
	bool wants_thread_stacks;
	uint64_t snapshot_ns; /* when the last delivered snapshot began */

	struct event_sink sink;
	uint64_t start_ns;
	uint64_t now_ns;	/* the time of the events being delivered; it never goes back */
	int open_losses;	/* stretches with lost events that delivery is inside */
	uint64_t dropped_calls; /* for that reason, and not yet reported */
	uint64_t failed_stacks; /* not yet reported */
	GPtrArray *notes;	/* struct event, not yet delivered */
	int status;		/* the sink's first error */
	struct error error;
	size_t event_count;
	struct event events[EVENT_BATCH];
};

/* A blank event at the current time, to be filled in before the next call. */
struct event *session_emit(struct session *session, enum event_type type, uint32_t pid,
			   uint32_t tid);
struct event *session_emit_lock(struct session *session, enum event_type type,
				const struct traced_thread *thread, const struct lock_ref *lock);
/* May be called at either stage. */
void session_note(struct session *session, uint32_t pid, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
/* A note on the config that cannot wait for the report. Each is given once. */
void session_warn(struct session *session, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The same, but left out of the report. */
void session_tell(const struct session *session, const char *sentence);
/* Hands the events so far to the sink. */
void session_flush(struct session *session);

void session_clear_calls(struct thread_calls *calls);
void session_free_thread(void *thread);
/* A thread's or process's name, from the catalog. Past a limit, new ones lose their numbers. */
const char *session_task_name(struct session *session, const char *comm);

struct traced_process *session_process(const struct session *session, uint32_t pid);
struct traced_thread *session_thread(const struct session *session, uint32_t tid);
