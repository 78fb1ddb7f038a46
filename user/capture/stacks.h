/*
 * A process's stacks: defined at intake as return addresses under the kernel's ids, and named once,
 * when an event first needs them.
 */
#pragma once

#include "capture/session.h"

struct walked {
	/* Valid once stacks_find() has returned it. */
	struct wait_evidence evidence;	 /* with no stack if no address was code */
	const struct stack *from_caller; /* without the C library's frames */
	bool nested;			 /* the call came from inside another pthread function */

	/* stacks.c's own. */
	bool named;
	uint32_t epoch;
	const struct stack *from_releaser;
	struct {
		uint32_t futex_op;
		struct wait_class class;
		const struct stack *stack;
	} wait;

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

/* The class of a futex wait with this stack, and the stack from the lock's user on. */
const struct wait_class *stacks_wait(struct session *session, struct walked *walked,
				     uint32_t futex_op, const struct stack **stack);
/* A waker's stack, from the function that released the lock. */
const struct stack *stacks_release(struct session *session, struct traced_process *process,
				   struct walked *walked);
