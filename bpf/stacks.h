/*
 * Whole stacks without frame pointers.
 *
 * The walk follows unwind rules that the loader has cached, one for each return address. If all are
 * there, the frames are hashed into an id and sent only the first time. If one is missing, a copy
 * of the rest of the stack goes to the loader, which finishes the walk and fills the cache.
 */
#pragma once

#include "threads.h"
#include "trails.h"

#define MIN_POINTER 0x10000
#define SENT_STACK_BITS 17
/* A sample comes in one of a few sizes, because a ring reservation's size must be a constant. */
#define SAMPLE_SMALL (3 * SAMPLE_PIECE)
#define SAMPLE_MEDIUM (8 * SAMPLE_PIECE)
#define SAMPLE_BIG (24 * SAMPLE_PIECE)
#define SAMPLE_LARGE (64 * SAMPLE_PIECE)

struct walker {
	struct unwind_regs regs;
	__u64 space;
	__u64 hash;
	__u64 stack_tops[2]; /* where the stack ends, if it is a thread's or if it is the first */
	struct window window;
	struct tracker tracker;
	struct wire_stack stack;
};

/* By rule_set_index(). Written by the loader, which evicts at random from a full set. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1 << RULE_SET_BITS);
	__type(key, __u32);
	__type(value, struct rule_set);
} rules SEC(".maps");

/* The ids that the loader has, by their low bits. A collision only sends a stack again. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << SENT_STACK_BITS);
	__type(key, __u32);
	__type(value, __u64);
} sent_stacks SEC(".maps");

static __always_inline bool unwind_read(void *memory, __u64 address, __u64 *word)
{
	struct walker *walker = memory;

	if (!window_read(&walker->window, address, word)) {
		walker->tracker.trail.count = TRAIL_STEPS + 1;
		return false;
	}
	tracker_note(&walker->tracker, address, *word);
	return true;
}

static __always_inline bool rule_find(__u64 key, union rule_word *found)
{
	__u32 index = rule_set_index(key);
	volatile struct rule_set *set = bpf_map_lookup_elem(&rules, &index);

	if (!set)
		return false;
	for (int way = 0; way < RULE_WAYS; way++) {
		found->bits = set->ways[way].bits;
		if (set->ways[way].tag == rule_tag(key, found->bits))
			return true;
	}
	return false;
}

/* One frame to a call: with more, the verifiers of Linux 6.1 and 6.12 run out of steps. */
static long walk_frame(__u32 depth, struct walker **context)
{
	struct walker *walker = *context;
	__u64 pc = walker->regs.pc;
	enum walk_state state = WALK_MISSED;
	union rule_word found;

	if (rule_find(rule_key(walker->space, pc), &found)) {
		walker->stack.pcs[depth % MAX_FRAMES] = pc;
		walker->stack.header.count = depth + 1;
		walker->hash = mix(walker->hash, pc);
		state = unwind_step(&walker->regs, found.rule, walker);
		if (state == WALK_GOING)
			return 0;
	}
	walker->stack.state = state;
	return 1;
}

static __always_inline __u64 *sent_slot(__u64 id)
{
	__u32 index = (id >> 1) % (1 << SENT_STACK_BITS);

	return bpf_map_lookup_elem(&sent_stacks, &index);
}

static __always_inline __u64 stack_send(struct walker *walker)
{
	__u64 id = (mix(walker->hash, walker->stack.state) & ~STACK_ID_SAMPLE) | 1;
	__u64 *sent = sent_slot(id);
	__u64 size = __builtin_offsetof(struct wire_stack, pcs) + walker->stack.header.count * 8ULL;

	if (!sent)
		return id;
	if (*sent == id) {
		if (walker->stack.state == WALK_ROOT && !walker->regs.lock)
			tracker_finish(&walker->tracker, id);
		return id;
	}
	walker->stack.header.type = WIRE_STACK;
	walker->stack.id = id;
	walker->stack.time_ns = bpf_ktime_get_ns();
	if (size <= sizeof(walker->stack) && notices_filled_under(7) &&
	    !bpf_ringbuf_output(&notices, &walker->stack, size, BPF_RB_NO_WAKEUP))
		*sent = id;
	return id;
}

static __always_inline __u64 sample_send_sized(struct walker *walker, __u64 id, const __u64 size)
{
	struct wire_sample *sample = bpf_ringbuf_reserve(&notices, sizeof(*sample) + size, 0);
	__u64 start = sample_start(walker->regs.sp);

	if (!sample)
		return 0;
	bpf_probe_read_kernel(&sample->stack, sizeof(sample->stack), &walker->stack);
	sample->stack.header.type = WIRE_SAMPLE;
	sample->stack.id = id;
	sample->stack.time_ns = bpf_ktime_get_ns();
	sample->regs = walker->regs;
	sample->space = walker->space;
	sample->size = size;
	for (__u64 at = 0; at < size; at += SAMPLE_PIECE)
		bpf_probe_read_user(&sample->bytes[at], SAMPLE_PIECE, (void *)(start + at));
	/* Behind a backlog the loader has been woken already. */
	bpf_ringbuf_submit(sample, bpf_ringbuf_query(&notices, BPF_RB_AVAIL_DATA) < 4 * SAMPLE_LARGE
					   ? BPF_RB_FORCE_WAKEUP
					   : BPF_RB_NO_WAKEUP);
	return id;
}

/* Small numbers are left out: they can be neither return addresses nor frame pointers. */
static __always_inline __u64 mix_pointer(__u64 hash, __u64 word)
{
	return mix(hash, word < MIN_POINTER ? 0 : word);
}

static long fingerprint_word(__u32 index, struct walker **context)
{
	struct walker *walker = *context;
	__u64 word = 0;

	window_read(&walker->window, walker->regs.sp + index * 8ULL, &word);
	walker->stack.id = mix_pointer(walker->stack.id, word);
	return 0;
}

/*
 * A tight loop misses thousands of times before the loader can answer. Its samples would all unwind
 * alike, so a small one is named by its contents, and by the time, since the loader forgets them.
 */
static __always_inline __u64 sample_id(struct walker *walker, __u64 size)
{
	struct walker *context = walker;
	__u64 id = mix(walker->hash, bpf_ktime_get_ns() >> (size <= SAMPLE_MEDIUM ? 31 : 0));

	id = mix(mix(id, walker->regs.pc), walker->regs.sp);
	walker->stack.id = mix_pointer(id, walker->regs.bp);
	if (size <= SAMPLE_MEDIUM)
		bpf_loop((size - walker->regs.sp % SAMPLE_PIECE) / 8, fingerprint_word, &context,
			 0);
	return (walker->stack.id | STACK_ID_SAMPLE) & ~STACK_ID_LOADER;
}

static __always_inline __u64 sample_send(struct walker *walker)
{
	__u64 start = sample_start(walker->regs.sp), size = walker->stack_tops[0] - start, id,
	      *sent;

	unwind_fetch_bp(&walker->regs, walker);
	if (walker->stack_tops[1] - start < size)
		size = walker->stack_tops[1] - start;
	id = sample_id(walker, size);
	sent = sent_slot(id);
	if (!sent || *sent == id)
		return id;
	if (!notices_filled_under(6))
		return 0;
	if (size <= SAMPLE_SMALL)
		id = sample_send_sized(walker, id, SAMPLE_SMALL);
	else if (size <= SAMPLE_MEDIUM)
		id = sample_send_sized(walker, id, SAMPLE_MEDIUM);
	else if (size <= SAMPLE_BIG)
		id = sample_send_sized(walker, id, SAMPLE_BIG);
	else
		id = sample_send_sized(walker, id, SAMPLE_LARGE);
	*sent = id;
	return id;
}

/*
 * Walks from walker->regs and returns the stack's id, or 0. Not static, so that the verifier goes
 * through it once and not once for each caller.
 */
__noinline __u64 stack_capture(struct walker *walker)
{
	struct walker *context = walker;
	__u64 id;

	if (!walker)
		return 0;
	tracker_begin(&walker->tracker, &walker->regs, walker->space, walker->stack_tops[0]);
	id = tracker_follow(&walker->tracker, &walker->window);
	if (id)
		return id;
	walker->hash = walker->space;
	walker->stack.header.count = 0;
	walker->stack.state = WALK_TRUNCATED;
	bpf_loop(MAX_FRAMES, walk_frame, &context, 0);
	if (walker->stack.state == WALK_MISSED) {
		id = sample_send(walker);
		if (id)
			return id;
		/* No room for the copy: the frames up to the miss are still true. */
		walker->stack.pcs[walker->stack.header.count++ % MAX_FRAMES] = walker->regs.pc;
		walker->hash = mix(walker->hash, walker->regs.pc);
	}
	return stack_send(walker);
}

static __always_inline void walker_bind(struct walker *walker, struct task_struct *task)
{
	/* A thread's control block, which fsbase points at, lies just above its stack. */
	walker->stack_tops[0] = task->thread.fsbase;
	walker->stack_tops[1] = task->mm->start_stack;
}

static __always_inline void walker_reset(struct walker *walker, const struct identity *id)
{
	walker->space = mix(id->space, controls.generations[id->pid % GENERATIONS]);
	walker->window.size = 0;
	walker->regs.lock = 0;
	header_fill(&walker->stack.header, WIRE_STACK, id);
}
