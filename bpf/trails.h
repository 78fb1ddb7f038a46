/*
 * A short cut to the id of a stack that has been walked before.
 *
 * In a walk each step waits for the last: a word of the stack, its rule, the next word. But what a
 * walk finds depends only on where it began and on the words that it read. So a walk leaves a
 * trail, the places of those words, and its id is kept under a hash of them. A later stack that
 * begins at the same pc and depth has the words on that trail read and hashed, with no rule.
 *
 * A trail is only a guess. One that is another stack's, or torn, gives a hash that is not known.
 */
#pragma once

#include "mix.h"
#include "unwind_step.h"
#include "window.h"

#define TRAIL_BITS 12
#define TRAIL_STEPS 124
#define KNOWN_STACK_BITS 15
/* The innermost frames may be read this far below the stack pointer. */
#define TRAIL_BELOW_SP 2048
#define TRAIL_REACH (8 << 16)

struct trail {
	__u32 tag;
	__u32 count;		  /* over TRAIL_STEPS if the walk cannot be followed */
	__u16 steps[TRAIL_STEPS]; /* in words from the base */
} __attribute__((aligned(8)));

/* A trail that is being followed or laid. */
struct tracker {
	__u64 base;
	__u64 key;
	__u64 hash;
	struct trail trail;
};

struct known_stack {
	__u64 tag;
	__u64 id;
};

/* Both are caches, by the low bits of a hash. A newer entry replaces an older. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << TRAIL_BITS);
	__type(key, __u32);
	__type(value, struct trail);
} trails SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << KNOWN_STACK_BITS);
	__type(key, __u32);
	__type(value, struct known_stack);
} known_stacks SEC(".maps");

/* A pointer into the stack counts by its place, so that all threads share their trails. */
static __always_inline __u64 trail_mix(__u64 hash, __u64 base, __u64 step, __u64 word)
{
	return mix(hash, (word - base < TRAIL_REACH ? word - base : word) ^ step << 48);
}

static __always_inline void tracker_begin(struct tracker *tracker, const struct unwind_regs *regs,
					  __u64 space, __u64 stack_top)
{
	__u64 base = regs->sp - TRAIL_BELOW_SP, bp = regs->bp_at ?: regs->bp;

	tracker->base = base;
	tracker->key = mix(mix(space, regs->pc), stack_top - base);
	/* Outside the stack rbp is only data, though a walk that needs it can end at a zero. */
	tracker->hash =
		trail_mix(tracker->key, base, !regs->bp_at, bp - base < TRAIL_REACH ? bp : !bp);
	tracker->trail.tag = tracker->key >> 32;
	tracker->trail.count = 0;
}

/* Notes that the walk has read @word at @address. */
static __always_inline void tracker_note(struct tracker *tracker, __u64 address, __u64 word)
{
	__u64 offset = address - tracker->base, count = tracker->trail.count;

	if (count >= TRAIL_STEPS || offset >= TRAIL_REACH) {
		tracker->trail.count = TRAIL_STEPS + 1;
		return;
	}
	tracker->trail.steps[count] = offset / 8;
	tracker->trail.count = count + 1;
	tracker->hash = trail_mix(tracker->hash, tracker->base, offset / 8, word);
}

static __always_inline struct trail *trail_slot(__u64 key)
{
	__u32 index = key % (1 << TRAIL_BITS);

	return bpf_map_lookup_elem(&trails, &index);
}

static __always_inline struct known_stack *known_slot(__u64 hash)
{
	__u32 index = hash % (1 << KNOWN_STACK_BITS);

	return bpf_map_lookup_elem(&known_stacks, &index);
}

/* Keeps the trail of a walk that has given @id. */
static __always_inline void tracker_finish(struct tracker *tracker, __u64 id)
{
	struct known_stack *known = known_slot(tracker->hash);
	struct trail *trail = trail_slot(tracker->key);

	if (!known || !trail || tracker->trail.count > TRAIL_STEPS)
		return;
	*trail = tracker->trail;
	*known = (struct known_stack){ rule_tag(tracker->hash, id), id };
}

/* The stack's id, or 0 if it must be walked. Not static: the verifier takes the loop on its own. */
__noinline __u64 tracker_follow(const struct tracker *tracker, struct window *window)
{
	volatile struct known_stack *known;
	const struct trail *trail;
	__u64 hash, base, word;

	if (!tracker || !window)
		return 0;
	trail = trail_slot(tracker->key);
	if (!trail || trail->tag != tracker->trail.tag)
		return 0;
	hash = tracker->hash;
	base = tracker->base;
	for (__u32 i = 0; i < TRAIL_STEPS && i < trail->count; i++) {
		__u64 step = trail->steps[i];

		if (!window_read(window, base + step * 8, &word))
			return 0;
		hash = trail_mix(hash, base, step, word);
	}
	known = known_slot(hash);
	if (!known)
		return 0;
	word = known->id;
	return known->tag == rule_tag(hash, word) ? word : 0;
}
