/*
 * Where in a function to put a uprobe. The kernel emulates a few instructions at a probe and
 * single-steps the rest, which costs several times more. A probe off an instruction boundary
 * corrupts the target, so in any doubt the answer is the function's entry.
 */
#pragma once

#include "objfile/objfile.h"

struct placement {
	uint64_t vaddr;
	uint64_t file_off;
	bool emulated;
	/* Entries only. */
	uint8_t arg_reg; /* where the argument is: 0 rax, 1 rcx, ... 7 rdi, 8 r8, ... 15 r15 */
	struct unwind_rule rule; /* always UNWIND_SP, and never UNWIND_BP_LOST */
	/* Every instruction that would do is one that the function can loop back to. */
	bool repeats;
	bool late; /* after the function's first atomic write; see placement_entry_or_late() */
	/* Exits only: a jump into another function, which will do the returning. */
	bool tail_call;
	bool conditional; /* a tail call that may not be taken */
};

/*
 * The first emulated instruction that every call reaches exactly once, before the function has
 * called or written anything outside its frame, with argument @arg (0 to 5, or -1 for none) in a
 * known register. Otherwise the entry. Fails, with the reason, if even that cannot be probed.
 */
int placement_entry(struct objfile *file, const struct symbol *function, int arg,
		    struct placement *placement, struct error *err);

/*
 * The same, but the probe may follow an atomic write: the kernel cannot probe one, and a spin lock
 * starts with one. That suits an acquire. After a release, the next holder could be seen first.
 */
int placement_entry_or_late(struct objfile *file, const struct symbol *function, int arg,
			    struct placement *placement, struct error *err);

/*
 * Every instruction by which the function leaves, its cold parts included, in a new array for
 * g_free(). With @follow_tails, tail calls within the file are followed to their own exits. Fails,
 * with the reason, unless all are certain to be found.
 */
int placement_exits(struct objfile *file, const struct symbol *function, bool follow_tails,
		    struct placement **exits, size_t *count, struct error *err);

struct call_target {
	const char *import; /* the symbol, for a call through the PLT or the GOT; else NULL */
	uint64_t vaddr;	    /* of a direct callee; else 0 */
};

/* What the call instruction that ends at @return_vaddr calls, if that can be told. */
bool placement_call_target(struct objfile *file, uint64_t return_vaddr, struct call_target *target);
