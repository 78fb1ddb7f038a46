/* Folded stacks, for flame graph tools: "main;handle_get;cache_lookup;[cache.lock] NANOSECONDS". */
#include <inttypes.h>

#include "report/export.h"
#include "report/names.h"

/* A line is a NULL-ended list of interned parts, since all the text may not fit in memory. */
struct parts {
	GStringChunk *texts;
	GHashTable *by_frame;
};

static const char *part(struct parts *parts, const char *open, const char *name, const char *close)
{
	g_autofree char *safe = name_without(name, ";");
	g_autofree char *text = g_strconcat(open, safe, close, NULL);

	return g_string_chunk_insert_const(parts->texts, text);
}

static const char *frame_part(struct parts *parts, const struct frame *frame)
{
	const char *text = g_hash_table_lookup(parts->by_frame, frame);

	if (!text) {
		g_autofree char *label = frame_label(frame);

		text = part(parts, "", label, ";");
		g_hash_table_insert(parts->by_frame, (void *)frame, (void *)text);
	}
	return text;
}

/* The lock comes last, in brackets: readers take a name that ends in " 12" for a second count. */
static const char **fold(struct parts *parts, const struct contention *row, enum stack_choice by)
{
	struct site site = sample_site(row, by);
	uint32_t depth = site.stack ? site.stack->depth : 0;
	const char **line = g_new0(const char *, depth + 3), **next = line;

	if (!site.stack)
		*next++ = part(parts, "", sample_placeholder(row, by), ";");
	else if (site.stack->end != STACK_ROOT)
		*next++ = part(parts, "", CALLERS_UNKNOWN, ";");
	for (uint32_t i = depth; i > site.frame; i--)
		*next++ = frame_part(parts, site.stack->frames[i - 1]);
	*next = part(parts, "[", row->lock->name, "]");
	return line;
}

static int compare_lines(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	const char *const *a = left, *const *b = right;

	for (; *a && *a == *b; a++)
		b++;
	return g_strcmp0(*a, *b);
}

static gboolean print_line(void *line, void *wait_ns, void *out)
{
	for (const char **text = line; *text; text++)
		fputs(*text, out);
	fprintf(out, " %" PRIu64 "\n", *(uint64_t *)wait_ns);
	return FALSE;
}

static int folded_finish(void *state, const struct result *result, struct error *err G_GNUC_UNUSED)
{
	const struct format_options *options = state;
	g_autoptr(GTree) lines = g_tree_new_full(compare_lines, NULL, g_free, g_free);
	struct parts parts = { g_string_chunk_new(4096), g_hash_table_new(NULL, NULL) };

	for (size_t i = 0; i < result->contention_count; i++) {
		const struct contention *row = result->contention[i];
		const char **line = fold(&parts, row, options->by);
		uint64_t *wait_ns = g_tree_lookup(lines, line);

		if (wait_ns) {
			g_free(line);
		} else {
			wait_ns = g_new0(uint64_t, 1);
			g_tree_insert(lines, line, wait_ns);
		}
		*wait_ns += row->wait_ns;
	}
	g_tree_foreach(lines, print_line, options->out);
	g_hash_table_unref(parts.by_frame);
	g_string_chunk_free(parts.texts);
	return 0;
}

const struct format folded_format = {
	.name = "folded",
	.summary = "folded stacks, for flamegraph.pl and speedscope",
	.finish = folded_finish,
};
