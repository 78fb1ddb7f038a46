/*
 * Four sets, each built on the one before: strings, modules, frames, stacks. The parts of an entry
 * are interned first, so entries are hashed and compared by their parts' pointers.
 */
#include "recording/catalog.h"

#include <glib.h>
#include <string.h>

#include "base/dict.h"

#define BLOCK_SIZE (64 << 10)

struct catalog {
	GMutex strings_mutex;
	GStringChunk *strings;
	struct dict modules, frames, stacks;
	GPtrArray *blocks; /* entries are never freed singly, so they are cut from these */
	size_t block_left;
};

static uint64_t module_hash(const struct module *module)
{
	return key_mix(key_mix(0, (uintptr_t)module->path), (uintptr_t)module->build_id);
}

static bool module_equal(const void *left, const void *right)
{
	const struct module *a = left, *b = right;

	return a->path == b->path && a->build_id == b->build_id;
}

static uint64_t frame_hash(const struct frame *frame)
{
	uint64_t hash = key_mix(key_mix(frame->type, (uintptr_t)frame->module), frame->offset);

	return key_mix(key_mix(key_mix(hash, (uintptr_t)frame->function), (uintptr_t)frame->file),
		       frame->line);
}

static bool frame_equal(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;

	return a->offset == b->offset && a->module == b->module && a->function == b->function &&
	       a->file == b->file && a->line == b->line && a->type == b->type;
}

static uint64_t stack_hash(const struct stack *stack)
{
	uint64_t hash = stack->end;

	for (uint32_t i = 0; i < stack->depth; i++)
		hash = key_mix(hash, (uintptr_t)stack->frames[i]);
	return hash;
}

static bool stack_equal(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;

	return a->depth == b->depth && a->end == b->end &&
	       !memcmp(a->frames, b->frames, a->depth * sizeof(a->frames[0]));
}

struct catalog *catalog_new(void)
{
	struct catalog *catalog = g_new0(struct catalog, 1);

	g_mutex_init(&catalog->strings_mutex);
	catalog->strings = g_string_chunk_new(16384);
	catalog->blocks = g_ptr_array_new_with_free_func(g_free);
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	dict_clear(&catalog->stacks, NULL);
	dict_clear(&catalog->frames, NULL);
	dict_clear(&catalog->modules, NULL);
	g_ptr_array_unref(catalog->blocks);
	g_string_chunk_free(catalog->strings);
	g_mutex_clear(&catalog->strings_mutex);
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
static const void *intern(struct catalog *catalog, struct dict *set, uint64_t hash,
			  bool (*equal)(const void *, const void *), const void *key, size_t size)
{
	/* Every kind of entry starts with its id. */
	uint32_t *entry = dict_find_equal(set, hash, equal, key);

	if (!entry) {
		entry = memcpy(allocate(catalog, size), key, size);
		*entry = set->count + 1;
		dict_add(set, hash, entry);
	}
	return entry;
}

const char *catalog_string(struct catalog *catalog, const char *text)
{
	if (!text)
		return NULL;
	g_mutex_lock(&catalog->strings_mutex);
	text = g_string_chunk_insert_const(catalog->strings, text);
	g_mutex_unlock(&catalog->strings_mutex);
	return text;
}

const struct module *catalog_module(struct catalog *catalog, const char *path, const char *build_id)
{
	const char *slash = strrchr(path, '/');
	struct module key = {
		.path = catalog_string(catalog, path),
		.name = catalog_string(catalog, slash ? slash + 1 : path),
		.build_id = catalog_string(catalog, build_id),
	};

	return intern(catalog, &catalog->modules, module_hash(&key), module_equal, &key,
		      sizeof(key));
}

const struct frame *catalog_frame(struct catalog *catalog, const struct frame *frame)
{
	struct frame key = *frame;

	key.function = catalog_string(catalog, frame->function);
	key.file = catalog_string(catalog, frame->file);
	return intern(catalog, &catalog->frames, frame_hash(&key), frame_equal, &key, sizeof(key));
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
	return intern(catalog, &catalog->stacks, stack_hash(&key.stack), stack_equal, &key,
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
