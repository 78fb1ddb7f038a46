/*
 * Lock calls, from uprobes.
 *
 * Writing to a perf ring costs more than all the rest, so a thread's calls are sent in batches:
 * when one is full, when the thread leaves its CPU, and when the loader asks.
 *
 * There are no return probes, which break exceptions and cancellation. Whether a try or timed call
 * got a glibc lock is read from the lock's owner field at the thread's next hit.
 */
#pragma once

#include "glibc_locks.h"
#include "sleeps.h"

#define PLAIN_MUTEXES 16
#define PLAIN_HELD 1
/* Beside the call_flags: the lock's memory could be read. */
#define CALL_STATE_READ (1 << 15)

#define GLIBC_JMP_BUF_SP 0x30
#define GLIBC_POINTER_GUARD 0x30
#define GLIBC_POINTER_ROTATION 17

struct caller {
	struct identity id;
	__u32 inner_tid;
	__u32 busy;	   /* the uprobe program is changing the batch */
	__u64 unsure_lock; /* tried by the last call, with the PROBE_ flags below */
	__u64 unsure_flags;
	__u64 last_call; /* a hash of the last call, if its probe repeats */
	__u64 return_address;
	__u64 hold_begin_ns;
	__u64 plain_mutexes[PLAIN_MUTEXES]; /* of the default type, and lately used; by a hash */
	struct wire_calls batch;
	struct walker walker;
};

/* Added at a traced thread's first call and deleted with the thread. When full, calls are lost. */
DEFINE_TABLE(callers, struct caller, MAX_THREADS / 2);

static __always_inline bool batch_send(void *ctx, struct wire_calls *batch)
{
	__u64 size = sizeof(batch->header) + batch->header.count * sizeof(batch->calls[0]);

	return size <= sizeof(*batch) && event_send(ctx, batch, size);
}

static __always_inline void batch_flush(void *ctx, struct wire_calls *batch)
{
	__u32 count = batch->header.count;

	if (!batch_send(ctx, batch))
		count_loss(count, batch->calls[0].time_ns);
	/* In this order, or an interruption would send the old calls under new numbers. */
	batch->header.count = 0;
	barrier();
	batch->header.seq += count;
}

/* From outside the uprobe program, on the thread's own CPU. */
static __always_inline void calls_flush(void *ctx, __u32 key)
{
	struct caller *caller = table_find(TABLE(callers), key);

	if (!caller)
		return;
	/* Their addresses may come to hold other locks. */
	__builtin_memset(caller->plain_mutexes, 0, sizeof(caller->plain_mutexes));
	if (!caller->batch.header.count)
		return;
	/* Interrupted in the middle of a change, it is sent as it is, and again later. */
	if (caller->busy)
		batch_send(ctx, &caller->batch);
	else
		batch_flush(ctx, &caller->batch);
}

/* Between windows, this check is all that a context switch pays for calls. */
static __always_inline void calls_flush_running(void *ctx, __u32 key)
{
	struct cpu_stats *cpu = this_cpu_stats();

	if (!cpu || !cpu->has_batch)
		return;
	cpu->has_batch = false;
	calls_flush(ctx, key);
}

static __always_inline void call_append(void *ctx, struct caller *caller, struct wire_call *call)
{
	struct wire_calls *batch = &caller->batch;
	struct cpu_stats *cpu = this_cpu_stats();

	*(volatile __u32 *)&caller->busy = true;
	barrier();
	batch->calls[batch->header.count % BATCH_CALLS] = *call;
	barrier();
	if (++batch->header.count >= BATCH_CALLS)
		batch_flush(ctx, batch);
	barrier();
	*(volatile __u32 *)&caller->busy = false;
	/* Last, or a preemption could clear it before this call is in the batch. */
	if (cpu)
		cpu->has_batch = true;
}

static __noinline struct caller *caller_add(__u32 key)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_find(key);
	struct caller *caller;

	if (!thread)
		return NULL;
	caller = table_add(TABLE(callers), key);
	if (!caller) {
		count_loss(1, bpf_ktime_get_ns());
		return NULL;
	}
	caller->id = thread->id;
	caller->inner_tid = thread->inner_tid;
	header_fill(&caller->batch.header, WIRE_CALLS, &caller->id);
	walker_bind(&caller->walker, task);
	return caller;
}

/* @number is the register's encoding. The verifier allows only constant offsets into @regs. */
static __always_inline __u64 register_value(struct pt_regs *regs, __u32 number)
{
#define SLOT(reg, n) ((__u64) __builtin_offsetof(struct pt_regs, reg) / 8 << 4 * (n))
	const __u64 slots = SLOT(ax, 0) | SLOT(cx, 1) | SLOT(dx, 2) | SLOT(bx, 3) | SLOT(bp, 5) |
			    SLOT(si, 6) | SLOT(di, 7) | SLOT(r8, 8) | SLOT(r9, 9) | SLOT(r10, 10) |
			    SLOT(r11, 11) | SLOT(r12, 12) | SLOT(r13, 13) | SLOT(r14, 14) |
			    SLOT(r15, 15);
#undef SLOT
	__u64 slot = number == ARG_REG_IP ? __builtin_offsetof(struct pt_regs, ip) / 8
					  : slots >> 4 * number & 15;
	__u64 value = regs->di;

	if (number != 7)
		bpf_probe_read_kernel(&value, sizeof(value), (__u64 *)regs + slot);
	return value;
}

static __always_inline __u32 mutex_state(__u64 address, __u32 tid)
{
	__u32 flags = CALL_STATE_READ, owner;
	struct glibc_mutex mutex;

	if (bpf_probe_read_user(&mutex, sizeof(mutex), (void *)address))
		return 0;
	owner = glibc_mutex_owner(&mutex);
	if (mutex.word)
		flags |= CALL_OWNED;
	if (mutex.word && owner == tid)
		flags |= CALL_OWNED_BY_CALLER;
	if (!mutex.kind)
		return flags;
	if ((mutex.kind & MUTEX_TYPE_MASK) == MUTEX_RECURSIVE)
		flags |= CALL_RECURSIVE;
	if ((mutex.kind & MUTEX_TYPE_MASK) == MUTEX_ERRORCHECK)
		flags |= CALL_ERRORCHECK;
	if (mutex.kind & MUTEX_ROBUST)
		flags |= CALL_ROBUST;
	if (mutex.kind & MUTEX_PROCESS_SHARED)
		flags |= CALL_PROCESS_SHARED;
	return flags;
}

static __always_inline __u32 rwlock_state(__u64 address, __u32 tid)
{
	__u32 flags = CALL_STATE_READ | CALL_ERRORCHECK;
	struct glibc_rwlock rwlock;

	if (bpf_probe_read_user(&rwlock, sizeof(rwlock), (void *)address))
		return 0;
	if (rwlock.writer == tid)
		flags |= CALL_OWNED | CALL_OWNED_BY_CALLER;
	if (rwlock.process_shared)
		flags |= CALL_PROCESS_SHARED;
	if (rwlock.preference == RWLOCK_PREFER_WRITER)
		flags |= CALL_PREFER_WRITER;
	return flags;
}

/* The call_flags that a lock's memory shows. A page that was never touched cannot be read. */
__noinline __u32 lock_state(__u64 address, __u32 probe_flags, __u32 tid)
{
	if (probe_flags & PROBE_MUTEX)
		return mutex_state(address, tid);
	return rwlock_state(address, tid);
}

/*
 * Reading the target's memory is a large part of the cost. A plain mutex has nothing to tell but
 * whether the caller holds it, so that is remembered instead.
 */
static __always_inline __u32 call_lock_state(struct caller *caller, __u64 lock, __u32 probe_flags)
{
	__u64 *plain = &caller->plain_mutexes[mix(0, lock) % PLAIN_MUTEXES];
	bool acquire = probe_flags & PROBE_ACQUIRE, release = !(probe_flags & PROBE_STACK);
	__u32 state;

	if (probe_flags & PROBE_MUTEX &&
	    ((acquire && *plain == lock) || (release && *plain == (lock | PLAIN_HELD)))) {
		*plain ^= PLAIN_HELD;
		return 0;
	}
	state = lock_state(lock, probe_flags, caller->inner_tid);
	*plain = acquire && (state & ~CALL_OWNED) == CALL_STATE_READ ? lock | PLAIN_HELD : 0;
	return state;
}

static __always_inline void settle_last_try(void *ctx, struct caller *caller, __u64 now)
{
	struct wire_call failure = { now - 1, caller->unsure_lock, .flags = CALL_FAILED };

	if (!(lock_state(failure.lock, caller->unsure_flags, caller->inner_tid) &
	      CALL_OWNED_BY_CALLER))
		call_append(ctx, caller, &failure);
	caller->unsure_lock = 0;
}

static __always_inline void meter_charge(union probe_cookie probe, __u64 now)
{
	struct cpu_stats *cpu = this_cpu_stats();
	__u64 counter = probe.function;
	struct meter *meter;

	if (!cpu)
		return;
	if (counter >= COUNTED_FUNCTIONS)
		counter = COUNTED_FUNCTIONS - 1;
	barrier_var(counter);
	cpu->hits[counter % COUNTED_FUNCTIONS]++;
	meter = &cpu->meters[probe.meter];
	if (!meter->cost)
		meter->first_ns = now;
	meter->cost += probe.flags & PROBE_STEPPED ? STEPPED_COST : 1;
	meter->last_ns = now;
}

static __always_inline __u64 call_stack(struct caller *caller, struct pt_regs *regs, __u64 cfa,
					__u32 bp_depth)
{
	struct walker *walker = &caller->walker;

	walker_reset(walker, &caller->id);
	if (!window_read(&walker->window, cfa - 8, &walker->regs.pc))
		return 0;
	caller->return_address = walker->regs.pc;
	walker->regs.sp = cfa;
	walker->regs.bp = regs->bp;
	walker->regs.bp_at = bp_depth ? cfa - bp_depth : 0;
	return stack_capture(walker);
}

/* The rsp that a longjmp restores. glibc keeps it scrambled with a word of the thread's own. */
static __always_inline __u64 longjmp_frame(__u64 jmp_buf)
{
	__u64 control_block = bpf_get_current_task_btf()->thread.fsbase, saved, guard;

	if (bpf_probe_read_user(&saved, sizeof(saved), (void *)jmp_buf + GLIBC_JMP_BUF_SP) ||
	    bpf_probe_read_user(&guard, sizeof(guard), (void *)control_block + GLIBC_POINTER_GUARD))
		return 0;
	return (saved >> GLIBC_POINTER_ROTATION | saved << (64 - GLIBC_POINTER_ROTATION)) ^ guard;
}

static __always_inline void call_describe(struct wire_call *call, struct caller *caller,
					  struct pt_regs *regs, union probe_cookie probe)
{
	__u64 cfa = regs->sp + probe.cfa_offset;

	call->lock = register_value(regs, probe.arg_reg);
	call->frame = probe.flags & PROBE_LONGJMP ? longjmp_frame(call->lock) : cfa;
	call->cpu_flags = regs->flags;
	if (probe.flags & PROBE_EXIT)
		return;
	if (probe.flags & (PROBE_MUTEX | PROBE_RWLOCK))
		call->flags = call_lock_state(caller, call->lock, probe.flags);
	if (probe.flags & PROBE_STACK) {
		call->stack = call_stack(caller, regs, cfa, probe.bp_depth);
	} else {
		bpf_probe_read_user(&call->stack, sizeof(call->stack), (void *)(cfa - 8));
		call->flags |= CALL_SITE_ONLY;
		caller->return_address = call->stack;
	}
}

static __always_inline void call_hit(struct pt_regs *regs)
{
	union probe_cookie probe = { .bits = bpf_get_attach_cookie(regs) };
	__u32 key = bpf_get_current_task_btf()->pid;
	struct caller *caller = table_find(TABLE(callers), key);
	struct wire_call call = { .function = probe.function };
	__u64 last_call;

	if (controls.muted[probe.meter]) {
		meter_charge(probe, bpf_ktime_get_ns());
		return;
	}
	if (!caller)
		caller = caller_add(key);
	if (!caller)
		return;

	call_describe(&call, caller, regs, probe);
	/* Last, so that our own work is not counted as part of a wait. */
	call.time_ns = bpf_ktime_get_ns();
	meter_charge(probe, call.time_ns);

	last_call = caller->last_call;
	caller->last_call = 0;
	if (probe.flags & PROBE_REPEATS) {
		caller->last_call = mix(mix(call.lock, regs->sp), caller->return_address);
		if (caller->last_call == last_call)
			return;
	}

	if (caller->unsure_lock)
		settle_last_try(regs, caller, call.time_ns);
	/* Any call on a robust mutex can fail. For a lock's own owner the loader knows the outcome.
	 */
	if (probe.flags & PROBE_ACQUIRE && !(call.flags & CALL_OWNED_BY_CALLER) &&
	    (probe.flags & PROBE_MAY_FAIL || call.flags & CALL_ROBUST)) {
		caller->unsure_lock = call.lock;
		caller->unsure_flags = probe.flags;
	}

	if (probe.flags & PROBE_ACQUIRE) {
		if (probe.flags & PROBE_SPINS)
			caller->hold_begin_ns = call.time_ns;
	} else if (probe.flags & PROBE_SPINS && caller->hold_begin_ns) {
		struct thread *thread = thread_find(key);

		if (thread)
			off_cpu_send(regs, thread, caller->hold_begin_ns);
	}
	call_append(regs, caller, &call);
}
