/*
 * The cycle search: for each edge, the best-ranked cycle through it, and of those the shortest.
 *
 * Only edges inside a strongly connected component can be on a cycle, and a correct program has
 * none, so the usual cost is one linear pass. Inside a component, choosing a witness for each edge
 * with no flaw between any two is NP-hard. It is done by iterative deepening, which abandons a path
 * once its flaws rank it no higher than what its first edge already has. All pairs of opposite
 * edges are tried before any longer cycle, and small components before large ones, so that one
 * dense knot cannot spend the budget that the rest needs.
 */
#include "analysis/cycle.h"

#include <stdlib.h>
#include <string.h>

/* Vertex 0 stands for every node that has no usable edge. */
#define NO_VERTEX 0
#define FAR UINT32_MAX
#define BUDGET_PER_EDGE 200000
#define BUDGET_PER_PAIR 20000
/* Bounds the recursion. The budget, being quadratic in the length, ends near here too. */
#define MAX_CYCLE_LENGTH 4096

/* The edges of vertex v are edges[first[v]] up to edges[first[v + 1]]. */
struct adjacency {
	uint32_t *first;
	struct edge **edges;
	uint32_t *neighbours; /* the vertex at the far end of each edge */
};

struct component {
	uint32_t size;
	/* A lock that all its witnesses hold guards all its cycles, which then need no search. */
	const struct chain *first_witness;
	uint64_t common_guards; /* as bits, of that witness's first 64 holds */
};

struct search {
	struct cycle_query *query;
	uint32_t vertex_count;
	struct adjacency out, in;
	uint32_t *component; /* by vertex: an index of components */
	struct component *components;
	uint32_t thread_count;
	bool exhaustive;

	struct node *start;
	struct node *distances_to;
	uint32_t *distance, *queue;
	uint32_t queue_length;
	bool *on_path;
	struct cycle_step *path;
	uint32_t max_length;
	bool cut_short; /* by max_length */
	int64_t budget;
};

/* What the steps so far add up to. */
struct verdict {
	unsigned flaws;
	uint64_t newest_chain, first_death;
};

static bool is_usable(const struct cycle_query *query, const struct edge *edge)
{
	if (query->of_classes && (edge->from == edge->to || edge->cls->rank > RANK_CLASS))
		return false;
	return edge->cls->public.blocking && !class_facts(edge->from->cls)->handed_off;
}

/* Gives each node of a usable edge a vertex, and returns those edges. */
static GPtrArray *number_vertices(struct search *search)
{
	const struct graph *graph = search->query->graph;
	GPtrArray *usable = g_ptr_array_sized_new(graph->edges->len);

	for (guint i = 0; i < graph->chains->len; i++) {
		struct chain *chain = graph_walk_chains(graph, i);

		chain->wanted.node->vertex = NO_VERTEX;
		for (uint32_t j = 0; j < chain->held_count; j++)
			chain->held[j].node->vertex = NO_VERTEX;
	}
	search->vertex_count = NO_VERTEX + 1;
	for (guint i = 0; i < graph->edges->len; i++) {
		struct edge *edge = graph->edges->pdata[i];

		if (!is_usable(search->query, edge))
			continue;
		if (edge->from->vertex == NO_VERTEX)
			edge->from->vertex = search->vertex_count++;
		if (edge->to->vertex == NO_VERTEX)
			edge->to->vertex = search->vertex_count++;
		g_ptr_array_add(usable, edge);
	}
	return usable;
}

static struct adjacency adjacency_new(const GPtrArray *edges, uint32_t vertex_count, bool inward)
{
	struct adjacency lists = {
		.first = g_new0(uint32_t, vertex_count + 1),
		.edges = g_new(struct edge *, edges->len),
		.neighbours = g_new(uint32_t, edges->len),
	};

	for (guint i = 0; i < edges->len; i++) {
		const struct edge *edge = edges->pdata[i];

		lists.first[(inward ? edge->to : edge->from)->vertex]++;
	}
	for (uint32_t v = 0; v < vertex_count; v++)
		lists.first[v + 1] += lists.first[v];
	for (guint i = edges->len; i-- > 0;) {
		struct edge *edge = edges->pdata[i];
		uint32_t at = --lists.first[(inward ? edge->to : edge->from)->vertex];

		lists.edges[at] = edge;
		lists.neighbours[at] = (inward ? edge->from : edge->to)->vertex;
	}
	return lists;
}

static void adjacency_clear(struct adjacency *lists)
{
	g_free(lists->first);
	g_free(lists->edges);
	g_free(lists->neighbours);
}

/* The vertices in the order in which a depth-first walk leaves them. */
static uint32_t *postorder(const struct search *search)
{
	const struct adjacency *out = &search->out;
	uint32_t count = search->vertex_count, done = 0;
	uint32_t *next = g_memdup2(out->first, count * sizeof(*next));
	uint32_t *stack = g_new(uint32_t, count);
	bool *seen = g_new0(bool, count);
	uint32_t *order = g_new0(uint32_t, count);

	for (uint32_t root = 0; root < count; root++) {
		uint32_t depth = 0;

		if (!seen[root])
			stack[depth++] = root;
		while (depth) {
			uint32_t v = stack[depth - 1];

			seen[v] = true;
			if (next[v] == out->first[v + 1])
				order[done++] = stack[--depth];
			else if (!seen[out->neighbours[next[v]++]])
				stack[depth++] = out->neighbours[next[v] - 1];
		}
	}
	g_free(next);
	g_free(stack);
	g_free(seen);
	return order;
}

/* Fills the queue with the vertices that reach @target and were FAR, and sets their distances. */
static void walk_back(struct search *search, uint32_t target)
{
	const struct adjacency *in = &search->in;

	search->distance[target] = 0;
	search->queue[0] = target;
	search->queue_length = 1;
	for (uint32_t head = 0; head < search->queue_length; head++) {
		uint32_t v = search->queue[head];

		for (uint32_t i = in->first[v]; i < in->first[v + 1]; i++) {
			uint32_t from = in->neighbours[i];

			if (search->distance[from] != FAR)
				continue;
			search->distance[from] = search->distance[v] + 1;
			search->queue[search->queue_length++] = from;
		}
	}
}

/* Kosaraju's algorithm. A component is named by one of its vertices. */
static void find_components(struct search *search)
{
	uint32_t *order = postorder(search);

	memset(search->distance, 0xff, search->vertex_count * sizeof(*search->distance));
	for (uint32_t i = search->vertex_count; i-- > 0;) {
		if (search->distance[order[i]] != FAR)
			continue;
		walk_back(search, order[i]);
		for (uint32_t j = 0; j < search->queue_length; j++)
			search->component[search->queue[j]] = order[i];
		search->components[order[i]].size = search->queue_length;
	}
	memset(search->distance, 0xff, search->vertex_count * sizeof(*search->distance));
	search->queue_length = 0;
	g_free(order);
}

static struct component *component_of(const struct search *search, const struct edge *edge)
{
	return &search->components[search->component[edge->from->vertex]];
}

static void measure_distances(struct search *search)
{
	if (search->distances_to == search->start)
		return;
	search->distances_to = search->start;
	for (uint32_t i = 0; i < search->queue_length; i++)
		search->distance[search->queue[i]] = FAR;
	walk_back(search, search->start->vertex);
	for (uint32_t i = 0; i < search->queue_length; i++) {
		const uint32_t *first = &search->in.first[search->queue[i]];

		search->query->budget -= first[1] - first[0];
	}
}

/* The strong-cycle rule: a reader that no waiting writer holds back passes other readers. */
static bool can_block(const struct cycle_step *holder, const struct cycle_step *waiter)
{
	return !(holder->held->shared && waiter->chain->passes_readers);
}

static enum rank rank_to_beat(const struct search *search)
{
	return search->path[0].edge->cls->rank;
}

static bool is_promising(const struct search *search, const struct verdict *verdict)
{
	return flaws_rank(verdict->flaws) > rank_to_beat(search);
}

/* Adds the step at @depth to @verdict. Returns whether the path is still worth following. */
static bool judge_step(struct search *search, uint32_t depth, struct verdict *verdict)
{
	const struct cycle_step *step = &search->path[depth];
	const struct chain *chain = step->chain;

	if (!chain->blocking || (depth && !can_block(step, step - 1)))
		return false;
	if (depth == 0 && !(step->edge->cls->selected && chain->watch->life->selected))
		return false;
	if (search->query->of_classes)
		return rank_to_beat(search) < RANK_CLASS;

	/* All the locks must have existed when the last of the edges was made. */
	verdict->newest_chain = MAX(verdict->newest_chain, chain->number);
	verdict->first_death = MIN(verdict->first_death, step->edge->to->died_at);
	if (verdict->newest_chain > verdict->first_death)
		return false;
	if (!step->held->lasting || !chain->wanted.lasting)
		verdict->flaws |= FLAW_LIFETIME;
	for (uint32_t i = 0; i < depth; i++) {
		const struct chain *earlier = search->path[i].chain;

		search->budget -= 1 + (chain->held_count + earlier->held_count) / 8;
		/* The commonest flaw is also the cheapest to see, and often spares the rest. */
		if (earlier->watch->life == chain->watch->life)
			verdict->flaws |= FLAW_SINGLE_THREAD;
	}
	for (uint32_t i = 0; i < depth; i++) {
		/* A guard is the one flaw that can raise a rank. */
		if (!is_promising(search, verdict) && rank_to_beat(search) >= RANK_GUARDED)
			return false;
		verdict->flaws |= cycle_pair_flaws(search->path[i].chain, chain, search->on_path);
	}
	return is_promising(search, verdict);
}

static void close_cycle(struct search *search, uint32_t length, unsigned flaws)
{
	struct cycle_query *query = search->query;

	if (!can_block(&search->path[0], &search->path[length - 1]) ||
	    !query->found(query->context, search->path, length, flaws))
		return;
	for (uint32_t i = 0; i < length; i++) {
		struct class_edge *cls = search->path[i].edge->cls;

		cls->rank = MAX(cls->rank, flaws_rank(flaws));
	}
}

static void follow(struct search *search, struct edge *edge, uint32_t depth,
		   const struct verdict *so_far);

/* Tries each edge that can be step @depth and still lead home within the length allowed. */
static void extend(struct search *search, struct node *from, uint32_t depth,
		   const struct verdict *so_far)
{
	const struct adjacency *out = &search->out;
	bool needs_threads = rank_to_beat(search) >= RANK_SINGLE_THREAD;
	bool promising = is_promising(search, so_far);
	uint32_t home = search->start->vertex;

	if (search->max_length == 2) {
		struct edge *back = graph_find_edge(search->query->graph, from, search->start);

		if (back && is_usable(search->query, back))
			follow(search, back, depth, so_far);
		return;
	}
	measure_distances(search);
	for (uint32_t i = out->first[from->vertex]; i < out->first[from->vertex + 1]; i++) {
		uint32_t to = out->neighbours[i], length = depth + 1 + search->distance[to];

		if (--search->budget < 0 || !promising)
			return;
		if (to == home ? depth == 1 : search->on_path[to])
			continue;
		if (needs_threads && length > search->thread_count)
			continue;
		if (length > search->max_length) {
			search->cut_short = true;
			continue;
		}
		follow(search, out->edges[i], depth, so_far);
		promising = is_promising(search, so_far);
	}
}

/* Tries each witness of @edge as step @depth. */
static void follow(struct search *search, struct edge *edge, uint32_t depth,
		   const struct verdict *so_far)
{
	struct cycle_step *step = &search->path[depth];
	bool closes = edge->to == search->start;

	search->on_path[edge->to->vertex] = true;
	step->edge = edge;
	for (uint32_t i = 0; i < edge->witness_count && --search->budget >= 0; i++) {
		struct verdict verdict = *so_far;

		if (!is_promising(search, &verdict))
			break;
		step->chain = edge->witnesses[i];
		step->held = chain_grip(step->chain, edge->from);
		if (!judge_step(search, depth, &verdict))
			continue;
		if (closes)
			close_cycle(search, depth + 1, verdict.flaws);
		else
			extend(search, edge->to, depth + 1, &verdict);
	}
	search->on_path[edge->to->vertex] = closes;
}

static void search_from(struct search *search, struct edge *edge, uint32_t max_length)
{
	const struct verdict start = {
		.flaws = search->query->of_classes		     ? FLAW_CLASS
			 : component_of(search, edge)->common_guards ? FLAW_GUARDED
								     : 0,
		.first_death = edge->from->died_at,
	};

	search->start = edge->from;
	search->max_length = max_length;
	search->cut_short = false;
	search->on_path[edge->from->vertex] = true;
	follow(search, edge, 0, &start);
	search->on_path[edge->from->vertex] = false;
	search->exhaustive &= search->budget >= 0;
}

static void search_long_cycles(struct search *search, struct edge *edge)
{
	int64_t size = MIN(component_of(search, edge)->size, MAX_CYCLE_LENGTH);
	int64_t budget = MIN(search->query->budget, BUDGET_PER_EDGE + 2 * size * size);
	uint32_t length = 3;

	search->budget = budget;
	do {
		search_from(search, edge, MIN(length, MAX_CYCLE_LENGTH));
		length += MAX(1, length / 4);
	} while (search->cut_short && search->budget >= 0 && search->max_length < MAX_CYCLE_LENGTH);
	search->exhaustive &= !search->cut_short;
	search->query->budget -= budget - search->budget;
}

static int compare_edges(const void *left, const void *right, void *context)
{
	const struct edge *a = *(struct edge *const *)left, *b = *(struct edge *const *)right;

	return (int)(component_of(context, a)->size - component_of(context, b)->size)
		       ?: (int)(a->from->vertex - b->from->vertex);
}

static void narrow_guards(struct component *component, const struct chain *witness)
{
	const struct chain *first = component->first_witness ?: witness;

	if (!component->first_witness)
		component->common_guards = UINT64_MAX >> (64 - MIN(witness->held_count, 64));
	component->first_witness = first;
	for (uint64_t left = component->common_guards; left; left &= left - 1) {
		int bit = __builtin_ctzll(left);
		const struct grip *grip = chain_grip(witness, first->held[bit].node);

		if (!grip || grip->shared)
			component->common_guards &= ~(UINT64_C(1) << bit);
	}
}

/* Drops the edges between components, and readies the others for the search. */
static void keep_cyclic_edges(struct search *search, GPtrArray *edges)
{
	g_autoptr(GHashTable) lives = g_hash_table_new(NULL, NULL);
	guint kept = 0;

	for (guint i = 0; i < edges->len; i++) {
		struct edge *edge = edges->pdata[i];

		if (search->component[edge->from->vertex] != search->component[edge->to->vertex])
			continue;
		edges->pdata[kept++] = edge;
		edge_sort_witnesses(edge);
		for (uint32_t j = 0; j < edge->witness_count; j++) {
			g_hash_table_add(lives, edge->witnesses[j]->watch->life);
			narrow_guards(component_of(search, edge), edge->witnesses[j]);
		}
	}
	g_ptr_array_set_size(edges, (int)kept);
	g_ptr_array_sort_with_data(edges, compare_edges, search);
	search->thread_count = g_hash_table_size(lives);
}

static void link_vertices(struct search *search, const GPtrArray *edges)
{
	adjacency_clear(&search->out);
	adjacency_clear(&search->in);
	search->out = adjacency_new(edges, search->vertex_count, false);
	search->in = adjacency_new(edges, search->vertex_count, true);
}

static void search_allocate(struct search *search)
{
	uint32_t count = search->vertex_count;

	search->component = g_new0(uint32_t, count);
	search->components = g_new0(struct component, count);
	search->distance = g_new(uint32_t, count);
	search->queue = g_new(uint32_t, count);
	search->on_path = g_new0(bool, count);
	search->path = g_new(struct cycle_step, MIN(count, MAX_CYCLE_LENGTH));
}

static void search_clear(struct search *search)
{
	adjacency_clear(&search->out);
	adjacency_clear(&search->in);
	g_free(search->component);
	g_free(search->components);
	g_free(search->distance);
	g_free(search->queue);
	g_free(search->on_path);
	g_free(search->path);
}

bool cycle_search(struct cycle_query *query)
{
	struct search search = { .query = query, .exhaustive = true };
	g_autoptr(GPtrArray) edges = number_vertices(&search);

	search_allocate(&search);
	link_vertices(&search, edges);
	find_components(&search);
	keep_cyclic_edges(&search, edges);
	link_vertices(&search, edges);

	for (guint i = 0; i < edges->len; i++) {
		search.budget = BUDGET_PER_PAIR;
		search_from(&search, edges->pdata[i], 2);
	}
	for (guint i = 0; i < edges->len; i++) {
		struct edge *edge = edges->pdata[i];

		if (component_of(&search, edge)->size > 2 && edge->cls->rank < RANK_ERROR)
			search_long_cycles(&search, edge);
	}
	search_clear(&search);
	return search.exhaustive;
}
