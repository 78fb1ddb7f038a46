/*
 * The lock order as BGV 7.0, for the Ideal Graph Visualizer and seafoam: one group, and in it a
 * graph for each phase. BGV's edges have no properties, so an order edge is a node whose input is
 * the lock held and whose successor is the lock taken.
 */
#include <inttypes.h>
#include <string.h>

#include "report/export.h"
#include "report/names.h"

enum {
	BEGIN_GROUP,
	BEGIN_GRAPH,
	CLOSE_GROUP
};
enum {
	POOL_NEW = 0,
	POOL_STRING = 1,
	POOL_CLASS = 3,
	POOL_NULL = 5,
	POOL_NODE_CLASS = 6
};
enum {
	PROPERTY_POOL = 0,
	PROPERTY_LONG = 2,
	PROPERTY_TRUE = 5,
	PROPERTY_FALSE = 6
};

/* The first pool ids: the two node classes, then the Java class of each. Strings take the rest. */
enum node_class {
	NODE_LOCK,
	NODE_ORDER,
	NODE_CLASS_COUNT
};
#define FIRST_STRING_ID (2 * NODE_CLASS_COUNT)
#define MAX_STRINGS (UINT16_MAX - FIRST_STRING_ID)

struct bgv {
	const struct result *result;
	GString *bytes;
	struct numbering strings;
	bool defined[NODE_CLASS_COUNT];
	uint32_t graph_count;
	/* The graph being written. */
	struct numbering locks; /* keys for its lock nodes */
	GArray *node_ids;	/* of those, in the same order */
	uint32_t node_count;
	size_t node_count_at;
	/* The properties being written. */
	uint16_t property_count;
	size_t property_count_at;
};

static void put(struct bgv *bgv, uint64_t value, int size)
{
	put_big_endian(bgv->bytes, value, size);
}

/* Fills in a count that comes before what it counts. */
static void patch(struct bgv *bgv, size_t at, uint64_t value, int size)
{
	while (size--)
		bgv->bytes->str[at++] = (char)(value >> (8 * size));
}

static void put_text(struct bgv *bgv, const char *text)
{
	put(bgv, strlen(text), 4);
	g_string_append(bgv->bytes, text);
}

static void put_pool_id(struct bgv *bgv, int kind, uint16_t id, bool is_new)
{
	put(bgv, is_new ? POOL_NEW : kind, 1);
	put(bgv, id, 2);
	if (is_new)
		put(bgv, kind, 1);
}

static void put_string(struct bgv *bgv, const char *text)
{
	bool is_new = !numbering_find(&bgv->strings, text);

	if (is_new && bgv->strings.items->len == MAX_STRINGS) {
		numbering_clear(&bgv->strings);
		numbering_init_strings(&bgv->strings);
	}
	put_pool_id(bgv, POOL_STRING, FIRST_STRING_ID + numbering_add(&bgv->strings, text) - 1,
		    is_new);
	if (is_new)
		put_text(bgv, text);
}

static void put_node_class(struct bgv *bgv, enum node_class class)
{
	bool is_order = class == NODE_ORDER;

	put_pool_id(bgv, POOL_NODE_CLASS, class, !bgv->defined[class]);
	if (bgv->defined[class])
		return;
	bgv->defined[class] = true;

	put_pool_id(bgv, POOL_CLASS, NODE_CLASS_COUNT + class, true);
	put_text(bgv, is_order ? "lockbpf.Order" : "lockbpf.Lock");
	put(bgv, 0, 1); /* not an enum */
	put_text(bgv, "{p#label}");
	put(bgv, is_order, 2); /* inputs */
	if (is_order) {
		put(bgv, false, 1); /* not a list */
		put_string(bgv, "held");
		put(bgv, POOL_NULL, 1);
	}
	put(bgv, is_order, 2); /* successors */
	if (is_order) {
		put(bgv, false, 1);
		put_string(bgv, "taken");
	}
}

static void begin_properties(struct bgv *bgv)
{
	bgv->property_count = 0;
	bgv->property_count_at = bgv->bytes->len;
	put(bgv, 0, 2);
}

static void put_property(struct bgv *bgv, const char *key, int tag)
{
	patch(bgv, bgv->property_count_at, ++bgv->property_count, 2);
	put_string(bgv, key);
	put(bgv, tag, 1);
}

static void put_string_property(struct bgv *bgv, const char *key, const char *value)
{
	put_property(bgv, key, PROPERTY_POOL);
	put_string(bgv, value);
}

static void put_number_property(struct bgv *bgv, const char *key, uint64_t value)
{
	put_property(bgv, key, PROPERTY_LONG);
	put(bgv, value, 8);
}

static uint32_t begin_node(struct bgv *bgv, enum node_class class, const char *label)
{
	patch(bgv, bgv->node_count_at, bgv->node_count + 1, 4);
	put(bgv, bgv->node_count, 4);
	put_node_class(bgv, class);
	put(bgv, false, 1); /* has a predecessor */
	begin_properties(bgv);
	put_string_property(bgv, "label", label);
	return bgv->node_count++;
}

/* The node of one lock, or of its whole class if @address is NULL. It is written on first use. */
static uint32_t lock_node(struct bgv *bgv, const struct lock_class *lock, const uint64_t *address)
{
	g_autofree char *key = g_strdup_printf("%u %" PRIx64, lock->id, address ? *address : 0);
	uint32_t number = numbering_add(&bgv->locks, key);

	if (number <= bgv->node_ids->len)
		return g_array_index(bgv->node_ids, uint32_t, number - 1);

	g_autofree char *name = name_safe(lock->name);
	g_autofree char *label = address && lock->instances > 1
					 ? g_strdup_printf("%s at 0x%" PRIx64, name, *address)
					 : g_strdup(name);
	uint32_t id = begin_node(bgv, NODE_LOCK, label);

	put_string_property(bgv, "kind", lock_kind_name(lock->kind));
	put_number_property(bgv, "pid", lock->pid);
	if (address) {
		put_number_property(bgv, "address", *address);
	} else {
		put_number_property(bgv, "instances", lock->instances);
		put_number_property(bgv, "contentions", lock->waits.count);
		put_number_property(bgv, "wait_ns", lock->waits.total_ns);
	}
	g_array_append_val(bgv->node_ids, id);
	return id;
}

/* The node between two locks: for all of @edge, or only for @instance. */
static void put_order(struct bgv *bgv, const struct order_edge *edge,
		      const struct instance_edge *instance)
{
	uint32_t held = lock_node(bgv, edge->from, instance ? &instance->from_lock : NULL);
	uint32_t taken = lock_node(bgv, edge->to, instance ? &instance->to_lock : NULL);
	uint64_t count = instance ? instance->count : edge->count;
	const struct finding *finding = edge_finding(bgv->result, edge);
	g_autofree char *held_at = site_label(edge->example.held_at);
	g_autofree char *taken_at = site_label(edge->example.wanted_at);
	g_autofree char *label = g_strdup_printf("%s at %s", human_count(count).text, taken_at);

	begin_node(bgv, NODE_ORDER, label);
	put_number_property(bgv, "count", count);
	put_string_property(bgv, "held_at", held_at);
	put_string_property(bgv, "taken_at", taken_at);
	put_property(bgv, "blocking", edge->blocking ? PROPERTY_TRUE : PROPERTY_FALSE);
	if (finding && !instance) {
		put_string_property(bgv, "finding", finding_kind_name(finding->kind));
		put_string_property(bgv, "severity", severity_name(finding->severity));
	}
	put(bgv, held, 4);
	put(bgv, taken, 4);
}

static void put_observed(struct bgv *bgv)
{
	const struct result *result = bgv->result;

	for (size_t i = 0; i < result->instance_edge_count; i++)
		put_order(bgv, result->instance_edges[i].edge, &result->instance_edges[i]);
}

static void put_by_class(struct bgv *bgv)
{
	for (size_t i = 0; i < bgv->result->lock_count; i++)
		lock_node(bgv, bgv->result->locks[i], NULL);
	for (size_t i = 0; i < bgv->result->edge_count; i++)
		put_order(bgv, bgv->result->edges[i], NULL);
}

static void put_findings(struct bgv *bgv)
{
	for (size_t i = 0; i < bgv->result->edge_count; i++)
		if (bgv->result->edges[i]->in_finding)
			put_order(bgv, bgv->result->edges[i], NULL);
}

static void put_graph(struct bgv *bgv, const char *title, void (*put_nodes)(struct bgv *bgv),
		      uint64_t edges_left_out)
{
	put(bgv, BEGIN_GRAPH, 1);
	put(bgv, bgv->graph_count++, 4);
	put_text(bgv, title);
	put(bgv, 0, 4); /* arguments of the title */
	begin_properties(bgv);
	put_number_property(bgv, "edges_left_out", edges_left_out);

	numbering_init_strings(&bgv->locks);
	bgv->node_ids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	bgv->node_count = 0;
	bgv->node_count_at = bgv->bytes->len;
	put(bgv, 0, 4);
	put_nodes(bgv);
	put(bgv, 0, 4); /* blocks */
	g_array_unref(bgv->node_ids);
	numbering_clear(&bgv->locks);
}

static int bgv_finish(void *state, const struct result *result, struct error *err G_GNUC_UNUSED)
{
	const struct format_options *options = state;
	g_autoptr(GString) bytes = g_string_new_len("BIGV\7\0", 6);
	struct bgv bgv = { .result = result, .bytes = bytes };

	numbering_init_strings(&bgv.strings);
	put(&bgv, BEGIN_GROUP, 1);
	put_string(&bgv, "lockbpf: lock order");
	put_string(&bgv, "lock order");
	put(&bgv, POOL_NULL, 1); /* its method */
	put(&bgv, 0, 4);	 /* and bytecode index */
	begin_properties(&bgv);
	put_number_property(&bgv, "wait_ns", total_wait_ns(result));

	put_graph(&bgv, "As observed", put_observed,
		  result->instance_edge_total - result->instance_edge_count);
	put_graph(&bgv, "By class", put_by_class, 0);
	put_graph(&bgv, "Cycles and violations", put_findings, 0);
	put(&bgv, CLOSE_GROUP, 1);

	fwrite(bytes->str, 1, bytes->len, options->out);
	numbering_clear(&bgv.strings);
	return 0;
}

const struct format bgv_format = {
	.name = "bgv",
	.summary = "the lock order, for the Ideal Graph Visualizer",
	.binary = true,
	.finish = bgv_finish,
};
