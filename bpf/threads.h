/*
 * Which threads are traced. A thread is traced exactly if it has an entry in `threads`, so an
 * untraced one costs a context switch little more than one load.
 */
#pragma once

#include "mix.h"
#include "output.h"
#include "table.h"

#define SLEEP_SITES 8
#define NOT_A_FUTEX 1

struct identity {
	__u32 pid;
	__u32 tid;
	__u64 space; /* names the address space, from one exec to the next */
};

/* What every context switch touches comes first, in as few cache lines as it can. */
struct thread {
	struct identity id;
	__u32 inner_tid;
	__u32 sleeps_sent;
	/* If no wake has ended its latest waits on this futex: when the first of them began. */
	__u64 unwoken_futex;
	__u64 unwoken_ns;
	__u64 run_delay_ns; /* from its last wake-up to a CPU */
	__u64 wake_futex;   /* that its last waker named, or NOT_A_FUTEX; 0 if none has been seen */
	__u32 sleep_count;
	__u32 site;
	__u32 site_us[SLEEP_SITES]; /* how long it last slept at each of a few places, hashed */
	struct wire_wait wait;	    /* the stretch off CPU that it is in, if wait.sleep.start_ns */
	struct wire_off_cpu recent;
};

/* By pid. Written and deleted by the loader, which reports a full map. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_THREADS / 4);
	__type(key, __u32);
	__type(value, __u32);
} targets SEC(".maps");

/*
 * Added by a snapshot or a traced thread's fork, and deleted at exit. When it is full, the threads
 * left out are counted in untracked_threads.
 */
DEFINE_TABLE(threads, struct thread, MAX_THREADS);

/* How deeply the loader's PID namespace is nested. Set by the first snapshot. */
__u32 loader_level;

static __always_inline __u32 tid_at_level(struct task_struct *task, __u32 level)
{
	void *numbers =
		(void *)BPF_CORE_READ(task, thread_pid) +
		__builtin_preserve_field_info(((struct pid *)0)->numbers, BPF_FIELD_BYTE_OFFSET);
	struct upid *upid = numbers + (__u64)level * bpf_core_type_size(struct upid);

	return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return loader_level ? tid_at_level(task->group_leader, loader_level) : task->tgid;
}

static __always_inline struct thread *thread_find(__u32 key)
{
	return table_find(TABLE(threads), key);
}

static __always_inline struct thread *thread_add(struct task_struct *task)
{
	struct thread *thread = table_add(TABLE(threads), task->pid);
	struct cpu_stats *cpu;

	if (!thread) {
		cpu = this_cpu_stats();
		if (cpu)
			cpu->untracked_threads++;
		return NULL;
	}
	thread->id.pid = task_pid(task);
	thread->id.tid = tid_at_level(task, loader_level);
	thread->id.space =
		mix(mix(mix(0, task->tgid), task->group_leader->start_time), task->self_exec_id);
	thread->inner_tid = tid_at_level(task, task->thread_pid->level);
	return thread;
}

static __always_inline void header_fill(struct wire_header *header, enum wire_type type,
					const struct identity *id)
{
	header->type = type;
	header->pid = id->pid;
	header->tid = id->tid;
}
