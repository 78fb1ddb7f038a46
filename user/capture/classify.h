/*
 * What a futex wait or a pthread call is for, told from the functions that lead to it. The C
 * library's frames say how the thread sleeps, and a runtime's frames above them may say why.
 */
#pragma once

#include "recording/event.h"
#include "wire.h"

/* No lock's code is deeper than this, counting inlined frames. */
#define EVIDENCE_FRAMES 40

/* What a frame's machine code adds to its name. Either is NULL if it cannot be told. */
struct clue {
	const char *called; /* what it called: a tail call from there leaves no frame */
	const char *origin; /* if it has no name, an exported function that leads to it */
};

/* A stack as it was walked, with the C library's frames still on it. */
struct evidence {
	const struct stack *stack;
	struct clue clues[EVIDENCE_FRAMES];
	bool glibc, go; /* of the file with the innermost frame */
};

/* Facts about a sleep or a call, which rules can ask for. */
enum trait {
	/* What the C library was asked for. */
	ON_MUTEX = 1 << 0,
	ON_RWLOCK = 1 << 1,
	ON_CONDITION = 1 << 2,
	ON_SEMAPHORE = 1 << 3,
	ON_LIBC_LOCK = 1 << 4, /* something else, for which it needs a lock of its own */
	ON_FUTEX = 1 << 5,     /* nothing but the system call */
	/* The system call's arguments. */
	PLAIN_WAIT = 1 << 6, /* not FUTEX_WAIT_BITSET */
	VALUE_ZERO = 1 << 7,
	VALUE_NONZERO = 1 << 8,
	VALUE_TWO = 1 << 9,
	VALUE_MINUS_ONE = 1 << 10,
	/* Where it is. */
	AT_GIL = 1 << 11, /* the futex is part of CPython's GIL */
	IN_GO = 1 << 12,
	IN_RUNTIME = 1 << 13, /* some frame is the code of the runtime that the rule belongs to */
	IN_CALL = 1 << 14,    /* a probed pthread call, and no sleep */
};

/* Where a lock is, given its futex; and where it records its owner, if anywhere. */
enum lock_layout {
	LAYOUT_FUTEX,
	LAYOUT_GLIBC_MUTEX,
	LAYOUT_GLIBC_RWLOCK,
	LAYOUT_MUSL_MUTEX,
	LAYOUT_CONDITION,    /* a pthread_cond_t that belongs to the lock */
	LAYOUT_PARKED,	     /* the futex is the thread's own: see unwind/lock_slot.h */
	LAYOUT_RUST_WRITER,  /* writers sleep on the second word */
	LAYOUT_INNODB_LATCH, /* so do those that wait for readers to leave */
};

struct wait_class {
	enum lock_kind kind; /* LOCK_NONE for idle waiting */
	uint32_t flags;	     /* EVENT_SHARED */
	enum lock_layout layout;
	bool plumbing;	  /* a call on a mutex that only serves to park a thread */
	bool polls;	  /* its sleeps time out, but the call that takes the lock does not */
	bool unproven;	  /* it is of that kind only if it is seen to be used as a lock */
	bool cut_short;	  /* the stack broke off before it could tell anything */
	const char *name; /* of the lock's class, where the runtime has one; else NULL */
	const char *note; /* what a report on such a process must say; or NULL */
	const struct runtime *runtime; /* NULL for the C library alone */
	uint32_t depth; /* frames to drop, so that the stack starts at the lock's user */
};

uint32_t classify_traits(const struct wire_sleep *sleep);
struct wait_class classify_wait(const struct evidence *evidence, uint32_t traits);
/* For a probed call, whose stack starts at its caller. LOCK_NONE unless a runtime made it. */
struct wait_class classify_call(const struct evidence *evidence);

/* How many frames, from the innermost, are the C library's or those of @runtime, if not NULL. */
uint32_t classify_depth(const struct evidence *evidence, const struct runtime *runtime);
/* Whether @frame is one of them by its own name or module, even if linked statically. */
bool classify_is_lock_code(const struct frame *frame, const struct runtime *runtime);

/* The address of the lock that @sleep is for. */
uint64_t classify_lock_address(enum lock_layout layout, const struct wire_sleep *sleep);
/* The owner's tid, as its process numbers it, or 0. @words are the memory at the futex. */
uint32_t classify_owner(enum lock_layout layout, const struct wire_sleep *sleep,
			const uint32_t words[FUTEX_WORDS]);
