/*
 * One step of a stack walk, and the cache of rules that steers it. The kernel walks live stacks and
 * the loader walks copies with this same code, so both give the same frames.
 *
 * The includer defines unwind_read(), which fetches one word of the stack.
 */
#pragma once

#include "wire.h"

/* A frame pointer further than this above the stack pointer is taken for something else. */
#define UNWIND_MAX_FRAME (1 << 20)

/* Offsets in a ucontext_t. */
#define UCONTEXT_BP 120
#define UCONTEXT_SP 160
#define UCONTEXT_PC 168

static inline bool unwind_read(void *memory, __u64 address, __u64 *word);

/* Most frames never need rbp, so it is fetched only when one does. */
static __always_inline void unwind_fetch_bp(struct unwind_regs *regs, void *memory)
{
	if (regs->bp_at && !unwind_read(memory, regs->bp_at, &regs->bp))
		regs->bp = UNWIND_BP_UNKNOWN;
	regs->bp_at = 0;
}

static __always_inline enum walk_state unwind_signal(struct unwind_regs *regs, void *memory)
{
	__u64 context = regs->sp;

	if (!unwind_read(memory, context + UCONTEXT_SP, &regs->sp) ||
	    !unwind_read(memory, context + UCONTEXT_PC, &regs->pc))
		return WALK_BROKEN;
	regs->bp_at = context + UCONTEXT_BP;
	regs->pc++; /* every pc is looked up as a return address is, one byte back */
	return WALK_GOING;
}

/* Moves @regs to the caller's frame. */
static __always_inline enum walk_state unwind_step(struct unwind_regs *regs,
						   struct unwind_rule rule, void *memory)
{
	__u64 cfa = regs->sp + rule.cfa_offset;

	if (rule.lock_slot && !regs->lock)
		unwind_read(memory, regs->sp - rule.lock_slot * 8ULL, &regs->lock);
	if (rule.type != UNWIND_SP) {
		if (rule.type == UNWIND_ROOT)
			return WALK_ROOT;
		if (rule.type == UNWIND_SIGNAL)
			return unwind_signal(regs, memory);
		if (rule.type == UNWIND_STOP)
			return WALK_BROKEN;

		unwind_fetch_bp(regs, memory);
		if (rule.type == UNWIND_NO_CFI) {
			if (!regs->bp)
				return WALK_ROOT;
			if (regs->bp % 8 || regs->bp - regs->sp > UNWIND_MAX_FRAME)
				return WALK_BROKEN;
			rule.cfa_offset = 16;
			rule.bp_offset = -16;
		}
		cfa = regs->bp + rule.cfa_offset;
		if (rule.type == UNWIND_BP_DEREF) {
			regs->bp_at = regs->bp;
			rule.bp_offset = 0;
			if (!unwind_read(memory, cfa, &cfa))
				return WALK_BROKEN;
		}
	}

	if (cfa <= regs->sp || !unwind_read(memory, cfa - 8, &regs->pc) || !regs->pc)
		return WALK_BROKEN;
	regs->sp = cfa;
	if (rule.bp_offset == UNWIND_BP_LOST) {
		regs->bp = UNWIND_BP_UNKNOWN;
		regs->bp_at = 0;
	} else if (rule.bp_offset) {
		regs->bp_at = cfa + rule.bp_offset;
	}
	return WALK_GOING;
}

/* @space is as good as random, so keys of different address spaces do not meet. */
static __always_inline __u64 rule_key(__u64 space, __u64 pc)
{
	return space ^ pc;
}

static __always_inline __u32 rule_set_index(__u64 key)
{
	return key * GOLDEN_RATIO_64 >> (64 - RULE_SET_BITS);
}

/* An entry is two words, written apart. Its tag binds both, so a torn entry matches no key. */
static __always_inline __u64 rule_tag(__u64 key, __u64 rule_bits)
{
	return key ^ rule_bits * GOLDEN_RATIO_64;
}
