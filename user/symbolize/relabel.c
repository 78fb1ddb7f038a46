/*
 * Each stack, lock name and module is looked up once, and remembered by its pointer.
 *
 * A lock called "module+0x1f00" gives only the base name of its module. The build id comes from the
 * frames of the same process, since two processes may run different files of one name.
 */
#include "symbolize/relabel.h"

#include <glib.h>
#include <string.h>

#include "symbolize/locator.h"
#include "symbolize/symbolizer.h"

struct relabel {
	struct catalog *catalog;
	struct event_sink next;
	struct locator *locator;
	struct symbolizer *symbolizer;
	GHashTable *files;     /* module to objfile, or to NULL */
	GHashTable *stacks;    /* as recorded, to as relabelled */
	GHashTable *processes; /* by pid */
	GArray *batch;
};

struct process {
	GHashTable *stacks;  /* the set of those whose modules are listed */
	GHashTable *modules; /* by base name */
	GHashTable *names;   /* of locks: as recorded, to as relabelled */
};

static struct objfile *file_of(struct relabel *relabel, const struct module *module)
{
	void *file = NULL;

	if (module && !g_hash_table_lookup_extended(relabel->files, module, NULL, &file)) {
		file = locator_by_build_id(relabel->locator, module->build_id);
		g_hash_table_insert(relabel->files, (void *)module, file);
	}
	return file;
}

/* Adds @frame to @frames, or what the debug info makes of it. A frame with a line is complete. */
static void add_relabelled(struct relabel *relabel, const struct frame *frame, bool is_expanded,
			   GPtrArray *frames)
{
	bool is_bare = frame->type == FRAME_NATIVE && !frame->file && !is_expanded;
	struct objfile *file = is_bare ? file_of(relabel, frame->module) : NULL;
	size_t count;

	if (!file) {
		g_ptr_array_add(frames, (void *)frame);
		return;
	}

	const struct frame *const *found =
		symbolizer_frames(relabel->symbolizer, file, frame->offset, true, &count);
	for (size_t i = 0; i < count; i++) {
		struct frame named = *found[i];

		named.module = frame->module;
		if (named.type == FRAME_NATIVE && frame->function)
			named.function = frame->function;
		g_ptr_array_add(frames, (void *)catalog_frame(relabel->catalog, &named));
	}
}

static const struct stack *relabel_stack(struct relabel *relabel, const struct stack *stack)
{
	const struct stack *named = g_hash_table_lookup(relabel->stacks, stack);

	if (!named) {
		g_autoptr(GPtrArray) frames = g_ptr_array_new();

		for (uint32_t i = 0; i < stack->depth; i++)
			add_relabelled(relabel, stack->frames[i],
				       i && stack->frames[i - 1]->type == FRAME_INLINED, frames);
		named = catalog_stack(relabel->catalog, (const struct frame *const *)frames->pdata,
				      frames->len, stack->end);
		g_hash_table_insert(relabel->stacks, (void *)stack, (void *)named);
	}
	return named;
}

static void process_free(struct process *process)
{
	g_hash_table_unref(process->stacks);
	g_hash_table_unref(process->modules);
	g_hash_table_unref(process->names);
	g_free(process);
}

static struct process *process_of(struct relabel *relabel, uint32_t pid)
{
	struct process *process = g_hash_table_lookup(relabel->processes, GUINT_TO_POINTER(pid));

	if (!process) {
		process = g_new(struct process, 1);
		process->stacks = g_hash_table_new(NULL, NULL);
		process->modules = g_hash_table_new(g_str_hash, g_str_equal);
		process->names = g_hash_table_new(NULL, NULL);
		g_hash_table_insert(relabel->processes, GUINT_TO_POINTER(pid), process);
	}
	return process;
}

static void list_modules(struct process *process, const struct stack *stack)
{
	if (!g_hash_table_add(process->stacks, (void *)stack))
		return;
	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct module *module = stack->frames[i]->module;

		if (module)
			g_hash_table_insert(process->modules, (void *)module->name, (void *)module);
	}
}

/* Returns NULL while the module that @name refers to has been in no stack. */
static const char *look_up_lock(struct relabel *relabel, const struct process *process,
				const char *name)
{
	const char *plus = g_strrstr(name, "+0x");
	guint64 vaddr;

	if (!plus || !g_ascii_string_to_unsigned(plus + 3, 16, 0, UINT64_MAX, &vaddr, NULL))
		return name;

	g_autofree char *module_name = g_strndup(name, plus - name);
	const struct module *module = g_hash_table_lookup(process->modules, module_name);
	if (!module)
		return NULL;

	struct objfile *file = file_of(relabel, module);
	if (!file || !objfile_variable_at(file, vaddr))
		return name;
	return symbolizer_variable(relabel->symbolizer, file, vaddr);
}

static void relabel_event(struct relabel *relabel, struct event *event)
{
	struct process *process = process_of(relabel, event->pid);

	if (event->stack) {
		list_modules(process, event->stack);
		event->stack = relabel_stack(relabel, event->stack);
	}
	if (event->lock && event->name) {
		const char *name = g_hash_table_lookup(process->names, event->name);

		if (!name && (name = look_up_lock(relabel, process, event->name)))
			g_hash_table_insert(process->names, (void *)event->name, (void *)name);
		event->name = name ?: event->name;
	}
	if (event->type == EVENT_PROCESS_START || event->type == EVENT_PROCESS_EXIT)
		g_hash_table_remove(relabel->processes, GUINT_TO_POINTER(event->pid));
}

static int on_begin(void *context, const struct trace_info *info, struct error *err)
{
	struct relabel *relabel = context;

	g_hash_table_remove_all(relabel->processes);
	return relabel->next.begin(relabel->next.context, info, err);
}

static int on_events(void *context, const struct event *events, size_t count, struct error *err)
{
	struct relabel *relabel = context;
	GArray *batch = g_array_append_vals(g_array_set_size(relabel->batch, 0), events, count);
	struct event *copies = (struct event *)batch->data;

	for (size_t i = 0; i < count; i++)
		relabel_event(relabel, &copies[i]);
	return relabel->next.events(relabel->next.context, copies, count, err);
}

struct relabel *relabel_new(struct catalog *catalog, const char *const *debug_dirs,
			    const struct event_sink *next)
{
	struct relabel *relabel = g_new0(struct relabel, 1);

	relabel->catalog = catalog;
	relabel->next = *next;
	relabel->locator = locator_new(debug_dirs);
	relabel->symbolizer = symbolizer_new(catalog, &(struct symbolizer_options){ debug_dirs });
	relabel->files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)objfile_unref);
	relabel->stacks = g_hash_table_new(NULL, NULL);
	relabel->processes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)process_free);
	relabel->batch = g_array_new(false, false, sizeof(struct event));
	return relabel;
}

void relabel_free(struct relabel *relabel)
{
	if (!relabel)
		return;
	symbolizer_free(relabel->symbolizer);
	locator_free(relabel->locator);
	g_hash_table_unref(relabel->files);
	g_hash_table_unref(relabel->stacks);
	g_hash_table_unref(relabel->processes);
	g_array_unref(relabel->batch);
	g_free(relabel);
}

struct event_sink relabel_sink(struct relabel *relabel)
{
	return (struct event_sink){ on_begin, on_events, relabel };
}
