/*
 * A custom lock that is built on other locks is one lock. What it does with them is left out, and
 * what the program does with them directly, or waits for, is put down to the custom lock.
 */
#pragma once

#include "capture/calls.h"

/* The custom lock of the config's @entry at @address. */
struct lock_ref wrapped_custom_lock(struct session *session, struct traced_process *process,
				    const struct config_function *entry, uint64_t address);

/* @stack, which may be NULL, from the caller of the outermost custom lock function in it. */
const struct stack *wrapped_from_caller(struct session *session, const struct stack *stack);

/* Whether the stack @walked, which may be NULL, is inside a custom lock's probed function. */
bool wrapped_is_lock_code(struct session *session, const struct walked *walked);

/*
 * Whether a call for @lock is to be reported. If it is, @lock and @flags may have been changed to
 * those of the custom lock that it serves.
 */
bool wrapped_filter(const struct hit *hit, struct lock_ref *lock, uint32_t *flags);
/* An inner call that was left out has failed. @frame is that call's, or 0 for the latest. */
void wrapped_failed(struct traced_thread *thread, uint64_t frame);

/* Corrects @waited if @sleep is a wait for a custom lock. */
void wrapped_identify(struct session *session, struct traced_thread *thread,
		      const struct walked *walked, const struct wire_sleep *sleep,
		      struct waited *waited);
