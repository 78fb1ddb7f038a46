/*
 * A lock-order graph, of single locks or of classes.
 *
 * Its unit is the chain: one thread's attempt on one lock with one set of locks held, stored once
 * however often it happens. A chain is a witness of the edge from each lock that it holds to the
 * one that it wants. Chains keep their nodes alive, and an edge always has a witness.
 */
#pragma once

#include "analysis/findings_class.h"
#include "analysis/order_watch.h"

#define NODE_ALIVE UINT64_MAX
/* Kept for each edge by a sweep. */
#define MAX_WITNESSES 8

struct node {
	uint64_t serial;
	uint64_t address;
	struct class_state *cls;
	void **owner;	  /* the pointer to this node in its lock or class, while that exists */
	uint64_t died_at; /* the number of the last chain in its lifetime, or NODE_ALIVE */
	uint64_t sole_holder_ns; /* when it last had a known holder that excluded everybody */
	uint32_t refs;
	uint32_t vertex; /* the search's own */
};

/* A lock that a chain holds or wants. */
struct grip {
	struct node *node;
	const struct stack *stack;
	union {
		uint32_t instance;  /* in the graph of classes: tells one lock from another */
		uint32_t edge_hint; /* in that of locks: the last known index of a hold's edge */
	};
	bool shared;
	bool lasting; /* its address cannot have been reused */
};

struct chain {
	uint64_t key;
	uint64_t number; /* in order of first occurrence */
	struct watch *watch;
	uint64_t first_ns, last_ns;
	uint64_t uncounted; /* occurrences that its edges' counts lack */
	struct grip wanted;
	uint32_t late_from; /* the watch's late releases from here on were held as well */
	uint32_t held_count;
	bool blocking;	     /* neither a try nor timed */
	bool passes_readers; /* only a writer can block it */
	bool reentrant;	     /* it would not block if the thread held the lock already */
	bool needed, evicted;
	struct grip held[]; /* by node serial, each lock once */
};

/* A cycle is known by the best evidence for it. */
enum rank {
	RANK_NONE,
	RANK_CLASS,
	RANK_UNSEEN_GUARD, /* below the next: a guard that has been seen explains one that was not
			    */
	RANK_GUARDED,
	RANK_SINGLE_THREAD,
	RANK_NO_OVERLAP,
	RANK_LIFETIME,
	RANK_ERROR,
};

/* The edges of all graphs between two classes. */
struct class_edge {
	struct order_edge public;
	enum rank rank;				  /* of the best cycle through it so far */
	uint32_t long_cycles[SEVERITY_ERROR + 1]; /* those through it of more than two steps */
	uint8_t sampled; /* the kinds of witness that the graph of classes has */
	uint32_t from_instance, to_instance; /* of its first witness */
	bool selected, by_selected_thread;   /* by the filter */
};

struct edge {
	struct node *from, *to;
	struct class_edge *cls;
	struct instance_edge *listed; /* NULL if the result has no room for it */
	uint64_t count;
	struct chain **witnesses;
	uint32_t witness_count;
	uint32_t index;			   /* in the graph's edges */
	struct chain *room[MAX_WITNESSES]; /* where the witnesses are while they fit */
};

struct graph {
	GPtrArray *edges;  /* oldest first */
	GPtrArray *chains; /* oldest first */
	/* Keys are trusted to differ: a collision of chains can only hide a witness. */
	struct dict edge_by_ends, chain_by_key;
	uint64_t chains_made;
	size_t bytes; /* roughly */
};

void graph_init(struct graph *graph);
void graph_clear(struct graph *graph);

/* The node in *@owner, made if there is none. It clears *@owner when no chain needs it. */
struct node *node_get(void **owner, uint64_t serial, uint64_t address, struct class_state *cls);
void node_retire(const struct graph *graph, struct node *node);

struct chain *graph_find_chain(const struct graph *graph, uint64_t key);
struct edge *graph_find_edge(const struct graph *graph, struct node *from, struct node *to);
/* Starts to fetch the edge from memory, if there is one. A node may be NULL. */
void graph_prefetch_edge(const struct graph *graph, const struct node *from, const struct node *to);

/* Chain @index, for a loop over them all: it starts to fetch a later one from memory. */
struct chain *graph_walk_chains(const struct graph *graph, guint index);

/* An occurrence of a new chain by @watch's thread, for the caller to fill in and add. */
struct chain *chain_new(struct watch *watch, uint32_t held_count, uint64_t now_ns);
/* Sorts its holds. A chain with key 0 is never looked up. */
void graph_add_chain(struct graph *graph, struct chain *chain);
/* Makes @chain a witness of the edge from @held. A new edge has no cls. */
struct edge *graph_add_witness(struct graph *graph, struct chain *chain, const struct grip *held);
const struct grip *chain_grip(const struct chain *chain, const struct node *node);

struct step chain_step(const struct replay *replay, const struct chain *chain,
		       const struct grip *held);

/* Gives @edge a record that outlives it, which @owner frees. */
void edge_list(struct edge *edge, GPtrArray *owner);

/* Puts first the witnesses that are likeliest to prove an error. */
void edge_sort_witnesses(struct edge *edge);

/*
 * Frees the edges of dead locks and all but the best witnesses of the others, so any search and
 * any counting must come first. Returns how many chains of live locks it had to forget to get
 * under @max_bytes.
 */
size_t graph_sweep(struct graph *graph, size_t max_bytes);
