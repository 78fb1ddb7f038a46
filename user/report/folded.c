/* Folded stacks, for flame graph tools: "main;handle_get;cache_lookup;[cache.lock] NANOSECONDS". */
#include <inttypes.h>
#include <string.h>

#include "report/export.h"
#include "report/names.h"

/* The lock comes last, in brackets: readers take a name that ends in " 12" for a second count. */
static char *fold(const struct contention *row, enum stack_choice by)
{
	struct site site = sample_site(row, by);
	g_autofree char *lock = name_without(row->lock->name, ";");
	GString *line = g_string_new(NULL);

	if (!site.stack)
		g_string_append_printf(line, "%s;", sample_placeholder(row, by));
	else if (site.stack->end != STACK_ROOT)
		g_string_append(line, CALLERS_UNKNOWN ";");
	for (uint32_t i = site.stack ? site.stack->depth : 0; i > site.frame; i--) {
		g_autofree char *label = frame_label(site.stack->frames[i - 1]);
		g_autofree char *function = name_without(label, ";");

		g_string_append_printf(line, "%s;", function);
	}
	g_string_append_printf(line, "[%s]", lock);
	return g_string_free(line, FALSE);
}

static int compare_lines(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return strcmp(a, b);
}

static gboolean print_line(void *line, void *wait_ns, void *out)
{
	fprintf(out, "%s %" PRIu64 "\n", (char *)line, *(uint64_t *)wait_ns);
	return FALSE;
}

static int folded_finish(void *state, const struct result *result, struct error *err G_GNUC_UNUSED)
{
	const struct format_options *options = state;
	g_autoptr(GTree) lines = g_tree_new_full(compare_lines, NULL, g_free, g_free);

	for (size_t i = 0; i < result->contention_count; i++) {
		const struct contention *row = result->contention[i];
		g_autofree char *line = fold(row, options->by);
		uint64_t *wait_ns = g_tree_lookup(lines, line);

		if (!wait_ns) {
			wait_ns = g_new0(uint64_t, 1);
			g_tree_insert(lines, g_steal_pointer(&line), wait_ns);
		}
		*wait_ns += row->wait_ns;
	}
	g_tree_foreach(lines, print_line, options->out);
	return 0;
}

const struct format folded_format = {
	.name = "folded",
	.summary = "folded stacks, for flamegraph.pl and speedscope",
	.finish = folded_finish,
};
