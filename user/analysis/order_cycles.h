/* The cycles found so far, as findings. They outlive their locks and threads. */
#pragma once

#include "analysis/cycle.h"

struct cycles;

struct cycles *cycles_new(struct replay *replay);
void cycles_free(struct cycles *cycles);

/* A cycle_query's `found`, whose context is the cycles. */
bool cycles_add(void *cycles, const struct cycle_step *steps, size_t count, unsigned flaws);

/*
 * Appends to @findings each cycle that says something new, given the deadlocks there. Appends the
 * `struct instance_edge *` of their steps to @edges.
 */
void cycles_list(struct cycles *cycles, GPtrArray *findings, GPtrArray *edges);
