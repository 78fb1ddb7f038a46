/*
 * Some locks put each waiter to sleep on a futex of that thread's own, which says nothing of the
 * lock. But the function that parks the thread has the lock as its argument and keeps it in a
 * register, which its callee saves on the stack. The walk picks it up from there.
 */
#pragma once

#include "target/process.h"

/* The lock_slot of the rule for @caller, whose call is in progress at @callee. */
uint8_t lock_slot_find(const struct location *caller, const struct location *callee);
