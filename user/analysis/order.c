/*
 * Builds the lock-order graphs from attempts, and decides when to search and sweep them.
 *
 * An attempt whose chain is known costs one hash look-up. The search runs in batches: before each
 * sweep, which is what frees dead locks, and for each result. Sweeps come as the graph grows by a
 * factor, and their searches are paid for by that growth, so the total work is linear in the trace.
 * The factor is large because a witness that a sweep drops is made again when it recurs.
 */
#include "analysis/order.h"

#include <string.h>

#include "analysis/order_cycles.h"

#define MAX_GRAPH_BYTES (36 << 20)
#define GROWTH_FACTOR 7
#define MIN_GROWTH_BYTES (128 << 10)
#define MAX_GROWTH_BYTES (12 << 20)

/* In steps of the search. */
#define FULL_BUDGET 20000000
#define INTERIM_BUDGET 2000000
#define BUDGET_PER_CHAIN 100

#define MAX_REPEATS 128

/* An occurrence of a known chain. It is put aside so as not to wait for the chain's memory. */
struct repeat {
	struct chain *chain;
	uint64_t time_ns;
};

struct order {
	struct replay *replay;
	struct graph locks, classes;
	struct cycles *cycles;
	size_t sweep_at_bytes;
	int64_t budget;
	bool searched; /* since the last chain was added, and the trace has ended */
	bool search_cut, forgot_edges;
	struct repeat repeats[MAX_REPEATS];
	size_t repeat_count;

	uint64_t instance_edge_total;
	GPtrArray *listed_edges; /* the first instance edges */
	GPtrArray *result_edges;
	GArray *result_instance_edges;
};

struct order *order_new(struct replay *replay)
{
	struct order *order = g_new0(struct order, 1);

	order->replay = replay;
	graph_init(&order->locks);
	graph_init(&order->classes);
	order->cycles = cycles_new(replay);
	order->sweep_at_bytes = MIN_GROWTH_BYTES;
	order->budget = FULL_BUDGET;
	order->listed_edges = g_ptr_array_new_with_free_func(g_free);
	order->result_edges = g_ptr_array_new();
	order->result_instance_edges = g_array_new(FALSE, FALSE, sizeof(struct instance_edge));
	return order;
}

void order_free(struct order *order)
{
	for (guint i = 0; i < order->classes.edges->len; i++)
		g_free(((struct edge *)order->classes.edges->pdata[i])->cls);
	graph_clear(&order->locks);
	graph_clear(&order->classes);
	cycles_free(order->cycles);
	g_ptr_array_unref(order->listed_edges);
	g_ptr_array_unref(order->result_edges);
	g_array_unref(order->result_instance_edges);
	g_free(order);
}

static void count_occurrence(struct edge *edge, uint64_t count)
{
	edge->count += count;
	edge->cls->public.count += count;
	if (edge->listed)
		edge->listed->count += count;
}

static struct edge *find_class_edge(const struct order *order, struct class_state *from,
				    struct class_state *to)
{
	return graph_find_edge(&order->classes, class_facts(from)->node, class_facts(to)->node);
}

/* A chain that was kept for one of its edges may recur after another was forgotten. */
static struct edge *find_or_restore_edge(struct order *order, struct chain *chain,
					 struct grip *held)
{
	const GPtrArray *edges = order->locks.edges;
	struct edge *edge = held->edge_hint < edges->len ? edges->pdata[held->edge_hint] : NULL;

	if (edge && edge->from == held->node && edge->to == chain->wanted.node)
		return edge;
	edge = graph_find_edge(&order->locks, held->node, chain->wanted.node);
	if (!edge) {
		edge = graph_add_witness(&order->locks, chain, held);
		edge->cls = find_class_edge(order, held->node->cls, chain->wanted.node->cls)->cls;
	}
	held->edge_hint = edge->index;
	return edge;
}

static void apply_repeats(struct order *order)
{
	for (size_t i = 0; i < order->repeat_count; i++) {
		order->repeats[i].chain->uncounted++;
		order->repeats[i].chain->last_ns = order->repeats[i].time_ns;
	}
	order->repeat_count = 0;
}

static void add_repeat(struct order *order, struct chain *chain)
{
	if (order->repeat_count == MAX_REPEATS)
		apply_repeats(order);
	__builtin_prefetch(&chain->uncounted);
	order->repeats[order->repeat_count++] = (struct repeat){ chain, order->replay->now_ns };
}

/* Brings the chains and the edges up to date, as a search or a sweep needs. */
static void count_occurrences(struct order *order)
{
	apply_repeats(order);
	for (guint i = 0; i < order->locks.chains->len; i++) {
		struct chain *chain = graph_walk_chains(&order->locks, i);

		for (uint32_t j = 0; chain->uncounted && j < chain->held_count; j++)
			count_occurrence(find_or_restore_edge(order, chain, &chain->held[j]),
					 chain->uncounted);
		chain->uncounted = 0;
	}
}

/* Returns the budget that is left. */
static int64_t search(struct order *order, struct graph *graph, int64_t budget, bool last_chance)
{
	struct cycle_query query = {
		.graph = graph,
		.of_classes = graph == &order->classes,
		.budget = budget,
		.found = cycles_add,
		.context = order->cycles,
	};

	if (!cycle_search(&query) && last_chance)
		order->search_cut = true;
	return MAX(query.budget, 0);
}

static void sweep(struct order *order)
{
	struct graph *graph = &order->locks;

	count_occurrences(order);
	order->budget = search(order, graph, MIN(order->budget, FULL_BUDGET), true);
	if (graph_sweep(graph, MAX_GRAPH_BYTES))
		order->forgot_edges = true;
	order->sweep_at_bytes = graph->bytes + CLAMP(graph->bytes * GROWTH_FACTOR, MIN_GROWTH_BYTES,
						     MAX_GROWTH_BYTES);
}

void order_trace_end(struct order *order)
{
	count_occurrences(order);
	search(order, &order->locks, FULL_BUDGET, true);
	search(order, &order->classes, FULL_BUDGET / 8, true);
	order->searched = true;
}

static struct node *class_node(struct class_state *cls)
{
	return node_get(&class_facts(cls)->node, cls->public.id, 0, cls);
}

/* Locks of different processes or traces differ, whatever their addresses. */
static inline struct grip class_grip(const struct order *order, const struct chain *chain,
				     const struct grip *grip)
{
	uint64_t address = grip->node->address;
	uint32_t pid = address & LOCK_ID_SHARED ? 0 : chain->watch->life->thread->ref.pid;

	return (struct grip){
		.node = class_node(grip->node->cls),
		.stack = grip->stack,
		.instance = key_mix(key_mix(key_mix(0, address), pid), order->replay->trace_index),
		.shared = grip->shared,
	};
}

/*
 * Adds a step of @chain to the graph of classes. An edge there keeps two witnesses for each pair of
 * modes: one on the same locks as its first witness, and one on others.
 */
static struct class_edge *add_class_step(struct order *order, const struct chain *chain,
					 const struct grip *held)
{
	struct grip from = class_grip(order, chain, held);
	struct grip to = class_grip(order, chain, &chain->wanted);
	struct edge *edge = graph_find_edge(&order->classes, from.node, to.node);
	bool elsewhere = edge && (edge->cls->from_instance != from.instance ||
				  edge->cls->to_instance != to.instance);
	unsigned kind = 1U << (from.shared | chain->passes_readers << 1 | elsewhere << 2);
	struct chain *sample;

	if (edge && (!chain->blocking || edge->cls->sampled & kind))
		return edge->cls;
	sample = chain_new(chain->watch, 1, chain->first_ns);
	sample->held[sample->held_count++] = from;
	sample->wanted = to;
	sample->blocking = chain->blocking;
	sample->passes_readers = chain->passes_readers;
	graph_add_chain(&order->classes, sample);
	edge = graph_add_witness(&order->classes, sample, &from);
	if (!edge->cls) {
		edge->cls = g_new0(struct class_edge, 1);
		edge->cls->public.from = &from.node->cls->public;
		edge->cls->public.to = &to.node->cls->public;
		edge->cls->selected = from.node->cls->selected || to.node->cls->selected;
		edge->cls->from_instance = from.instance;
		edge->cls->to_instance = to.instance;
	}
	if (!edge->cls->public.blocking)
		edge->cls->public.example = chain_step(order->replay, chain, held);
	if (chain->blocking) {
		edge->cls->public.blocking = true;
		edge->cls->sampled |= kind;
	}
	return edge->cls;
}

static void grip_init(struct grip *grip, const struct hold *hold)
{
	struct lock *lock = hold->lock;

	grip->node = node_get(&lock->order, lock->serial, lock->address, lock->cls);
	grip->stack = hold->stack;
	grip->shared = hold->flags & EVENT_SHARED;
	grip->lasting = replay_lifetime_certain(hold->thread->process, lock);
}

static void add_chain(struct order *order, const struct hold *attempt, struct watch *watch,
		      uint64_t key)
{
	const struct thread *thread = attempt->thread;
	struct chain *chain;

	for (uint32_t i = 0; i < thread->held_count; i++)
		graph_prefetch_edge(&order->locks, thread->held[i]->lock->order,
				    attempt->lock->order);
	chain = chain_new(watch, thread->held_count, order->replay->now_ns);
	chain->key = key;
	grip_init(&chain->wanted, attempt);
	chain->blocking = !(attempt->flags & (EVENT_TRY | EVENT_TIMED));
	chain->passes_readers = chain->wanted.shared && !(attempt->flags & EVENT_PREFER_WRITER);
	chain->reentrant = attempt->flags & (EVENT_RECURSIVE | EVENT_SHARED);
	for (uint32_t i = 0; i < thread->held_count; i++)
		if (!thread->held[i]->nested)
			grip_init(&chain->held[chain->held_count++], thread->held[i]);
	graph_add_chain(&order->locks, chain);

	for (uint32_t i = 0; i < chain->held_count; i++) {
		struct edge *edge = graph_add_witness(&order->locks, chain, &chain->held[i]);
		bool is_new = !edge->cls;

		chain->held[i].edge_hint = edge->index;
		edge->cls = add_class_step(order, chain, &chain->held[i]);
		edge->cls->public.ordered |= !(attempt->flags & EVENT_TRY);
		edge->cls->by_selected_thread |= thread->selected;
		if (is_new && edge->cls->selected && thread->selected &&
		    order->instance_edge_total++ < RESULT_MAX_INSTANCE_EDGES)
			edge_list(edge, order->listed_edges);
		count_occurrence(edge, 1);
	}
	order->searched = false;
	order->budget += BUDGET_PER_CHAIN;
	if (order->locks.bytes >= order->sweep_at_bytes)
		sweep(order);
}

void order_attempt(struct order *order, const struct hold *attempt)
{
	const uint32_t modes = EVENT_SHARED | EVENT_TRY | EVENT_TIMED | EVENT_PREFER_WRITER;
	struct thread *thread = attempt->thread;
	struct watch *watch = watch_call(thread, order->replay->now_ns);
	struct chain *chain;
	uint64_t held = 0, key;

	if (!thread->held_count || !replay_in_range(order->replay))
		return;
	for (uint32_t i = 0; i < thread->held_count; i++) {
		const struct hold *hold = thread->held[i];

		/* Taking a lock again waits for no other thread, so it orders nothing. */
		if (hold->lock == attempt->lock) {
			hold->lock->cls->public.reentered |=
				thread->held[thread->held_count - 1]->lock != hold->lock;
			return;
		}
		if (!hold->nested)
			held += key_mix(0,
					hold->lock->serial << 1 | !!(hold->flags & EVENT_SHARED));
	}
	/* The watch's address is unique for as long as a chain keeps it. */
	key = key_mix(key_mix(held, (uintptr_t)watch), attempt->lock->serial);
	key = key_mix(key, (uint64_t)watch->late_count << 32 | (attempt->flags & modes));
	chain = graph_find_chain(&order->locks, key);
	if (chain)
		add_repeat(order, chain);
	else
		add_chain(order, attempt, watch, key);
}

void order_release(struct order *order, const struct hold *hold)
{
	const struct thread *thread = hold->thread;
	const struct hold *newest = thread->held[thread->held_count - 1];
	struct node *node = hold->lock->order;
	struct edge *edge;

	if (node && !(hold->flags & (EVENT_SHARED | EVENT_RECURSIVE)))
		node->sole_holder_ns = order->replay->now_ns;
	if (hold == newest)
		return;
	edge = find_class_edge(order, hold->lock->cls, newest->lock->cls);
	if (edge)
		edge->cls->public.released_first = true;
}

void order_lock_retired(struct order *order, struct lock *lock)
{
	node_retire(&order->locks, lock->order);
}

static int compare_class_edges(const void *left, const void *right)
{
	const struct order_edge *a = *(struct order_edge *const *)left;
	const struct order_edge *b = *(struct order_edge *const *)right;

	return strcmp(a->from->name, b->from->name) ?:
	       strcmp(a->to->name, b->to->name)	    ?:
	       SORT_ASCENDING(a->from->id, b->from->id)    ?:
						      SORT_ASCENDING(a->to->id, b->to->id);
}

static void mark_finding(struct order *order, const struct finding *finding)
{
	if (finding->kind != FINDING_DEADLOCK && finding->kind != FINDING_ORDER_CYCLE &&
	    finding->kind != FINDING_HIERARCHY)
		return;
	for (size_t i = 0; i < finding->step_count; i++) {
		const struct step *step = &finding->steps[i];
		struct edge *edge = step->holds && step->wants
					    ? find_class_edge(order, class_state_of(step->holds),
							      class_state_of(step->wants))
					    : NULL;

		if (edge)
			edge->cls->public.in_finding = true;
	}
}

static void list_class_edges(struct order *order, const GPtrArray *findings)
{
	const GPtrArray *edges = order->classes.edges;

	for (guint i = 0; i < edges->len; i++)
		((struct edge *)edges->pdata[i])->cls->public.in_finding = false;
	for (guint i = 0; i < findings->len; i++)
		mark_finding(order, findings->pdata[i]);
	g_ptr_array_set_size(order->result_edges, 0);
	for (guint i = 0; i < edges->len; i++) {
		struct class_edge *cls = ((struct edge *)edges->pdata[i])->cls;

		if (cls->public.in_finding || (cls->selected && cls->by_selected_thread))
			g_ptr_array_add(order->result_edges, &cls->public);
	}
	g_ptr_array_sort(order->result_edges, compare_class_edges);
}

static int compare_instance_edges(const void *left, const void *right)
{
	const struct instance_edge *a = *(struct instance_edge *const *)left;
	const struct instance_edge *b = *(struct instance_edge *const *)right;

	return SORT_DESCENDING(a->edge->in_finding, b->edge->in_finding);
}

/* @edges has the steps of the cycles, which a stable sort keeps in front. */
static void list_instance_edges(struct order *order, GPtrArray *edges)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	GArray *listed = order->result_instance_edges;

	g_ptr_array_extend(edges, order->listed_edges, NULL, NULL);
	g_ptr_array_sort(edges, compare_instance_edges);
	g_array_set_size(listed, 0);
	for (guint i = 0; i < edges->len && listed->len < RESULT_MAX_INSTANCE_EDGES; i++)
		if (g_hash_table_add(seen, edges->pdata[i]))
			g_array_append_vals(listed, edges->pdata[i], 1);
}

void order_fill(struct order *order, GPtrArray *findings, struct result *result)
{
	g_autoptr(GPtrArray) cycle_edges = g_ptr_array_new();

	count_occurrences(order);
	if (!order->searched) {
		search(order, &order->locks, INTERIM_BUDGET, false);
		search(order, &order->classes, INTERIM_BUDGET, false);
	}
	cycles_list(order->cycles, findings, cycle_edges);
	list_class_edges(order, findings);
	list_instance_edges(order, cycle_edges);
	result->edges = (const struct order_edge **)order->result_edges->pdata;
	result->edge_count = order->result_edges->len;
	result->instance_edges = (const struct instance_edge *)order->result_instance_edges->data;
	result->instance_edge_count = order->result_instance_edges->len;
	result->instance_edge_total = MAX(order->instance_edge_total, result->instance_edge_count);

	if (order->search_cut)
		replay_note(order->replay,
			    "The lock-order graph is too dense to search in full: "
			    "the search hit its bound, so some cycles may be missing.");
	if (order->forgot_edges)
		replay_note(
			order->replay,
			"The lock-order graph outgrew its memory: old edges of the busiest call "
			"sites were forgotten, so cycles through them may be missing.");
}
