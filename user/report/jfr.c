/*
 * A Java flight recording with a jdk.JavaMonitorEnter event for each wait. A chunk's header gives
 * its size and the output may be a pipe, so one chunk at a time is built in memory.
 *
 * The JDK's reader keeps a pool entry from the previous chunk if its key comes again. So a key is
 * derived from what it stands for, and never counted within a chunk.
 */
#include "base/clock.h"
#include "report/export.h"
#include "report/jfr_metadata.h"
#include "report/names.h"

#define CHUNK_BYTES (1 << 20)
#define HEADER_BYTES 68

/* What a class or a symbol is made from. With an id, this is its key. */
enum origin {
	FROM_NOTHING = 1,
	FROM_LOCK,
	FROM_MODULE,
	FROM_FRAME,
	ORIGIN_COUNT
};

struct pool {
	GHashTable *keys;
	GString *entries;
};

struct jfr {
	const struct format_options *options;
	GString *metadata;
	uint64_t start_epoch_ns; /* of the current trace */
	bool wrote_chunk;
	/* The chunk being built. Ticks are nanoseconds since the epoch. */
	GString *events;
	struct pool pools[JFR_TYPE_COUNT];
	uint64_t first_tick, last_tick;
};

static const char *const frame_types[] = {
	[FRAME_NATIVE] = "Native",
	[FRAME_INLINED] = "Inlined",
	[FRAME_JIT] = "JIT compiled",
	[FRAME_INTERPRETED] = "Interpreted",
};

static uint64_t key_of(enum origin origin, uint64_t id)
{
	return id * ORIGIN_COUNT + origin;
}

/* Where the entry's fields go, or NULL if the chunk has the entry already. */
static GString *new_entry(struct jfr *jfr, enum jfr_type type, uint64_t key)
{
	struct pool *pool = &jfr->pools[type];

	if (!g_hash_table_add(pool->keys, GSIZE_TO_POINTER(key)))
		return NULL;
	put_leb128(pool->entries, key);
	return pool->entries;
}

static uint64_t string_key(struct jfr *jfr, enum jfr_type type, uint64_t key, const char *safe_text)
{
	GString *entry = new_entry(jfr, type, key);

	if (entry)
		jfr_put_string(entry, safe_text);
	return key;
}

static uint64_t class_key(struct jfr *jfr, uint64_t key, const char *name)
{
	GString *entry = new_entry(jfr, JFR_CLASS, key);

	if (entry) {
		/* A reader decodes a name that starts with "[" as an array type. */
		g_autofree char *safe = name_without(name, name[0] == '[' ? "[" : "");

		put_leb128(entry, 0); /* classLoader */
		put_leb128(entry, string_key(jfr, JFR_SYMBOL, key, safe));
		put_leb128(entry, 0); /* package */
		put_leb128(entry, 0); /* modifiers */
	}
	return key;
}

/* A function is shown as a method of its module. */
static uint64_t method_key(struct jfr *jfr, const struct frame *frame)
{
	uint64_t key = key_of(FROM_FRAME, frame->id);
	GString *entry = new_entry(jfr, JFR_METHOD, key);

	if (entry) {
		const struct module *module = frame->module;
		g_autofree char *name = frame_label(frame);

		put_leb128(entry, class_key(jfr, key_of(FROM_MODULE, module ? module->id : 0),
					    module ? module->name : "anonymous"));
		put_leb128(entry, string_key(jfr, JFR_SYMBOL, key, name));
		put_leb128(entry, string_key(jfr, JFR_SYMBOL, key_of(FROM_NOTHING, 0), "()V"));
		put_leb128(entry, 0);	  /* modifiers */
		put_leb128(entry, false); /* hidden */
	}
	return key;
}

static uint64_t stack_key(struct jfr *jfr, struct site site)
{
	const struct stack *stack = site.stack;
	uint64_t key = stack ? (uint64_t)stack->id * STACK_MAX_DEPTH + site.frame : 0;
	GString *entry = stack ? new_entry(jfr, JFR_STACK_TRACE, key) : NULL;

	if (!entry)
		return key;
	put_leb128(entry, stack->end != STACK_ROOT);
	put_leb128(entry, stack->depth - site.frame);
	for (uint32_t i = site.frame; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		put_leb128(entry, method_key(jfr, frame));
		put_leb128(entry, frame->line ?: UINT32_MAX); /* an int: -1 is unknown */
		put_leb128(entry, frame->offset & INT32_MAX);
		put_leb128(entry, string_key(jfr, JFR_FRAME_TYPE, frame->type + 1,
					     frame_types[frame->type]));
	}
	return key;
}

static uint64_t thread_key(struct jfr *jfr, const struct thread_ref *thread)
{
	uint64_t name_hash = g_str_hash(thread->name ?: "") >> 1;
	uint64_t key = thread->tid ? name_hash << 32 | thread->tid : 0;
	GString *entry = key ? new_entry(jfr, JFR_THREAD, key) : NULL;

	if (entry) {
		g_autofree char *name = thread_label(thread);

		/* The system's name and id, then Java's. */
		for (int i = 0; i < 2; i++) {
			jfr_put_string(entry, name);
			put_leb128(entry, thread->tid);
		}
	}
	return key;
}

/* An event starts with its size, which counts its own bytes. */
static void put_event(GString *chunk, const GString *body)
{
	size_t size_bytes = 1;

	while ((body->len + size_bytes) >> (7 * size_bytes))
		size_bytes++;
	put_leb128(chunk, body->len + size_bytes);
	g_string_append_len(chunk, body->str, body->len);
}

/* Empties the pools into an event. The reader refuses a pool with no entries. */
static void put_pools(struct jfr *jfr)
{
	g_autoptr(GString) body = g_string_new(NULL);
	size_t pool_count = 0;

	for (int type = 0; type < JFR_TYPE_COUNT; type++)
		pool_count += jfr->pools[type].entries->len > 0;
	put_leb128(body, JFR_POOLS);
	put_leb128(body, jfr->first_tick);
	put_leb128(body, 0); /* duration */
	put_leb128(body, 0); /* the distance to an earlier such event: none */
	put_leb128(body, 1); /* this is a flush */
	put_leb128(body, pool_count);
	for (int type = 0; type < JFR_TYPE_COUNT; type++) {
		struct pool *pool = &jfr->pools[type];

		if (!pool->entries->len)
			continue;
		put_leb128(body, type);
		put_leb128(body, g_hash_table_size(pool->keys));
		g_string_append_len(body, pool->entries->str, pool->entries->len);
		g_string_truncate(pool->entries, 0);
		g_hash_table_remove_all(pool->keys);
	}
	put_event(jfr->events, body);
}

static void write_chunk(struct jfr *jfr)
{
	g_autoptr(GString) header = g_string_new_len("FLR\0\0\2\0\0", 8);
	GString *events = jfr->events;

	if (!events->len)
		jfr->first_tick = jfr->last_tick = jfr->start_epoch_ns;

	size_t pools_at = HEADER_BYTES + events->len;

	put_pools(jfr);

	size_t metadata_at = HEADER_BYTES + events->len;

	put_event(events, jfr->metadata);
	put_big_endian(header, HEADER_BYTES + events->len, 8);
	put_big_endian(header, pools_at, 8);
	put_big_endian(header, metadata_at, 8);
	put_big_endian(header, jfr->first_tick, 8); /* as a time */
	put_big_endian(header, jfr->last_tick - jfr->first_tick, 8);
	put_big_endian(header, jfr->first_tick, 8);
	put_big_endian(header, NS_PER_S, 8);
	put_big_endian(header, 1, 4); /* integers are LEB128 */

	fwrite(header->str, 1, header->len, jfr->options->out);
	fwrite(events->str, 1, events->len, jfr->options->out);
	g_string_truncate(events, 0);
	jfr->wrote_chunk = true;
}

static void jfr_interval(void *state, const struct interval *wait)
{
	if (!interval_is_contention(wait))
		return;

	struct jfr *jfr = state;
	g_autoptr(GString) body = g_string_new(NULL);
	uint64_t start = jfr->start_epoch_ns + wait->start_ns, end = start + wait->duration_ns;
	bool by_holder = jfr->options->by == BY_HOLDER;

	jfr->first_tick = jfr->events->len ? MIN(jfr->first_tick, start) : start;
	jfr->last_tick = jfr->events->len ? MAX(jfr->last_tick, end) : end;

	put_leb128(body, JFR_MONITOR_ENTER);
	put_leb128(body, start);
	put_leb128(body, wait->duration_ns);
	put_leb128(body, thread_key(jfr, &wait->thread));
	put_leb128(body, stack_key(jfr, by_holder ? wait->holder_at : wait->site));
	put_leb128(body, class_key(jfr, key_of(FROM_LOCK, wait->lock->id), wait->lock->name));
	put_leb128(body, thread_key(jfr, &wait->holder));
	put_leb128(body, wait->address & ~LOCK_ID_SHARED);
	put_leb128(body, wait->wait_ns);
	put_event(jfr->events, body);
	if (jfr->events->len >= CHUNK_BYTES)
		write_chunk(jfr);
}

static void jfr_trace(void *state, const struct trace_info *info)
{
	struct jfr *jfr = state;

	if (jfr->events->len)
		write_chunk(jfr);
	jfr->start_epoch_ns = info->start_epoch_ns;
}

static int jfr_finish(void *state, const struct result *result G_GNUC_UNUSED,
		      struct error *err G_GNUC_UNUSED)
{
	struct jfr *jfr = state;

	if (jfr->events->len || !jfr->wrote_chunk)
		write_chunk(jfr);
	return 0;
}

static void *jfr_start(const struct format_options *options)
{
	struct jfr *jfr = g_new0(struct jfr, 1);

	jfr->options = options;
	jfr->metadata = jfr_metadata_new();
	jfr->events = g_string_new(NULL);
	for (int type = 0; type < JFR_TYPE_COUNT; type++)
		jfr->pools[type] =
			(struct pool){ g_hash_table_new(NULL, NULL), g_string_new(NULL) };
	return jfr;
}

static void jfr_free(void *state)
{
	struct jfr *jfr = state;

	for (int type = 0; type < JFR_TYPE_COUNT; type++) {
		g_hash_table_unref(jfr->pools[type].keys);
		g_string_free(jfr->pools[type].entries, TRUE);
	}
	g_string_free(jfr->events, TRUE);
	g_string_free(jfr->metadata, TRUE);
	g_free(jfr);
}

const struct format jfr_format = {
	.name = "jfr",
	.summary = "a flight recording, for jfr print and JDK Mission Control",
	.binary = true,
	.start = jfr_start,
	.trace = jfr_trace,
	.interval = jfr_interval,
	.finish = jfr_finish,
	.free = jfr_free,
};
