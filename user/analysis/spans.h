/* Calls of the config's span functions: a balanced timeline, and the lock wait inside each. */
#pragma once

#include "analysis/replay.h"

struct spans *spans_new(struct replay *replay);
void spans_free(struct spans *spans);

/* EVENT_SPAN_ENTER, EVENT_SPAN_EXIT or EVENT_THREAD_STACK. */
void spans_event(struct spans *spans, struct thread *thread, const struct event *event);
/* @thread is at @stack, which may show that calls have been left without returning. */
void spans_check_stack(struct spans *spans, struct thread *thread, const struct stack *stack);
/* @thread waits for a lock at @stack, which may show calls that began before the probes were on. */
void spans_waits_at(struct spans *spans, struct thread *thread, const struct stack *stack);
void spans_add_wait(struct spans *spans, const struct thread *thread, const struct class_state *cls,
		    uint64_t start_ns, uint64_t end_ns, uint64_t weight);

/* The exits of its open calls will not be seen. */
void spans_interrupt(struct spans *spans, struct thread *thread);
void spans_thread_end(struct spans *spans, struct thread *thread, bool dying);

void spans_fill(struct spans *spans, struct result *result);
