/*
 * A process's stacks: defined at intake as return addresses under the kernel's ids, and named once,
 * when an event first needs them.
 */
#pragma once

#include "capture/session.h"

/* What a futex wait with some stack is for. */
struct walked_wait {
	struct wait_class class;
	const struct stack *stack; /* from the lock's user on */
	bool glibc;
	uint32_t traits;
};

struct walked {
	/* Valid once stacks_find() has returned it. */
	const struct stack *stack;	 /* whole; NULL if no address was code */
	const struct stack *from_caller; /* without the frames of the lock's own code */
	const char *entry;		 /* the function that from_caller called; or NULL */
	enum lock_kind
		kind;  /* of the runtime's lock that a pthread call from here serves, if any */
	bool plumbing; /* such a call is no lock event */
	bool nested;   /* the call came from inside another pthread function */

	/* stacks.c's own. */
	bool named, has_jit;
	uint32_t epoch, jit_version;
	const struct runtime *releaser_runtime;
	const struct stack *from_releaser;
	struct walked_wait *wait; /* NULL until a wait has this stack */

	enum stack_end end;
	uint32_t depth;
	uint64_t pcs[];
};

struct process_stacks *process_stacks_new(void);
void process_stacks_free(struct process_stacks *stacks);
/* Forgets the ids of old samples. @now_ns is the time that delivery has reached. */
void process_stacks_age(struct process_stacks *stacks, uint64_t now_ns);

void stacks_define(struct session *session, struct traced_process *process,
		   const struct wire_stack *stack);
/* Whether every stack defined so far can be named without waiting for debug info. */
bool stacks_ready(struct session *session);

/* NULL if @id was never defined, or if none of its addresses is code. */
struct walked *stacks_find(struct session *session, struct traced_process *process, uint64_t id);
struct walked *stacks_find_site(struct session *session, struct traced_process *process,
				uint64_t return_address);

/* The lock that the walk of stack @id found, if the loader had to finish that walk; else 0. */
uint64_t stacks_sampled_lock(const struct traced_process *process, uint64_t id);

/* Valid until @walked is next found or classified. */
const struct walked_wait *stacks_wait(struct session *session, struct traced_process *process,
				      struct walked *walked, uint32_t traits);
/* A waker's stack, from the function that released a lock of @runtime's, or the C library's. */
const struct stack *stacks_release(struct session *session, struct traced_process *process,
				   struct walked *walked, const struct runtime *runtime);
