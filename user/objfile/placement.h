/*
 * Where in a function to put a uprobe. The kernel emulates a few instructions at a probe and
 * single-steps the rest, which costs several times more. A probe off an instruction boundary
 * corrupts the target, so in any doubt the answer is the function's entry.
 */
#pragma once

#include "objfile/objfile.h"

/* Where a call or a jump leads. Neither is set if that is only known when it runs. */
struct call_target {
	const char *import; /* the symbol, for a call through the PLT or the GOT; else NULL */
	uint64_t vaddr;	    /* of a direct callee; else 0 */
};

/* When a jump is taken: 0 to 15, as in its machine code, or one of these. */
enum {
	CONDITION_ALWAYS = 16,
	CONDITION_OTHER,
};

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
	bool ignores_arg; /* the function neither uses it nor passes it on */
	/* Exits only: a jump into another function, which will do the returning. */
	bool tail_call;
	uint8_t condition; /* never CONDITION_OTHER */
	struct call_target callee;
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
 * g_free(). Fails, with the reason, unless all are certain to be found.
 */
int placement_exits(struct objfile *file, const struct symbol *function, struct placement **exits,
		    size_t *count, struct error *err);

/* Whether a jump with @condition is taken when the processor has @cpu_flags. */
bool placement_jump_taken(uint8_t condition, uint32_t cpu_flags);

/*
 * What the function calls, then what it jumps on to, in a new array for g_free(). False unless all
 * are certain to be found, and it stays on one stack.
 */
bool placement_callees(struct objfile *file, const struct symbol *function,
		       struct call_target **callees, size_t *count, size_t *tail_count);

/* What the call instruction that ends at @return_vaddr calls, if that can be told. */
bool placement_call_target(struct objfile *file, uint64_t return_vaddr, struct call_target *target);
