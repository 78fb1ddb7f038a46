/*
 * Joins a file's symbol tables with its DWARF, and remembers the answers.
 *
 * A worker thread finds and indexes a file's debug info, and then sets `loaded`. Until then the
 * entry is the worker's, and afterwards the caller's. Of the file itself, a worker uses only what
 * never changes; it does not use the catalog.
 */
#include "symbolize/symbolizer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "symbolize/debug_info.h"
#include "symbolize/demangle.h"
#include "symbolize/locator.h"
#include "symbolize/variables.h"

/* Enough that one large file, or one slow download, does not hold up the rest. */
#define WORKERS 3

struct entry {
	struct objfile *file;
	const struct module *module;
	int root_fd; /* until loaded */
	atomic_bool loaded;
	struct objfile *debug_file;  /* or NULL */
	struct debug_info *info;     /* or NULL */
	GHashTable *frames[2];	     /* by is_return: vaddr to an array of frames */
	struct variables *variables; /* once loaded */
};

struct symbolizer {
	struct catalog *catalog;
	struct locator *locator;
	GHashTable *entries; /* by objfile */
	GThreadPool *workers;
	GMutex lock;
	GCond one_loaded;
};

/* The file itself, unless only its debug file has @section. */
static struct objfile *source_of(const struct entry *entry, const char *section)
{
	bool is_separate = entry->debug_file && !objfile_has_section(entry->file, section) &&
			   objfile_has_section(entry->debug_file, section);

	return is_separate ? entry->debug_file : entry->file;
}

static struct debug_info *open_dwarf(struct locator *locator, const struct entry *entry)
{
	const struct objfile *source = source_of(entry, ".debug_info");
	struct debug_image *image = debug_image_new(objfile_fd(source));
	const char *path, *build_id;

	if (!image)
		return NULL;
	if ((path = debug_image_alt_link(image, &build_id))) {
		struct objfile *alt =
			locator_alt_file(locator, source, path, build_id, entry->root_fd);

		if (alt) {
			debug_image_set_alt(image, debug_image_new(objfile_fd(alt)));
			objfile_unref(alt);
		}
	}
	return debug_info_new(image, entry->file);
}

static void load(void *job, void *context)
{
	struct symbolizer *symbolizer = context;
	struct entry *entry = job;

	if (!objfile_has_section(entry->file, ".debug_info") ||
	    !objfile_has_section(entry->file, ".symtab"))
		entry->debug_file =
			locator_debug_file(symbolizer->locator, entry->file, entry->root_fd);
	/* Reads its symbol table here, rather than in the caller's first lookup. */
	if (entry->debug_file)
		objfile_function_at(entry->debug_file, 0);
	entry->info = open_dwarf(symbolizer->locator, entry);
	entry->variables = variables_new(source_of(entry, ".symtab"), entry->info);
	if (entry->root_fd >= 0)
		close(entry->root_fd);
	entry->root_fd = -1;

	g_mutex_lock(&symbolizer->lock);
	entry->loaded = true;
	g_cond_broadcast(&symbolizer->one_loaded);
	g_mutex_unlock(&symbolizer->lock);
}

/* Workers inherit a mask that leaves the process's signals to the thread that waits for them. */
static GThreadPool *start_workers(struct symbolizer *symbolizer)
{
	sigset_t blocked, earlier;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &blocked, &earlier);
	GThreadPool *workers = g_thread_pool_new(load, symbolizer, WORKERS, true, NULL);
	pthread_sigmask(SIG_SETMASK, &earlier, NULL);
	return workers;
}

static struct entry *entry_new(struct catalog *catalog, struct objfile *file, int root_fd)
{
	struct entry *entry = g_new0(struct entry, 1);

	entry->file = objfile_ref(file);
	entry->module = catalog_module(catalog, objfile_path(file), objfile_build_id(file));
	entry->root_fd = root_fd < 0 ? -1 : fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(entry->frames); i++)
		entry->frames[i] =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	return entry;
}

static void entry_free(struct entry *entry)
{
	if (entry->root_fd >= 0)
		close(entry->root_fd);
	variables_free(entry->variables);
	debug_info_free(entry->info);
	objfile_unref(entry->debug_file);
	objfile_unref(entry->file);
	for (size_t i = 0; i < G_N_ELEMENTS(entry->frames); i++)
		g_hash_table_unref(entry->frames[i]);
	g_free(entry);
}

static struct entry *entry_of(struct symbolizer *symbolizer, struct objfile *file, int root_fd)
{
	struct entry *entry = g_hash_table_lookup(symbolizer->entries, file);

	if (!entry) {
		entry = entry_new(symbolizer->catalog, file, root_fd);
		g_hash_table_insert(symbolizer->entries, file, entry);
		if (!symbolizer->workers)
			symbolizer->workers = start_workers(symbolizer);
		g_thread_pool_push(symbolizer->workers, entry, NULL);
	}
	return entry;
}

static struct entry *loaded_entry_of(struct symbolizer *symbolizer, struct objfile *file)
{
	struct entry *entry = entry_of(symbolizer, file, -1);

	if (!entry->loaded) {
		g_mutex_lock(&symbolizer->lock);
		while (!entry->loaded)
			g_cond_wait(&symbolizer->one_loaded, &symbolizer->lock);
		g_mutex_unlock(&symbolizer->lock);
	}
	return entry;
}

struct symbolizer *symbolizer_new(struct catalog *catalog, const struct symbolizer_options *options)
{
	struct symbolizer *symbolizer = g_new0(struct symbolizer, 1);

	symbolizer->catalog = catalog;
	symbolizer->locator = locator_new(options ? options->debug_dirs : NULL);
	symbolizer->entries = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)entry_free);
	g_mutex_init(&symbolizer->lock);
	g_cond_init(&symbolizer->one_loaded);
	return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	locator_cancel(symbolizer->locator);
	if (symbolizer->workers)
		g_thread_pool_free(symbolizer->workers, true, true);
	g_hash_table_unref(symbolizer->entries);
	locator_free(symbolizer->locator);
	g_mutex_clear(&symbolizer->lock);
	g_cond_clear(&symbolizer->one_loaded);
	g_free(symbolizer);
}

bool symbolizer_prepare(struct symbolizer *symbolizer, struct objfile *file, int root_fd)
{
	return entry_of(symbolizer, file, root_fd)->loaded;
}

/* The file's own symbols come first: in a stripped library they are the public names. */
static char *function_name(const struct entry *entry, uint64_t vaddr)
{
	const struct symbol *symbol = objfile_function_at(entry->file, vaddr);

	if (!symbol && entry->debug_file)
		symbol = objfile_function_at(entry->debug_file, vaddr);
	return symbol ? demangle(symbol->name) : NULL;
}

static GPtrArray *resolve(struct catalog *catalog, const struct entry *entry, uint64_t vaddr,
			  bool is_return)
{
	g_autoptr(GArray) sources = debug_info_frames(entry->info, vaddr - is_return);
	g_autofree char *function = function_name(entry, vaddr - is_return);
	GPtrArray *frames = g_ptr_array_new();

	for (guint i = sources->len; i-- > 0;) {
		const struct source_frame *source = &g_array_index(sources, struct source_frame, i);
		struct frame frame = {
			.type = i ? FRAME_INLINED : FRAME_NATIVE,
			.function = i || !function ? source->function : function,
			.file = source->file,
			.line = source->file ? source->line : 0,
			.module = entry->module,
			.offset = vaddr,
		};

		g_ptr_array_add(frames, (void *)catalog_frame(catalog, &frame));
	}
	return frames;
}

const struct frame *const *symbolizer_frames(struct symbolizer *symbolizer, struct objfile *file,
					     uint64_t vaddr, bool is_return, size_t *count)
{
	struct entry *entry = loaded_entry_of(symbolizer, file);
	GPtrArray *frames = g_hash_table_lookup(entry->frames[is_return], GSIZE_TO_POINTER(vaddr));

	if (!frames) {
		frames = resolve(symbolizer->catalog, entry, vaddr, is_return);
		g_hash_table_insert(entry->frames[is_return], GSIZE_TO_POINTER(vaddr), frames);
	}
	*count = frames->len;
	return (const struct frame *const *)frames->pdata;
}

const char *symbolizer_variable(struct symbolizer *symbolizer, struct objfile *file, uint64_t vaddr)
{
	struct entry *entry = loaded_entry_of(symbolizer, file);
	const char *name = variables_lock_name(entry->variables, vaddr);
	g_autofree char *place =
		name ? NULL : g_strdup_printf("%s+0x%" PRIx64, entry->module->name, vaddr);

	return catalog_string(symbolizer->catalog, name ?: place);
}

struct objfile *symbolizer_debug_file(struct symbolizer *symbolizer, struct objfile *file)
{
	return loaded_entry_of(symbolizer, file)->debug_file;
}

bool symbolizer_has_dwarf(struct symbolizer *symbolizer, struct objfile *file)
{
	return loaded_entry_of(symbolizer, file)->info;
}

void symbolizer_find_uses(struct symbolizer *symbolizer, struct objfile *file,
			  const struct use_search *search)
{
	debug_info_find_uses(loaded_entry_of(symbolizer, file)->info, search);
}

struct source_parameter symbolizer_parameter(struct symbolizer *symbolizer, struct objfile *file,
					     uint64_t vaddr, int position)
{
	return debug_info_parameter(loaded_entry_of(symbolizer, file)->info, vaddr, position);
}
