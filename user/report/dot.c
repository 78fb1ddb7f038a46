/* The lock order for Graphviz: a node for each class, and an arrow from held to taken. */
#include <inttypes.h>

#include "report/export.h"
#include "report/names.h"

#define LABEL_COLUMNS 60

static const char *const severity_colours[] = {
	[SEVERITY_NOTE] = "#2563eb",
	[SEVERITY_WARNING] = "#b45309",
	[SEVERITY_ERROR] = "#dc2626",
};

/* Graphviz expands both backslash escapes and HTML entities inside a quoted string. */
static char *quote(const char *safe_text)
{
	GString *quoted = g_string_new(safe_text);

	g_string_replace(quoted, "\\", "\\\\", 0);
	g_string_replace(quoted, "\"", "\\\"", 0);
	g_string_replace(quoted, "&", "&amp;", 0);
	return g_string_free(quoted, FALSE);
}

static void print_node(FILE *out, const struct lock_class *lock)
{
	g_autofree char *label = name_shorten(lock->name, LABEL_COLUMNS);
	g_autofree char *name = quote(label);

	fprintf(out, "\tlock%u [wait_ns=%" PRIu64 ", label=\"%s", lock->id, lock->waits.total_ns,
		name);
	if (lock->instances > 1)
		fprintf(out, "\\n%s instances", human_count(lock->instances).text);
	if (lock->waits.total_ns)
		fprintf(out, "\\n%s of waiting", human_duration(lock->waits.total_ns).text);
	fputs("\"];\n", out);
}

static void print_edge(FILE *out, const struct result *result, const struct order_edge *edge)
{
	const struct finding *finding = edge_finding(result, edge);
	g_autofree char *held_label = site_label(edge->example.held_at);
	g_autofree char *taken_label = site_label(edge->example.wanted_at);
	g_autofree char *held = quote(held_label);
	g_autofree char *taken = quote(taken_label);

	fprintf(out, "\tlock%u -> lock%u [count=%" PRIu64, edge->from->id, edge->to->id,
		edge->count);
	fprintf(out, ", tooltip=\"held at %s, taken at %s\"", held, taken);
	if (!edge->blocking)
		fputs(", style=dashed", out);
	fprintf(out, ", label=\" %s", human_count(edge->count).text);
	if (finding) {
		const char *colour = severity_colours[finding->severity];

		fprintf(out,
			" at %s\", class=\"%s\", color=\"%s\", fontcolor=\"%s\", penwidth=2];\n",
			taken, severity_name(finding->severity), colour, colour);
	} else {
		fputs("\"];\n", out);
	}
}

static int dot_finish(void *state, const struct result *result, struct error *err G_GNUC_UNUSED)
{
	FILE *out = ((const struct format_options *)state)->out;
	struct numbering locks;

	numbering_init(&locks);
	for (size_t i = 0; i < result->lock_count; i++)
		if (result->locks[i]->waits.total_ns)
			numbering_add(&locks, result->locks[i]);
	for (size_t i = 0; i < result->edge_count; i++) {
		numbering_add(&locks, result->edges[i]->from);
		numbering_add(&locks, result->edges[i]->to);
	}

	fputs("digraph lock_order {\n", out);
	fprintf(out, "\tlabel=\"Lock order. Lock calls probed %s of the time; %s of waiting.\";\n",
		human_share(result->coverage.probed_fraction, 1).text,
		human_duration(total_wait_ns(result)).text);
	fputs("\tgraph [fontname=Helvetica, labelloc=t, rankdir=LR];\n"
	      "\tnode [fontname=Helvetica, shape=box, style=rounded];\n"
	      "\tedge [fontname=Helvetica, fontsize=10, color=\"#64748b\"];\n",
	      out);
	for (guint i = 0; i < locks.items->len; i++)
		print_node(out, locks.items->pdata[i]);
	for (size_t i = 0; i < result->edge_count; i++)
		print_edge(out, result, result->edges[i]);
	fputs("}\n", out);
	numbering_clear(&locks);
	return 0;
}

const struct format dot_format = {
	.name = "dot",
	.summary = "the lock order, for Graphviz",
	.finish = dot_finish,
};
