/*
 * Four sets, each built on the one before: strings, modules, frames, stacks. The parts of an entry
 * are interned first, so entries are hashed and compared by their parts' pointers.
 */
#include "recording/catalog.h"

#include <glib.h>
#include <string.h>

#define BLOCK_SIZE (64 << 10)

struct catalog {
	GStringChunk *strings;
	GHashTable *modules;
	GHashTable *frames;
	GHashTable *stacks;
	GPtrArray *blocks; /* entries are never freed singly, so they are cut from these */
	size_t block_left;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

static guint module_hash(gconstpointer key)
{
	const struct module *module = key;

	return mix(mix(0, (uintptr_t)module->path), (uintptr_t)module->build_id);
}

static gboolean module_equal(gconstpointer left, gconstpointer right)
{
	const struct module *a = left, *b = right;

	return a->path == b->path && a->build_id == b->build_id;
}

static guint frame_hash(gconstpointer key)
{
	const struct frame *frame = key;
	uint64_t hash = mix(mix(frame->type, (uintptr_t)frame->module), frame->offset);

	return mix(mix(mix(hash, (uintptr_t)frame->function), (uintptr_t)frame->file), frame->line);
}

static gboolean frame_equal(gconstpointer left, gconstpointer right)
{
	const struct frame *a = left, *b = right;

	return a->offset == b->offset && a->module == b->module && a->function == b->function &&
	       a->file == b->file && a->line == b->line && a->type == b->type;
}

static guint stack_hash(gconstpointer key)
{
	const struct stack *stack = key;
	uint64_t hash = stack->end;

	for (uint32_t i = 0; i < stack->depth; i++)
		hash = mix(hash, (uintptr_t)stack->frames[i]);
	return hash;
}

static gboolean stack_equal(gconstpointer left, gconstpointer right)
{
	const struct stack *a = left, *b = right;

	return a->depth == b->depth && a->end == b->end &&
	       !memcmp(a->frames, b->frames, a->depth * sizeof(a->frames[0]));
}

struct catalog *catalog_new(void)
{
	struct catalog *catalog = g_new0(struct catalog, 1);

	catalog->strings = g_string_chunk_new(16384);
	catalog->modules = g_hash_table_new(module_hash, module_equal);
	catalog->frames = g_hash_table_new(frame_hash, frame_equal);
	catalog->stacks = g_hash_table_new(stack_hash, stack_equal);
	catalog->blocks = g_ptr_array_new_with_free_func(g_free);
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	g_hash_table_destroy(catalog->stacks);
	g_hash_table_destroy(catalog->frames);
	g_hash_table_destroy(catalog->modules);
	g_ptr_array_unref(catalog->blocks);
	g_string_chunk_free(catalog->strings);
	g_free(catalog);
}

/* Sizes are multiples of a pointer's, which keeps entries aligned. */
static void *allocate(struct catalog *catalog, size_t size)
{
	if (catalog->block_left < size) {
		g_ptr_array_add(catalog->blocks, g_malloc(BLOCK_SIZE));
		catalog->block_left = BLOCK_SIZE;
	}
	catalog->block_left -= size;
	return (char *)catalog->blocks->pdata[catalog->blocks->len - 1] + catalog->block_left;
}

/* Returns the entry of @set that equals @key, adding a copy if there is none. */
static const void *intern(struct catalog *catalog, GHashTable *set, const void *key, size_t size)
{
	/* Every kind of entry starts with its id. */
	uint32_t *entry = g_hash_table_lookup(set, key);

	if (!entry) {
		entry = memcpy(allocate(catalog, size), key, size);
		*entry = g_hash_table_size(set) + 1;
		g_hash_table_add(set, entry);
	}
	return entry;
}

const char *catalog_string(struct catalog *catalog, const char *text)
{
	return text ? g_string_chunk_insert_const(catalog->strings, text) : NULL;
}

const struct module *catalog_module(struct catalog *catalog, const char *path, const char *build_id)
{
	const char *slash = strrchr(path, '/');
	struct module key = {
		.path = catalog_string(catalog, path),
		.name = catalog_string(catalog, slash ? slash + 1 : path),
		.build_id = catalog_string(catalog, build_id),
	};

	return intern(catalog, catalog->modules, &key, sizeof(key));
}

const struct frame *catalog_frame(struct catalog *catalog, const struct frame *frame)
{
	struct frame key = *frame;

	key.function = catalog_string(catalog, frame->function);
	key.file = catalog_string(catalog, frame->file);
	return intern(catalog, catalog->frames, &key, sizeof(key));
}

const struct stack *catalog_stack(struct catalog *catalog, const struct frame *const *frames,
				  size_t depth, enum stack_end end)
{
	union {
		struct stack stack;
		char room[sizeof(struct stack) + STACK_MAX_DEPTH * sizeof(frames[0])];
	} key;

	if (!depth)
		return NULL;
	if (depth > STACK_MAX_DEPTH) {
		depth = STACK_MAX_DEPTH;
		end = STACK_TRUNCATED;
	}
	key.stack.end = end;
	key.stack.depth = depth;
	memcpy(key.stack.frames, frames, depth * sizeof(frames[0]));
	return intern(catalog, catalog->stacks, &key,
		      sizeof(key.stack) + depth * sizeof(frames[0]));
}

const char *frame_type_name(enum frame_type type)
{
	static const char *const names[] = {
		[FRAME_NATIVE] = "native",
		[FRAME_INLINED] = "inlined",
		[FRAME_JIT] = "jit",
		[FRAME_INTERPRETED] = "interpreted",
	};

	return names[type];
}
