#pragma once

/*
 * Lets the calling thread run ahead of a target that has every CPU busy, if we are allowed to.
 * Threads and processes that it starts do not inherit this.
 */
void priority_raise(void);
