/*
 * lockbpf's BPF programs: thin entry points over the handlers in the headers beside this file.
 *
 * They only ever read the target. The uprobe program can be preempted, so its scratch space belongs
 * to the thread; the scheduler's hooks run with interrupts off, and theirs belongs to the CPU.
 */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#include "calls.h"
#include "life.h"
#include "sleeps.h"

char LICENSE[] SEC("license") = "GPL";

SEC("uprobe")
int lockbpf_call(struct pt_regs *regs)
{
	call_hit(regs);
	return 0;
}

/* The same again: a program is loaded either for perf events or for uprobe_multi links. */
SEC("uprobe")
int lockbpf_multi(struct pt_regs *regs)
{
	call_hit(regs);
	return 0;
}

/* Run by the loader on a chosen CPU, to fetch the calls of a thread that keeps running. */
SEC("raw_tp")
int lockbpf_flush(void *ctx)
{
	calls_flush_running(ctx, (__u32)bpf_get_current_pid_tgid());
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(lockbpf_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	struct thread *leaving = thread_find(prev->pid), *coming = thread_find(next->pid);
	__u64 now = 0;

	/* Not `!leaving && !coming`: clang makes that an OR of pointers, which is refused. */
	if (leaving) {
		now = bpf_ktime_get_ns();
		calls_flush_running(ctx, prev->pid);
		sleep_begin(ctx, leaving, prev, preempt ? 0 : prev_state, now);
	}
	if (coming)
		sleep_end(ctx, coming, now ?: bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(lockbpf_waking, struct task_struct *task)
{
	struct thread *thread = thread_find(task->pid);

	if (!thread)
		return 0;
	sleep_wake(ctx, thread, task);
	if (thread->wait.sleep.futex)
		life_wakes_joiner(ctx, task);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(lockbpf_fork, struct task_struct *parent, struct task_struct *child)
{
	life_fork(parent, child);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(lockbpf_exec, struct task_struct *task, int old_tid)
{
	life_exec(ctx, task, old_tid);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(lockbpf_exit, struct task_struct *task)
{
	life_exit(ctx, task);
	return 0;
}

SEC("iter/task")
int lockbpf_tasks(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;

	if (task)
		life_snapshot(ctx->meta->seq, task);
	return 0;
}
