/*
 * Storage for the lock-order graph. Between sweeps it only grows, so adding is cheap and a search
 * sees every witness at least once. Dropping a witness can hide a cycle but never invent one.
 */
#include "analysis/order_graph.h"

#include <stdlib.h>
#include <string.h>

/* Under memory pressure witnesses go before edges do. */
#define MIN_WITNESSES 2
/* Witnesses whose guards can no longer be learnt. Each window would add its own. */
#define MAX_STALE_WITNESSES 2
/* Under memory pressure each call stack keeps its oldest chains, so rare orders outlive floods. */
#define CHAINS_KEPT_PER_STACK 64

/* How many items ahead a loop starts to fetch what it will need from memory. */
#define LOOK_AHEAD 6

/* With the allocator's and the tables' overhead. */
#define EDGE_BYTES (offsetof(struct edge, room) + 56)
#define NODE_BYTES (sizeof(struct node) + 16)

static uint64_t edge_key(const struct node *from, const struct node *to)
{
	return key_mix(key_mix(0, (uintptr_t)from), (uintptr_t)to);
}

static bool edge_equal(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;

	return a->from == b->from && a->to == b->to;
}

void graph_init(struct graph *graph)
{
	*graph = (struct graph){
		.edges = g_ptr_array_new(),
		.chains = g_ptr_array_new(),
	};
}

struct node *node_get(void **owner, uint64_t serial, uint64_t address, struct class_state *cls)
{
	if (!*owner) {
		struct node *node = g_new(struct node, 1);

		*node = (struct node){
			.serial = serial,
			.address = address,
			.cls = cls,
			.owner = owner,
			.died_at = NODE_ALIVE,
		};
		*owner = node;
	}
	return *owner;
}

void node_retire(const struct graph *graph, struct node *node)
{
	*node->owner = NULL;
	node->owner = NULL;
	node->died_at = graph->chains_made;
}

static void node_ref(struct graph *graph, struct node *node)
{
	if (node->refs++ == 0)
		graph->bytes += NODE_BYTES;
}

static void node_unref(struct graph *graph, struct node *node)
{
	if (--node->refs)
		return;
	if (node->owner)
		*node->owner = NULL;
	graph->bytes -= NODE_BYTES;
	g_free(node);
}

struct chain *graph_find_chain(const struct graph *graph, uint64_t key)
{
	return dict_find(&graph->chain_by_key, key);
}

struct edge *graph_find_edge(const struct graph *graph, struct node *from, struct node *to)
{
	return dict_find_equal(&graph->edge_by_ends, edge_key(from, to), edge_equal,
			       &(struct edge){ .from = from, .to = to });
}

void graph_prefetch_edge(const struct graph *graph, const struct node *from, const struct node *to)
{
	const struct edge *edge = dict_find(&graph->edge_by_ends, edge_key(from, to));

	if (edge) {
		__builtin_prefetch(edge);
		__builtin_prefetch(&edge->room[MAX_WITNESSES / 2]);
	}
}

/* A chain with one hold may lie across three cache lines. */
static void chain_prefetch(const struct chain *chain)
{
	__builtin_prefetch(chain);
	__builtin_prefetch(&chain->held_count);
	__builtin_prefetch(&chain->held[0].shared);
}

static void *peek(const GPtrArray *array, guint index)
{
	return array->pdata[MIN(index, array->len - 1)];
}

struct chain *graph_walk_chains(const struct graph *graph, guint index)
{
	chain_prefetch(peek(graph->chains, index + 2 * LOOK_AHEAD));
	return graph->chains->pdata[index];
}

/* Likewise. An edge is fetched first, then its nodes and its list of witnesses, and then those. */
static struct edge *walk_edges(const struct graph *graph, guint index)
{
	const struct edge *later = peek(graph->edges, index + 2 * LOOK_AHEAD);
	const struct edge *soon = peek(graph->edges, index + LOOK_AHEAD);

	__builtin_prefetch(peek(graph->edges, index + 3 * LOOK_AHEAD));
	__builtin_prefetch(later->witnesses);
	__builtin_prefetch(later->from);
	__builtin_prefetch(later->to);
	for (uint32_t i = 0; i < soon->witness_count; i++)
		chain_prefetch(soon->witnesses[i]);
	return graph->edges->pdata[index];
}

static size_t chain_bytes(const struct chain *chain)
{
	return sizeof(*chain) + 48 + chain->held_count * (sizeof(struct grip) + sizeof(chain));
}

struct chain *chain_new(struct watch *watch, uint32_t held_count, uint64_t now_ns)
{
	struct chain *chain = g_malloc0(sizeof(*chain) + held_count * sizeof(struct grip));

	chain->watch = watch_ref(watch);
	chain->late_from = watch->late_count;
	chain->first_ns = chain->last_ns = now_ns;
	return chain;
}

static void chain_free(struct graph *graph, struct chain *chain)
{
	graph->bytes -= chain_bytes(chain);
	for (uint32_t i = 0; i < chain->held_count; i++)
		node_unref(graph, chain->held[i].node);
	node_unref(graph, chain->wanted.node);
	watch_unref(chain->watch);
	g_free(chain);
}

static int compare_grips(const void *left, const void *right)
{
	const struct grip *a = left, *b = right;

	return SORT_ASCENDING(a->node->serial, b->node->serial);
}

void graph_add_chain(struct graph *graph, struct chain *chain)
{
	if (chain->held_count > 1)
		qsort(chain->held, chain->held_count, sizeof(struct grip), compare_grips);
	for (uint32_t i = 0; i < chain->held_count; i++)
		node_ref(graph, chain->held[i].node);
	node_ref(graph, chain->wanted.node);
	chain->number = ++graph->chains_made;
	graph->bytes += chain_bytes(chain);
	g_ptr_array_add(graph->chains, chain);
	if (chain->key)
		dict_add(&graph->chain_by_key, chain->key, chain);
}

const struct grip *chain_grip(const struct chain *chain, const struct node *node)
{
	/* Most chains are short, and this reads none of their nodes. */
	for (uint32_t i = 0; i < MIN(chain->held_count, 4); i++)
		if (chain->held[i].node == node)
			return &chain->held[i];
	return bsearch(&(struct grip){ .node = (struct node *)node }, chain->held,
		       chain->held_count, sizeof(struct grip), compare_grips);
}

struct step chain_step(const struct replay *replay, const struct chain *chain,
		       const struct grip *held)
{
	return (struct step){
		.thread = life_thread(chain->watch->life),
		.holds = &held->node->cls->public,
		.held_at = replay_site(replay, held->stack),
		.held_shared = held->shared,
		.wants = &chain->wanted.node->cls->public,
		.wanted_at = replay_site(replay, chain->wanted.stack),
		.wanted_shared = chain->wanted.shared,
	};
}

void edge_list(struct edge *edge, GPtrArray *owner)
{
	edge->listed = g_new(struct instance_edge, 1);
	*edge->listed = (struct instance_edge){
		.edge = &edge->cls->public,
		.from_lock = edge->from->address,
		.to_lock = edge->to->address,
		.count = edge->count,
	};
	g_ptr_array_add(owner, edge->listed);
}

/* Moves the witnesses to a list with room for @capacity. */
static void move_witnesses(struct edge *edge, uint32_t capacity)
{
	struct chain **old = edge->witnesses;

	edge->witnesses = capacity > MAX_WITNESSES ? g_new(struct chain *, capacity) : edge->room;
	memmove(edge->witnesses, old, edge->witness_count * sizeof(struct chain *));
	if (old != edge->room)
		g_free(old);
}

struct edge *graph_add_witness(struct graph *graph, struct chain *chain, const struct grip *held)
{
	struct edge *edge = graph_find_edge(graph, held->node, chain->wanted.node);
	uint32_t count;

	if (!edge) {
		edge = g_new0(struct edge, 1);
		edge->from = held->node;
		edge->to = chain->wanted.node;
		dict_add(&graph->edge_by_ends, edge_key(edge->from, edge->to), edge);
		edge->witnesses = edge->room;
		edge->index = graph->edges->len;
		g_ptr_array_add(graph->edges, edge);
		graph->bytes += EDGE_BYTES;
	}
	count = edge->witness_count;
	/* The capacity is the count rounded up to a power of two, from MAX_WITNESSES. */
	if (count >= MAX_WITNESSES && (count & (count - 1)) == 0)
		move_witnesses(edge, 2 * count);
	edge->witnesses[edge->witness_count++] = chain;
	return edge;
}

static void edge_free(struct graph *graph, struct edge *edge)
{
	graph->bytes -= EDGE_BYTES;
	if (edge->witnesses != edge->room)
		g_free(edge->witnesses);
	g_free(edge);
}

static bool is_stale(const struct chain *chain)
{
	return !chain->watch->complete && chain->watch->end_ns != WATCH_OPEN;
}

static uint32_t guard_count(const struct chain *chain)
{
	return chain->held_count + chain->watch->late_count - chain->late_from;
}

static int compare_witnesses(const void *left, const void *right, void *context)
{
	const struct chain *a = *(struct chain *const *)left, *b = *(struct chain *const *)right;
	const struct life *a_life = a->watch->life, *b_life = b->watch->life;
	const struct edge *edge = context;
	/* Ties go to different threads on different edges: a long cycle needs many threads. */
	uint64_t salt = key_mix(0, edge->from->serial);

	return SORT_DESCENDING(a->blocking, b->blocking)	 ?:
	       SORT_ASCENDING(is_stale(a), is_stale(b))	 ?:
	       SORT_ASCENDING(guard_count(a), guard_count(b))	 ?:
	       SORT_DESCENDING(a_life->end_ns, b_life->end_ns)	 ?:
	       SORT_ASCENDING(key_mix(salt, a_life->serial), key_mix(salt, b_life->serial)) ?:
		       SORT_ASCENDING(a->number, b->number);
}

void edge_sort_witnesses(struct edge *edge)
{
	qsort_r(edge->witnesses, edge->witness_count, sizeof(struct chain *), compare_witnesses,
		edge);
}

/* Whether, threads apart, @a can block wherever @b can, and is guarded by no more. */
static bool covers(const struct chain *a, const struct chain *b)
{
	if (a->blocking < b->blocking || a->passes_readers > b->passes_readers)
		return false;
	for (uint32_t i = 0; i < a->held_count; i++) {
		const struct grip *grip = chain_grip(b, a->held[i].node);

		if (!grip || grip->shared != a->held[i].shared)
			return false;
	}
	return true;
}

/* How much a witness adds to those already kept. */
enum novelty {
	NOVEL_NOTHING,
	NOVEL_THREAD,
	NOVEL_LOCKS,
};

static enum novelty novelty_of(const struct chain *chain, struct chain *const *kept, uint32_t count)
{
	enum novelty novelty = NOVEL_LOCKS;
	uint32_t stale = 0;

	for (uint32_t i = 0; i < count; i++) {
		stale += is_stale(kept[i]);
		if (kept[i] == chain || (is_stale(chain) && stale >= MAX_STALE_WITNESSES))
			return NOVEL_NOTHING;
		if (!covers(kept[i], chain))
			continue;
		if (kept[i]->watch == chain->watch && kept[i]->late_from >= chain->late_from)
			return NOVEL_NOTHING;
		novelty = NOVEL_THREAD;
	}
	return novelty;
}

/* Half of the places go first to different modes and guards, so that threads cannot fill all. */
static void keep_best_witnesses(struct edge *edge, uint32_t limit)
{
	struct chain *kept[MAX_WITNESSES];
	uint32_t count = 0;

	edge_sort_witnesses(edge);
	for (uint32_t i = 0; i < edge->witness_count && count < limit / 2; i++)
		if (novelty_of(edge->witnesses[i], kept, count) == NOVEL_LOCKS)
			kept[count++] = edge->witnesses[i];
	for (uint32_t i = 0; i < edge->witness_count && count < limit; i++)
		if (novelty_of(edge->witnesses[i], kept, count) != NOVEL_NOTHING)
			kept[count++] = edge->witnesses[i];
	memcpy(edge->witnesses, kept, count * sizeof(struct chain *));
	edge->witness_count = count;
	move_witnesses(edge, MAX_WITNESSES);
}

/* Returns whether the edge is still needed, and marks the chains that it needs. */
static bool sweep_edge(struct edge *edge, uint32_t witness_limit)
{
	uint32_t count = 0;

	if (edge->from->died_at != NODE_ALIVE || edge->to->died_at != NODE_ALIVE)
		return false;
	for (uint32_t i = 0; i < edge->witness_count; i++)
		if (!edge->witnesses[i]->evicted)
			edge->witnesses[count++] = edge->witnesses[i];
	edge->witness_count = count;
	if (count > MIN_WITNESSES)
		keep_best_witnesses(edge, witness_limit);
	for (uint32_t i = 0; i < edge->witness_count; i++)
		edge->witnesses[i]->needed = true;
	return count > 0;
}

static void collect(struct graph *graph, uint32_t witness_limit)
{
	guint kept = 0;

	for (guint i = 0; i < graph->edges->len; i++) {
		struct edge *edge = walk_edges(graph, i);

		if (sweep_edge(edge, witness_limit)) {
			edge->index = kept;
			graph->edges->pdata[kept++] = edge;
			continue;
		}
		dict_remove(&graph->edge_by_ends, edge_key(edge->from, edge->to), edge);
		edge_free(graph, edge);
	}
	g_ptr_array_set_size(graph->edges, (int)kept);

	kept = 0;
	for (guint i = 0; i < graph->chains->len; i++) {
		const struct chain *soon = peek(graph->chains, i + LOOK_AHEAD);
		struct chain *chain = graph_walk_chains(graph, i);

		if (!soon->needed)
			dict_prefetch(&graph->chain_by_key, soon->key);
		if (chain->needed) {
			chain->needed = false;
			graph->chains->pdata[kept++] = chain;
			continue;
		}
		if (chain->key)
			dict_remove(&graph->chain_by_key, chain->key, chain);
		chain_free(graph, chain);
	}
	g_ptr_array_set_size(graph->chains, (int)kept);
}

/* Marks up to a third of the chains, oldest first, but for @spared of each call stack's. */
static size_t mark_evicted(struct graph *graph, guint spared)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	size_t marked = 0;

	for (guint i = 0; i < graph->chains->len && marked <= graph->chains->len / 3; i++) {
		struct chain *chain = graph->chains->pdata[i];
		guint rank = GPOINTER_TO_UINT(g_hash_table_lookup(seen, chain->wanted.stack));

		chain->evicted = rank >= spared;
		marked += chain->evicted;
		if (!chain->evicted)
			g_hash_table_insert(seen, (void *)chain->wanted.stack,
					    GUINT_TO_POINTER(rank + 1));
	}
	return marked;
}

size_t graph_sweep(struct graph *graph, size_t max_bytes)
{
	guint spared = CHAINS_KEPT_PER_STACK;
	size_t forgotten = 0;

	collect(graph, MAX_WITNESSES);
	for (uint32_t limit = MAX_WITNESSES / 2; limit >= MIN_WITNESSES && graph->bytes > max_bytes;
	     limit /= 2)
		collect(graph, limit);
	while (graph->bytes > max_bytes) {
		size_t marked = mark_evicted(graph, spared);

		if (marked <= graph->chains->len / 3)
			spared /= 2;
		forgotten += marked;
		collect(graph, MIN_WITNESSES);
	}
	return forgotten;
}

void graph_clear(struct graph *graph)
{
	for (guint i = 0; i < graph->edges->len; i++)
		edge_free(graph, graph->edges->pdata[i]);
	for (guint i = 0; i < graph->chains->len; i++)
		chain_free(graph, graph_walk_chains(graph, i));
	g_ptr_array_unref(graph->edges);
	g_ptr_array_unref(graph->chains);
	dict_clear(&graph->edge_by_ends, NULL);
	dict_clear(&graph->chain_by_key, NULL);
}
