/*
 * How to get from one x86-64 frame to its caller: a row of .eh_frame, cut down to eight bytes.
 * The CFA is the stack pointer before the call, so the return address is at CFA - 8.
 */
#pragma once

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

enum unwind_type {
	UNWIND_SP = 1,	 /* CFA = rsp + cfa_offset */
	UNWIND_BP,	 /* CFA = rbp + cfa_offset */
	UNWIND_BP_DEREF, /* CFA = *(rbp + cfa_offset), the caller's rbp = *rbp: a realigned frame */
	UNWIND_SIGNAL,	 /* a signal trampoline: rsp points at a ucontext_t */
	UNWIND_NO_CFI,	 /* executable, but without CFI: try the frame pointer */
	UNWIND_ROOT,	 /* the thread's start */
	UNWIND_STOP,	 /* not code, or a rule that does not fit here */
};

/* The frame has overwritten rbp and its CFI does not say where the caller's is. */
#define UNWIND_BP_LOST 1

struct unwind_rule {
	__s32 cfa_offset;
	__s16 bp_offset; /* the caller's rbp is at CFA + bp_offset; 0 if it is still in rbp */
	__u8 type;
	/* The lock that this frame sleeps for is this many words below its rsp; 0 if none is. */
	__u8 lock_slot;
};

_Static_assert(sizeof(struct unwind_rule) == 8, "a rule is one word");
