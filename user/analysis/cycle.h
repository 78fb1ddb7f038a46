/* The search for cycles in a lock-order graph, and the rules that judge one. */
#pragma once

#include "analysis/order_graph.h"

/* Each reason why a cycle may not be a deadlock waiting to happen. */
enum flaw {
	FLAW_LIFETIME = 1 << 0,	     /* an address may have been reused */
	FLAW_NO_OVERLAP = 1 << 1,    /* two threads never coexisted */
	FLAW_SINGLE_THREAD = 1 << 2, /* two steps are one thread's */
	FLAW_GUARDED = 1 << 3,	     /* two steps exclude each other */
	FLAW_UNSEEN_GUARD = 1 << 4,  /* they might, by a lock taken before the probes came on */
	FLAW_CLASS = 1 << 5,	     /* the steps are on different locks */
	FLAW_SHORTCUT = 1 << 6,	     /* it is only a detour around a shorter cycle */
};

struct cycle_step {
	struct edge *edge;
	const struct chain *chain;
	const struct grip *held;
};

struct cycle_query {
	struct graph *graph;
	bool of_classes;
	int64_t budget; /* in steps of a few nanoseconds; the search takes what it uses */
	/* A cycle that outranks what its first edge had. Returns false to reject it. */
	bool (*found)(void *context, const struct cycle_step *steps, size_t count, unsigned flaws);
	void *context;
};

/* Raises the ranks of class edges. Returns false if the budget left some paths untried. */
bool cycle_search(struct cycle_query *query);

enum rank flaws_rank(unsigned flaws);

/*
 * The flaws of any cycle in which both chains are steps. @on_path, by node vertex, says which locks
 * are the cycle's own.
 */
unsigned cycle_pair_flaws(const struct chain *a, const struct chain *b, const bool *on_path);
