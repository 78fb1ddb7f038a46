/*
 * Sleeping waits, from the scheduler's hooks: who slept on which futex, who woke it, and what the
 * waker had been doing off CPU meanwhile.
 *
 * While waits are few, each is announced as it begins. In a storm the loader raises a threshold.
 * A wait then costs a few stores until it is woken, and one shorter than the threshold is logged
 * with probability duration / threshold and the inverse as its weight. The waker shares the
 * waiter's memory, so it can take the waiter's stack then, for the logged waits alone.
 *
 * The logged waits are those that span an instant. Chosen one by one, a wait would lack the wakes
 * of those ahead of it in the queue, and so the thread that held them all up.
 */
#pragma once

#include "python_waits.h"
#include "stacks.h"

#define SYS_FUTEX 202
#define SYS_RESTART_SYSCALL 219

/* Kernel threads take the CPU for moments all the time. Those would push out what matters. */
#define MIN_PREEMPTION_NS 50000

#define STORM_THRESHOLD_NS 1000000

#define FUTEX_PRIVATE 128
#define FUTEX_COMMAND(op) ((op)&31)
/* WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI and LOCK_PI2; the other commands wake. */
#define FUTEX_WAIT_COMMANDS (1 << 0 | 1 << 6 | 1 << 9 | 1 << 11 | 1 << 13)

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct walker);
} cpu_walker SEC(".maps");

static __always_inline struct pt_regs *task_regs(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

/* The system call that @task is in. A futex wait goes on as restart_syscall after a stop. */
static __always_inline long task_syscall(struct task_struct *task, struct pt_regs *regs)
{
	long number = (long)regs->orig_ax;

	if (number < 0 || (long)regs->ax != -ENOSYS)
		return SLEEP_NO_SYSCALL;
	if (number == SYS_RESTART_SYSCALL &&
	    (__u64)BPF_CORE_READ(task, restart_block.futex.uaddr) == regs->di &&
	    BPF_CORE_READ(task, restart_block.futex.val) == (__u32)regs->dx)
		return SYS_FUTEX;
	return number;
}

static __always_inline bool futex_op_waits(__u64 op)
{
	return FUTEX_WAIT_COMMANDS >> FUTEX_COMMAND(op) & 1;
}

static __always_inline void regs_fill(struct unwind_regs *unwind, struct pt_regs *regs)
{
	/* After a fault, ip is an instruction that has not run, not the one after a call. */
	unwind->pc = regs->ip + ((long)regs->orig_ax < 0);
	unwind->sp = regs->sp;
	unwind->bp = regs->bp;
	unwind->bp_at = 0;
	unwind->lock = 0;
}

/*
 * The user stack of @task, which must be in the kernel and share the current task's memory. Sets
 * @lock, unless that is NULL, to the lock that a frame names.
 */
static __always_inline __u64 task_stack(struct thread *thread, struct task_struct *task,
					__u64 *lock)
{
	__u32 zero = 0;
	struct walker *walker = bpf_map_lookup_elem(&cpu_walker, &zero);
	__u64 id;

	if (!walker)
		return 0;
	walker_bind(walker, task);
	walker_reset(walker, &thread->id);
	regs_fill(&walker->regs, task_regs(task));
	id = stack_capture(walker);
	if (lock)
		*lock = walker->regs.lock;
	return id;
}

/*
 * From @time_ns to the next sampling instant, at least 1. Instants are @threshold_ns apart, so a
 * shorter stretch of time holds one with probability duration / threshold.
 */
static __always_inline __u64 to_next_instant(__u64 time_ns, __u64 threshold_ns)
{
	return threshold_ns - time_ns % threshold_ns;
}

static __always_inline void wait_send(void *ctx, struct thread *thread, enum wire_type type)
{
	header_fill(&thread->wait.header, type, &thread->id);
	if (!event_send(ctx, &thread->wait, sizeof(thread->wait)))
		count_loss(1, bpf_ktime_get_ns());
}

/* Sends the running thread's recent sleeps, if any ended after @since_ns. */
static __always_inline void off_cpu_send(void *ctx, struct thread *thread, __u64 since_ns)
{
	struct wire_off_cpu *recent = &thread->recent;
	__u32 count = thread->sleep_count, news = count - thread->sleeps_sent;

	if (!news || recent->sleeps[(count - 1) % RECENT_SLEEPS].end_ns <= since_ns)
		return;
	header_fill(&recent->header, WIRE_OFF_CPU, &thread->id);
	recent->header.count = news < RECENT_SLEEPS ? news : RECENT_SLEEPS;
	recent->header.seq = count - recent->header.count;
	recent->since_ns = since_ns;
	thread->sleeps_sent = count;
	if (!event_send(ctx, recent, sizeof(*recent)))
		count_loss(1, bpf_ktime_get_ns());
}

/* A storm is dear to log, and the loader may be busy or stopped when one begins. */
static __always_inline void wait_count(void)
{
	__u64 raised_ns = controls.wait_threshold_ns * 4 + STORM_THRESHOLD_NS;
	struct cpu_stats *cpu = this_cpu_stats();

	if (!cpu)
		return;
	cpu->waits_logged++;
	if (++cpu->waits_unsteered != controls.wait_burst)
		return;
	cpu->waits_unsteered = 0;
	controls.wait_threshold_ns = raised_ns < MAX_THRESHOLD_NS ? raised_ns : MAX_THRESHOLD_NS;
}

/* Decides whether a wait that has lasted until @now is logged, and with what weight. */
static __always_inline bool wait_choose(struct thread *thread, __u64 now)
{
	struct wire_wait *wait = &thread->wait;
	/* It will also wait for a CPU, probably as long as last time. */
	__u64 duration_ns = now - wait->sleep.start_ns + thread->run_delay_ns + 1;
	__u64 threshold_ns = controls.wait_threshold_ns;

	if (!(wait->flags & WAIT_ANNOUNCED) && duration_ns < threshold_ns) {
		__u64 instant_ns = to_next_instant(wait->sleep.start_ns, threshold_ns);

		if (instant_ns > duration_ns)
			return false;
		wait->instant_ns = instant_ns;
		wait->weight = threshold_ns * WAIT_WEIGHT_ONE / duration_ns;
	}
	wait->flags |= WAIT_LOGGED;
	wait_count();
	return true;
}

/*
 * Whether a futex wake ended the wait, and no signal or timer. A waker on another CPU often comes
 * before the sleep has been noted, so it leaves its word outside the record.
 */
static __always_inline bool wait_was_woken(const struct thread *thread)
{
	if (!thread->wake_futex)
		return !(thread->wait.flags & WAIT_TIMED);
	return (thread->wake_futex ^ thread->wait.sleep.futex) % PAGE_SIZE == 0;
}

/* When the wait began. A signal cuts one wait for a lock into several sleeps. */
static __always_inline __u64 wait_since(const struct thread *thread)
{
	const struct wire_sleep *sleep = &thread->wait.sleep;

	return thread->unwoken_futex == sleep->futex ? thread->unwoken_ns : sleep->start_ns;
}

static __always_inline void wait_note_outcome(struct thread *thread)
{
	if (wait_was_woken(thread)) {
		thread->wait.flags |= WAIT_WOKEN;
		thread->unwoken_futex = 0;
	} else {
		thread->unwoken_ns = wait_since(thread);
		thread->unwoken_futex = thread->wait.sleep.futex;
	}
}

static __always_inline void sleep_end(void *ctx, struct thread *thread, __u64 now)
{
	struct wire_sleep *sleep = &thread->wait.sleep;

	if (!sleep->start_ns)
		return;
	sleep->end_ns = now;
	if (sleep->woke_ns) {
		thread->run_delay_ns = now - sleep->woke_ns;
	} else if (sleep->syscall == SLEEP_PREEMPTED) {
		sleep->woke_ns = sleep->start_ns;
	} else { /* woken before it was off the CPU, or without our hook being run */
		sleep->woke_ns = now;
		if (sleep->futex)
			wait_choose(thread, now);
	}

	if (sleep->futex)
		wait_note_outcome(thread);
	thread->wake_futex = 0;
	if (thread->wait.flags & (WAIT_ANNOUNCED | WAIT_LOGGED))
		wait_send(ctx, thread, WIRE_WAIT);
	if (!sleep->futex && sleep->syscall != SLEEP_PREEMPTED)
		thread->site_us[thread->site % SLEEP_SITES] =
			(sleep->woke_ns - sleep->start_ns) / 1024 | 1;
	if (sleep->syscall != SLEEP_PREEMPTED || now - sleep->start_ns >= MIN_PREEMPTION_NS)
		thread->recent.sleeps[thread->sleep_count++ % RECENT_SLEEPS] = *sleep;
	sleep->start_ns = 0;
}

/* For a running thread. Some kernels skip a hook now and then, which would leave a sleep open. */
static __always_inline void sleep_end_missed(void *ctx, struct thread *thread)
{
	sleep_end(ctx, thread, thread->wait.sleep.woke_ns ?: thread->wait.sleep.start_ns);
}

/* Notes that @task is off CPU from @now, in the scheduler's @state. */
static __always_inline void sleep_note(struct thread *thread, struct task_struct *task, __u32 state,
				       __u64 now)
{
	struct wire_wait *wait = &thread->wait;
	struct pt_regs *regs;

	wait->sleep = (struct wire_sleep){ .start_ns = now, .syscall = SLEEP_PREEMPTED };
	wait->flags = 0;
	if (!state)
		return;
	regs = task_regs(task);
	thread->site = mix(regs->ip, regs->sp);
	wait->sleep.syscall = task_syscall(task, regs);
	if (wait->sleep.syscall != SYS_FUTEX || !(state & TASK_INTERRUPTIBLE) ||
	    !futex_op_waits(regs->si))
		return;
	wait->sleep.futex = regs->di;
	wait->sleep.futex_op = regs->si;
	wait->sleep.futex_value = regs->dx;
	wait->flags = regs->r10 ? WAIT_TIMED : 0;
	wait->weight = WAIT_WEIGHT_ONE;
	wait->instant_ns = 0;
	wait->waker_stack = 0;
	wait->waker_pid = 0;
	wait->waker_tid = 0;
}

static __always_inline bool python_read(void *memory, __u64 address, void *bytes, __u32 size)
{
	return !bpf_probe_read_user(bytes, size, (void *)address);
}

/* Both are global, so that the verifier goes through each once: Linux 6.12's is slow otherwise. */
__noinline __u64 sleep_python_state(__u64 control_block)
{
	return python_find_state(NULL, control_block);
}

__noinline int sleep_python_wait(__u64 control_block, __u64 futex)
{
	return python_state_wait(NULL, sleep_python_state(control_block), control_block, futex);
}

static __always_inline void sleep_begin(void *ctx, struct thread *thread, struct task_struct *task,
					__u32 state, __u64 now)
{
	struct wire_wait *wait = &thread->wait;
	__u64 guess_ns, threshold_ns;
	struct cpu_stats *cpu;

	sleep_end_missed(ctx, thread);
	sleep_note(thread, task, state, now);
	if (!state)
		return;
	if (wait->sleep.futex) {
		bool announce = !controls.wait_threshold_ns;

		bpf_probe_read_user(wait->words, sizeof(wait->words), (void *)wait->sleep.futex);
		if (python_may_wait(wait))
			wait->sleep.python_wait =
				sleep_python_wait(task->thread.fsbase, wait->sleep.futex);
		/* A timer or another process cannot read this stack, nor a waker that has been. */
		if (announce || wait->flags & WAIT_TIMED ||
		    !(wait->sleep.futex_op & FUTEX_PRIVATE) ||
		    thread->wake_futex == wait->sleep.futex)
			wait->sleep.stack = task_stack(thread, task, &wait->sleep.lock);
		if (announce) {
			wait_send(ctx, thread, WIRE_WAIT_BEGIN);
			wait->flags |= WAIT_ANNOUNCED;
		}
		return;
	}

	/* The stack matters if the sleep is long. The last one from the same place is our guess. */
	guess_ns = thread->site_us[thread->site % SLEEP_SITES] * 1024ULL;
	threshold_ns = controls.sleep_threshold_ns;
	if (guess_ns && threshold_ns && to_next_instant(now, threshold_ns) > guess_ns)
		return;
	wait->sleep.stack = task_stack(thread, task, NULL);
	cpu = this_cpu_stats();
	if (cpu)
		cpu->sleeps_unwound++;
}

/* The futex that @current is in a call to wake. */
static __always_inline __u64 futex_being_woken(struct task_struct *current)
{
	struct pt_regs *regs = task_regs(current);

	if (!current->mm || task_syscall(current, regs) != SYS_FUTEX || futex_op_waits(regs->si))
		return NOT_A_FUTEX;
	return regs->di;
}

/* Whether @current, in a call to wake @futex, ends @sleep, or merely was interrupted. */
static __always_inline bool wakes_sleep(struct task_struct *current, __u64 futex,
					struct task_struct *sleeper, const struct wire_sleep *sleep)
{
	if (current->tgid == sleeper->tgid)
		return futex == sleep->futex;
	/* Another process has the futex at an address of its own, but at the same place in a page.
	 */
	return (futex ^ sleep->futex) % PAGE_SIZE == 0 &&
	       !((sleep->futex_op | task_regs(current)->si) & FUTEX_PRIVATE);
}

static __always_inline void sleep_wake(void *ctx, struct thread *thread, struct task_struct *task)
{
	struct wire_wait *wait = &thread->wait;
	bool asleep = wait->sleep.start_ns && !wait->sleep.woke_ns &&
		      wait->sleep.syscall != SLEEP_PREEMPTED;
	struct task_struct *current = bpf_get_current_task_btf();
	struct thread *waker;
	__u64 futex;

	if (asleep)
		wait->sleep.woke_ns = bpf_ktime_get_ns();
	if (asleep && !wait->sleep.futex)
		return;
	futex = thread->wake_futex = futex_being_woken(current);
	if (!asleep || !wait_choose(thread, wait->sleep.woke_ns))
		return;

	if (!wait->sleep.stack && current->tgid == task->tgid) {
		wait->sleep.stack = task_stack(thread, task, &wait->sleep.lock);
		if (wait->flags & WAIT_EXISTING)
			wait->sleep.python_wait =
				sleep_python_wait(task->thread.fsbase, wait->sleep.futex);
	}
	if (!wakes_sleep(current, futex, task, &wait->sleep))
		return;
	waker = thread_find(current->pid);
	if (!waker)
		return;
	wait->waker_pid = waker->id.pid;
	wait->waker_tid = waker->id.tid;
	wait->waker_stack = task_stack(waker, current, NULL);
	sleep_end_missed(ctx, waker);
	off_cpu_send(ctx, waker, wait_since(thread));
}
