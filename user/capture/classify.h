/* What a futex wait is for, told from the functions that lead to it. */
#pragma once

#include "recording/event.h"
#include "wire.h"

/* Where a lock records its owner. It is never read from a layout that is not known. */
enum owner_field {
	OWNER_NONE,
	OWNER_GLIBC_MUTEX,
	OWNER_GLIBC_RWLOCK,
};

/* A stack as it was walked, with the C library's frames still on it. */
struct wait_evidence {
	const struct stack *stack;
	uint32_t library_depth; /* how many frames, from the innermost, are the library's */
	/* What the next frame called. A tail call leaves no frame for it, so its name is here. */
	const char *entry;
	bool glibc;
};

struct wait_class {
	enum lock_kind kind; /* LOCK_NONE for idle waiting */
	uint32_t flags;	     /* EVENT_SHARED */
	enum owner_field owner;
	uint32_t depth; /* frames to drop, so that the stack starts at the lock's user */
};

struct wait_class classify_wait(const struct wait_evidence *evidence, uint32_t futex_op);
/* The address of the lock that holds the futex of @sleep. */
uint64_t classify_lock_address(const struct wait_class *class, const struct wire_sleep *sleep);
/* The owner's tid, as its process numbers it, or 0. @words are the memory at the futex. */
uint32_t classify_owner(enum owner_field owner, const struct wire_sleep *sleep,
			const uint32_t words[FUTEX_WORDS]);

/* Whether a frame belongs to the C library's threads or system calls, even if linked statically. */
bool classify_is_library(const struct frame *frame);
