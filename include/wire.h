/*
 * What the BPF programs and the loader say to each other. None of it reaches a recording.
 *
 * Events go through per-CPU perf rings, which wake the loader only at a watermark. What the loader
 * must act on soon (new stacks, new processes) goes through one shared "notices" ring, so that a
 * burst of stack copies cannot crowd events out. Pids and tids are as the loader's PID namespace
 * numbers them; times are CLOCK_MONOTONIC.
 */
#pragma once

#include "unwind_rule.h"

#ifndef __VMLINUX_H__
#include <stdbool.h>
#endif

#define GOLDEN_RATIO_64 0x9e3779b97f4a7c15ULL

#define MAX_THREADS 131072
#define NOTICES_BYTES (8 << 20)
#define MAX_FRAMES 128
#define COMM_BYTES 16

enum wire_type {
	/* Perf rings. */
	WIRE_CALLS,
	WIRE_WAIT_BEGIN,
	WIRE_WAIT,
	WIRE_OFF_CPU,
	/* The notices ring. */
	WIRE_STACK,
	WIRE_SAMPLE,
	WIRE_FORK,
	WIRE_EXEC,
	WIRE_EXIT,
	/* The task iterator. */
	WIRE_TASK,
	WIRE_TYPE_COUNT
};

struct wire_header {
	__u16 type;
	__u16 count;
	__u32 pid;
	__u32 tid;
	__u32 seq;
};

/* Probes. */

enum probe_flag {
	PROBE_STACK = 1 << 0,	 /* take the whole stack, not just the return address */
	PROBE_MUTEX = 1 << 1,	 /* the argument is a glibc mutex: read its state */
	PROBE_RWLOCK = 1 << 2,	 /* or a glibc rwlock */
	PROBE_MAY_FAIL = 1 << 3, /* read the owner at the thread's next hit, to see if it did */
	PROBE_REPEATS = 1 << 4,	 /* one call may hit it several times */
	PROBE_EXIT = 1 << 5,	 /* at an exit alone: there is no use for any stack */
	PROBE_LONGJMP = 1 << 6,	 /* the argument is a glibc jmp_buf: send its frame */
	PROBE_STEPPED = 1 << 7,	 /* the kernel single-steps it */
	PROBE_ACQUIRE = 1 << 8,
	/* Waiters may spin, so that no wake-up follows: the release sends the time off CPU instead.
	 */
	PROBE_SPINS = 1 << 9,
};

/* All that a program knows about the probe that was hit. */
union probe_cookie {
	struct {
		__u64 function : 14; /* the loader's index */
		__u64 flags : 11;
		__u64 arg_reg : 4;
		__u64 meter : 8;
		__u64 cfa_offset : 18;
		__u64 bp_depth : 9; /* rbp is saved this many bytes below the CFA, or 0 */
	};
	__u64 bits;
};

/* An arg_reg is a register's number in machine code. rsp's stands for rip. */
#define ARG_REG_AX 0
#define ARG_REG_IP 4

#define MAX_FUNCTIONS (1 << 14)
#define MAX_CFA_OFFSET ((1 << 18) - 1)
#define MAX_BP_DEPTH ((1 << 9) - 1)

enum call_flag {
	CALL_SITE_ONLY = 1 << 0, /* stack is a return address */
	CALL_FAILED = 1 << 1,	 /* not a call: the thread's previous one did not get this lock */
	CALL_OWNED = 1 << 2,	 /* by some thread */
	CALL_OWNED_BY_CALLER = 1 << 3,
	CALL_RECURSIVE = 1 << 4,
	CALL_ERRORCHECK = 1 << 5,
	CALL_ROBUST = 1 << 6,
	CALL_PROCESS_SHARED = 1 << 7,
	CALL_PREFER_WRITER = 1 << 8,
};

struct wire_call {
	__u64 time_ns;
	__u64 lock;  /* at a return, the value returned */
	__u64 stack; /* an id that a WIRE_STACK or WIRE_SAMPLE defines; 0 if there is none */
	__u64 frame; /* the caller's rsp: deeper calls have lower ones */
	__u16 function;
	__u16 cpu_flags; /* they tell whether a conditional jump is taken */
	__u32 flags;
};

#define BATCH_CALLS 32

/* header.count calls of one thread. header.seq numbers the first; a call may be sent twice. */
struct wire_calls {
	struct wire_header header;
	struct wire_call calls[BATCH_CALLS];
};

/* The scheduler. */

#define SLEEP_PREEMPTED (-2)
#define SLEEP_NO_SYSCALL (-1)

/* What the Python function that waits has shown: see python_waits.h. */
enum python_wait {
	PYTHON_WAIT_UNKNOWN,
	PYTHON_WAIT_IDLE,
	PYTHON_WAIT_LOCK,
};

/* One stretch off CPU: asleep from start to woke, then waiting for a CPU until end. */
struct wire_sleep {
	__u64 start_ns;
	__u64 woke_ns;
	__u64 end_ns;
	__u64 stack;
	__u64 futex; /* its address, if this is a futex wait */
	__u64 lock;  /* as the walk of its stack found it */
	__u32 futex_value;
	__u16 futex_op : 14;
	__u16 python_wait : 2;
	__s16 syscall;
};

enum wait_flag {
	WAIT_TIMED = 1 << 0,
	WAIT_EXISTING = 1 << 1,	 /* start_ns is when we first looked */
	WAIT_ANNOUNCED = 1 << 2, /* its beginning has been sent */
	WAIT_LOGGED = 1 << 3,	 /* its end will be */
	WAIT_WOKEN = 1 << 4,	 /* by a futex wake */
};

#define FUTEX_WORDS 6
#define WAIT_WEIGHT_ONE 256

struct wire_wait {
	struct wire_header header;
	struct wire_sleep sleep;
	__u64 waker_stack;
	__u32 waker_pid; /* 0 if the waker is not traced */
	__u32 waker_tid;
	__u32 weight;
	__u32 flags;
	__u64 instant_ns;	  /* of a sampled wait: the instant that it spans, from its start */
	__u32 words[FUTEX_WORDS]; /* at the futex as the wait began: they may name an owner */
};

#define RECENT_SLEEPS 16

/* A thread's sleep number n is at n % RECENT_SLEEPS. header.count from header.seq on are news. */
struct wire_off_cpu {
	struct wire_header header;
	__u64 since_ns; /* sleeps that ended before this explain nothing */
	struct wire_sleep sleeps[RECENT_SLEEPS];
};

/* Stacks. */

enum walk_state {
	WALK_GOING,
	WALK_ROOT,
	WALK_TRUNCATED,
	WALK_BROKEN,
	WALK_MISSED, /* a rule is not in the cache */
};

#define UNWIND_BP_UNKNOWN 1

struct unwind_regs {
	__u64 pc;
	__u64 sp;
	__u64 bp;
	__u64 bp_at; /* if not 0, rbp is there on the stack */
	__u64 lock;  /* from the innermost frame with a lock_slot; else 0 */
};

/* Set in the id of a sample, which the loader forgets after a few seconds. */
#define STACK_ID_SAMPLE (1ULL << 63)
/* With that: the loader walked this stack itself. */
#define STACK_ID_LOADER (1ULL << 62)

/* header.count return addresses; a WIRE_STACK ends after them. */
struct wire_stack {
	struct wire_header header;
	__u64 id;
	__u64 time_ns;
	__u64 state;
	__u64 lock; /* where the loader ended the walk: that of its unwind_regs */
	__u64 pcs[MAX_FRAMES];
};

/* A walk that missed: the frames so far, and what the loader needs to go on from there. */
struct wire_sample {
	struct wire_stack stack;
	struct unwind_regs regs;
	__u64 space;
	__u64 size;
	__u8 bytes[]; /* from sample_start(); unreadable pages are zeros */
};

/* A sample is copied in pieces that never cross a page. */
#define SAMPLE_PIECE 1024ULL
#define sample_start(sp) ((sp) & -SAMPLE_PIECE)

#define RULE_SET_BITS 15
#define RULE_WAYS 4

union rule_word {
	struct unwind_rule rule;
	__u64 bits;
};

/* One cache line. */
struct rule_set {
	struct {
		__u64 tag;
		__u64 bits;
	} ways[RULE_WAYS];
};

/* Threads and processes. */

enum task_flag {
	TASK_DYING = 1 << 0,	     /* WIRE_EXIT: its process is exiting, or in exec */
	TASK_LAST = 1 << 1,	     /* WIRE_EXIT: no other thread is left */
	TASK_SLEEPING = 1 << 2,	     /* WIRE_TASK */
	TASK_NEW_WAIT = 1 << 3,	     /* WIRE_TASK: this record is what announces the wait */
	TASK_SHARES_MEMORY = 1 << 4, /* WIRE_FORK: a thread, or the child of a vfork */
};

/* WIRE_FORK (sent for the child), WIRE_EXEC and WIRE_EXIT. */
struct wire_life {
	struct wire_header header;
	__u64 time_ns;
	__u32 inner_tid; /* the tid that the thread knows itself by */
	__u32 other_pid; /* the parent */
	__u32 other_tid; /* the parent, or the tid before exec */
	__u32 flags;
	char comm[COMM_BYTES];
};

struct wire_task {
	struct wire_life life;
	struct wire_wait wait; /* if wait.sleep.futex */
	struct unwind_regs regs;
	__u64 switches;
	__u64 unwoken_ns;    /* since when nothing but signals has ended its sleeps on that futex */
	__u64 control_block; /* the C library's for the thread */
};

/* Values in the map of targets. */
enum target_state {
	TARGET_TRACED = 1,
	TARGET_DROPPED,
};

/* Memory that both sides have mapped. */

#define GENERATIONS 256
#define METERS 256

/*
 * Under the time between snapshots, so that each one can announce the waits that the last saw. Not
 * a round number, which a program's timers could keep step with.
 */
#define MAX_THRESHOLD_NS 381966011ULL

/* Written by the loader; the wait threshold by the programs too. */
struct controls {
	/* Shorter futex waits are sampled; shorter sleeps of other kinds mostly get no stack. */
	__u64 wait_threshold_ns;
	__u64 sleep_threshold_ns;
	/* A CPU that logs this many waits with no word from the loader raises the threshold. */
	__u64 wait_burst;
	/* By pid % GENERATIONS. A change makes the process's cached rules and stack ids stale. */
	__u32 generations[GENERATIONS];
	/* By meter. Setting and removing probes takes long enough for their hits to fill a ring. */
	__u8 muted[METERS];
};

#define COUNTED_FUNCTIONS 64
/* A single-stepped probe costs about this many emulated ones. */
#define STEPPED_COST 6

/* What one group of probes in one process has cost. */
struct meter {
	__u64 cost;
	__u64 first_ns;
	__u64 last_ns;
};

/* Each CPU writes its own. */
struct cpu_stats {
	__u64 lost_events;
	__u64 first_loss_ns; /* the loader clears it */
	__u64 waits_logged;
	__u64 waits_unsteered; /* the loader clears it */
	__u64 sleeps_unwound;
	__u64 has_batch; /* the running thread may have unsent calls */
	__u64 untracked_threads;
	__u64 unused;
	__u32 hits[COUNTED_FUNCTIONS]; /* by function; the last counts all later ones too */
	struct meter meters[METERS];
};

_Static_assert(sizeof(union probe_cookie) == 8, "a cookie is one word");
_Static_assert(sizeof(struct wire_call) == 40, "no padding");
_Static_assert(sizeof(struct wire_wait) == 128, "no padding");
_Static_assert(sizeof(struct wire_task) == 248, "no padding");
_Static_assert(sizeof(struct cpu_stats) % 64 == 0, "CPUs share no cache line");
