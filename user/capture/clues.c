#include "capture/clues.h"

#include <string.h>

#include "capture/runtimes.h"
#include "objfile/flow.h"
#include "objfile/placement.h"
#include "symbolize/demangle.h"

struct clues {
	struct catalog *catalog;
	struct symbolizer *symbolizer;
	GHashTable *by_frame;
	GHashTable *origins; /* by module: a table from a function's vaddr to its anchor's name */
};

struct clues *clues_new(struct catalog *catalog, struct symbolizer *symbolizer)
{
	struct clues *clues = g_new0(struct clues, 1);

	clues->catalog = catalog;
	clues->symbolizer = symbolizer;
	clues->by_frame = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	clues->origins =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	return clues;
}

void clues_free(struct clues *clues)
{
	if (!clues)
		return;
	g_hash_table_unref(clues->by_frame);
	g_hash_table_unref(clues->origins);
	g_free(clues);
}

static void add_origins(GHashTable *origins, struct objfile *file, uint64_t vaddr,
			const struct anchor *anchor)
{
	g_autoptr(GArray) starts = g_array_new(false, false, sizeof(uint64_t));

	flow_reach(file, vaddr, anchor->calls, starts);
	for (guint i = 0; i < starts->len; i++)
		g_hash_table_insert(origins, GSIZE_TO_POINTER(g_array_index(starts, uint64_t, i)),
				    (void *)anchor->function);
}

static GHashTable *find_origins(struct objfile *file)
{
	GHashTable *origins = g_hash_table_new(NULL, NULL);
	size_t count;
	const struct symbol *functions = objfile_functions(file, &count);

	for (size_t i = 0; i < count; i++) {
		for (const struct anchor *anchor = anchors; anchor->function; anchor++) {
			if (!strcmp(functions[i].name, anchor->function))
				add_origins(origins, file, functions[i].vaddr, anchor);
		}
	}
	return origins;
}

static const char *origin_of(struct clues *clues, struct objfile *file, const struct frame *frame)
{
	GHashTable *origins = g_hash_table_lookup(clues->origins, frame->module);
	uint64_t start, end;

	if (!origins) {
		origins = find_origins(file);
		g_hash_table_insert(clues->origins, (void *)frame->module, origins);
	}
	if (!g_hash_table_size(origins) ||
	    !objfile_code_range(file, frame->offset - 1, &start, &end))
		return NULL;
	return g_hash_table_lookup(origins, GSIZE_TO_POINTER(start));
}

static void find_callee(struct clues *clues, struct objfile *file, const struct frame *frame,
			struct frame_clues *found)
{
	const struct frame *const *frames;
	struct call_target target;
	struct frame callee;
	size_t count;

	if (!placement_call_target(file, frame->offset, &target))
		return;
	if (target.import) {
		g_autofree char *name = demangle(target.import);

		found->clue.called = catalog_string(clues->catalog, name);
		return;
	}
	frames = symbolizer_frames(clues->symbolizer, file, target.vaddr, false, &count);
	callee = *frames[count - 1];
	callee.line = 0;
	found->callee = catalog_frame(clues->catalog, &callee);
	found->clue.called = callee.function;
}

const struct frame_clues *clues_find(struct clues *clues, struct objfile *file,
				     const struct frame *frame)
{
	struct frame_clues *found = g_hash_table_lookup(clues->by_frame, frame);

	if (!found) {
		found = g_new0(struct frame_clues, 1);
		find_callee(clues, file, frame, found);
		if (!frame->function)
			found->clue.origin = origin_of(clues, file, frame);
		g_hash_table_insert(clues->by_frame, (void *)frame, found);
	}
	return found;
}
