/* Threads and processes coming and going, and snapshots of those that are there. */
#pragma once

#include "calls.h"

static __always_inline void life_fill(struct wire_life *life, enum wire_type type,
				      struct thread *thread, struct task_struct *task)
{
	header_fill(&life->header, type, &thread->id);
	life->time_ns = bpf_ktime_get_ns();
	life->inner_tid = thread->inner_tid;
	bpf_core_read(life->comm, sizeof(life->comm), &task->comm);
}

static __always_inline void life_send(struct wire_life *life, bool urgent)
{
	if (bpf_ringbuf_output(&notices, life, sizeof(*life),
			       urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		count_loss(1, life->time_ns);
}

static __always_inline void thread_remove(__u32 key)
{
	table_remove(TABLE(threads), key);
	table_remove(TABLE(callers), key);
}

static __always_inline void life_fork(struct task_struct *parent_task, struct task_struct *task)
{
	struct thread *parent = thread_find(parent_task->pid), *child;
	struct wire_life life = {};

	/* A snapshot can add a thread just as it exits. Its tid must not pass the entry on. */
	if (thread_find(task->pid))
		thread_remove(task->pid);
	if (!parent)
		return;
	child = thread_add(task);
	if (!child)
		return;
	life_fill(&life, WIRE_FORK, child, task);
	life.other_pid = parent->id.pid;
	life.other_tid = parent->id.tid;
	if (task->mm == parent_task->mm)
		life.flags = TASK_SHARES_MEMORY;
	life_send(&life, child->id.pid != parent->id.pid);
}

static __always_inline void life_exec(void *ctx, struct task_struct *task, __u32 old_key)
{
	struct thread *thread = thread_find(old_key);
	struct wire_life life = {};

	if (!thread)
		return;
	life.other_tid = thread->id.tid;
	calls_flush(ctx, old_key);
	thread_remove(old_key);
	thread = thread_add(task);
	if (!thread)
		return;
	life_fill(&life, WIRE_EXEC, thread, task);
	life_send(&life, true);
}

static __always_inline void life_exit(void *ctx, struct task_struct *task)
{
	struct thread *thread = thread_find(task->pid);
	struct signal_struct *signal = task->signal;
	struct wire_life life = {};

	if (!thread)
		return;
	calls_flush(ctx, task->pid);
	life_fill(&life, WIRE_EXIT, thread, task);
	if (signal->flags & SIGNAL_GROUP_EXIT || signal->group_exec_task)
		life.flags |= TASK_DYING;
	if (!signal->live.counter)
		life.flags |= TASK_LAST;
	life_send(&life, life.flags & TASK_LAST);
	thread_remove(task->pid);
}

/*
 * Older kernels report a thread's exit only after it has woken its joiner. A thread that the joiner
 * starts next would then seem to have overlapped it, which makes an order cycle an error.
 */
static __always_inline void life_wakes_joiner(void *ctx, struct task_struct *joiner)
{
	struct task_struct *current = bpf_get_current_task_btf();

	if (current->flags & PF_EXITING && current->tgid == joiner->tgid)
		life_exit(ctx, current);
}

static __always_inline __u64 task_switches(struct task_struct *task)
{
	return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

/* Starts to trace @task, which may be in the middle of a wait. */
static __always_inline struct thread *life_adopt(struct task_struct *task)
{
	struct thread *thread = thread_add(task);
	__u64 switches = task_switches(task);

	if (!thread || !task->__state || thread->wait.sleep.start_ns)
		return thread;
	sleep_note(thread, task, task->__state, bpf_ktime_get_ns());
	thread->wait.flags |= WAIT_EXISTING;
	/* If it ran meanwhile, the hook that would end this wait may have come too early. */
	if (!BPF_CORE_READ(task, __state) || task_switches(task) != switches)
		thread->wait.sleep.start_ns = 0;
	return thread;
}

/* A wait from the threshold up is certain to be logged, so it can be announced before its end. */
static __always_inline void snapshot_wait(struct wire_task *record, struct thread *thread)
{
	struct wire_wait *wait = &thread->wait;
	__u64 start_ns = wait->sleep.start_ns;

	if (!start_ns || !wait->sleep.futex || wait->sleep.woke_ns)
		return;
	record->wait = *wait;
	record->unwoken_ns = wait_since(thread);
	if (record->wait.sleep.start_ns != start_ns) {
		record->wait.sleep.futex = 0;
	} else if (!(wait->flags & WAIT_ANNOUNCED) &&
		   (wait->flags & WAIT_EXISTING ||
		    start_ns + controls.wait_threshold_ns <= record->life.time_ns)) {
		record->life.flags |= TASK_NEW_WAIT;
	}
}

static __always_inline void life_snapshot(struct seq_file *seq, struct task_struct *task)
{
	struct wire_task record = {};
	struct thread *thread;
	__u32 pid, *state;

	loader_level = bpf_get_current_task_btf()->thread_pid->level;
	if (task->flags & PF_EXITING || !task->mm)
		return;
	pid = task_pid(task);
	state = bpf_map_lookup_elem(&targets, &pid);
	thread = thread_find(task->pid);
	if (state && *state == TARGET_DROPPED) {
		thread_remove(task->pid);
		return;
	}
	if (state && !thread)
		thread = life_adopt(task);
	if (!thread)
		return;

	life_fill(&record.life, WIRE_TASK, thread, task);
	record.switches = task_switches(task);
	if (task->__state) {
		record.life.flags = TASK_SLEEPING;
		record.control_block = task->thread.fsbase;
		regs_fill(&record.regs, task_regs(task));
		snapshot_wait(&record, thread);
	}
	/* A record that does not fit is asked for again, so nothing may change until one does. */
	if (!bpf_seq_write(seq, &record, sizeof(record)) && record.life.flags & TASK_NEW_WAIT &&
	    thread->wait.sleep.start_ns == record.wait.sleep.start_ns)
		__sync_fetch_and_or(&thread->wait.flags, WAIT_ANNOUNCED);
}
