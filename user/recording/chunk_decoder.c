/*
 * A checksum says that a chunk is as it was written, not that lockbpf wrote it, so every field is
 * checked here. A bad one marks the chunk malformed and reads as zero; the mark is tested before
 * anything is interned or handed out. Whatever can be is checked once a shape, not once an event.
 */
#include "recording/chunk_decoder.h"

#include <glib.h>
#include <string.h>

struct cursor {
	const uint8_t *at;
	const uint8_t *end;
};

struct chunk_decoder {
	struct catalog *catalog;
	bool malformed;
	bool met_unknown;
	uint64_t latest_ns; /* of the chunks before this one */
	uint32_t events_left;
	uint8_t *inflated;
	struct cursor records;
	struct cursor deltas;
	GPtrArray *tables[RECORD_SHAPE]; /* entry 0 is NULL */
	struct chunk_context context;
	uint32_t shape_count;
	struct event shapes[CHUNK_MAX_SHAPES]; /* each with the lock of its last event */
};

struct chunk_decoder *chunk_decoder_new(struct catalog *catalog)
{
	struct chunk_decoder *decoder = g_new0(struct chunk_decoder, 1);

	decoder->catalog = catalog;
	for (size_t i = 0; i < G_N_ELEMENTS(decoder->tables); i++)
		decoder->tables[i] = g_ptr_array_new();
	return decoder;
}

void chunk_decoder_free(struct chunk_decoder *decoder)
{
	if (!decoder)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(decoder->tables); i++)
		g_ptr_array_unref(decoder->tables[i]);
	g_free(decoder->inflated);
	g_free(decoder);
}

static uint64_t get_long_varint(struct chunk_decoder *decoder, struct cursor *cursor)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	decoder->malformed = true;
	return 0;
}

/* Nearly all have one byte or two, in no order that a branch could predict. */
static inline uint64_t get_varint(struct chunk_decoder *decoder, struct cursor *cursor)
{
	const uint8_t *at = cursor->at;
	unsigned int more;

	if (cursor->end - at < 2 || at[0] & at[1] & 0x80)
		return get_long_varint(decoder, cursor);
	more = at[0] >> 7;
	cursor->at += 1 + more;
	return (at[0] & 0x7f) | (at[1] << 7) * more;
}

static inline uint64_t get_signed(struct chunk_decoder *decoder, struct cursor *cursor)
{
	uint64_t value = get_varint(decoder, cursor);

	return value >> 1 ^ -(value & 1);
}

static uint64_t get_field(struct chunk_decoder *decoder, uint64_t max)
{
	uint64_t value = get_varint(decoder, &decoder->records);

	if (value <= max)
		return value;
	decoder->malformed = true;
	return 0;
}

static const void *get_optional(struct chunk_decoder *decoder, enum record_tag tag)
{
	const GPtrArray *table = decoder->tables[tag];

	return table->pdata[get_field(decoder, table->len - 1)];
}

static const void *get_required(struct chunk_decoder *decoder, enum record_tag tag)
{
	const void *entry = get_optional(decoder, tag);

	decoder->malformed |= !entry;
	return entry;
}

static const char *get_string(struct chunk_decoder *decoder)
{
	struct cursor *records = &decoder->records;
	const char *text = (const char *)records->at;
	const uint8_t *nul =
		memchr(text, 0, MIN(records->end - records->at, CHUNK_MAX_STRING_SIZE + 1));

	if (!nul)
		return NULL;
	records->at = nul + 1;
	return catalog_string(decoder->catalog, text);
}

static const struct module *get_module(struct chunk_decoder *decoder)
{
	const char *path = get_required(decoder, RECORD_STRING);
	const char *build_id = get_optional(decoder, RECORD_STRING);

	/* A build id becomes part of the path of a debug file. */
	if (decoder->malformed ||
	    (build_id && build_id[strspn(build_id, "0123456789abcdefABCDEF")]))
		return NULL;
	return catalog_module(decoder->catalog, path, build_id);
}

static const struct frame *get_frame(struct chunk_decoder *decoder)
{
	struct frame frame = { 0 };

	frame.type = get_field(decoder, FRAME_INTERPRETED);
	frame.function = get_optional(decoder, RECORD_STRING);
	frame.file = get_optional(decoder, RECORD_STRING);
	frame.line = get_field(decoder, UINT32_MAX);
	frame.module = get_optional(decoder, RECORD_MODULE);
	frame.offset = get_field(decoder, UINT64_MAX);
	return decoder->malformed ? NULL : catalog_frame(decoder->catalog, &frame);
}

static const struct stack *get_stack(struct chunk_decoder *decoder)
{
	const struct frame *frames[STACK_MAX_DEPTH];
	enum stack_end end = get_field(decoder, STACK_SITE);
	size_t depth = get_field(decoder, STACK_MAX_DEPTH);

	for (size_t i = 0; i < depth; i++)
		frames[i] = get_required(decoder, RECORD_FRAME);
	return decoder->malformed ? NULL : catalog_stack(decoder->catalog, frames, depth, end);
}

static bool type_needs_name(enum event_type type)
{
	return type == EVENT_PROCESS_START || type == EVENT_THREAD_START ||
	       type == EVENT_THREAD_NAME || type == EVENT_CHECKPOINT || type == EVENT_SPAN_ENTER ||
	       type == EVENT_NOTE;
}

static void add_shape(struct chunk_decoder *decoder)
{
	struct event shape = { 0 };

	shape.type = get_field(decoder, UINT8_MAX);
	shape.kind = get_field(decoder, UINT8_MAX);
	shape.flags = get_field(decoder, UINT32_MAX);
	shape.pid = get_field(decoder, UINT32_MAX);
	shape.name = get_optional(decoder, RECORD_STRING);
	shape.stack = get_optional(decoder, RECORD_STACK);

	decoder->met_unknown |= shape.type >= EVENT_TYPE_COUNT || shape.kind >= LOCK_KIND_COUNT;
	if (shape.kind >= LOCK_KIND_COUNT)
		shape.kind = LOCK_FUTEX;
	if (!shape.name && type_needs_name(shape.type))
		shape.name = catalog_string(decoder->catalog, "?");
	if (decoder->shape_count == CHUNK_MAX_SHAPES)
		decoder->malformed = true;
	else
		decoder->shapes[decoder->shape_count++] = shape;
}

static void add_definition(struct chunk_decoder *decoder, uint64_t tag)
{
	const void *entry = NULL;

	if (tag == RECORD_SHAPE) {
		add_shape(decoder);
		return;
	}
	if (tag == RECORD_STRING)
		entry = get_string(decoder);
	else if (tag == RECORD_MODULE)
		entry = get_module(decoder);
	else if (tag == RECORD_FRAME)
		entry = get_frame(decoder);
	else if (tag == RECORD_STACK)
		entry = get_stack(decoder);
	if (entry)
		g_ptr_array_add(decoder->tables[tag], (void *)entry);
	else
		decoder->malformed = true;
}

static void get_info(struct chunk_decoder *decoder, struct trace_info *info)
{
	uint64_t tag, overhead_bits;

	while ((tag = get_field(decoder, RECORD_INFO)) != RECORD_INFO && !decoder->malformed)
		add_definition(decoder, tag);
	info->source = get_field(decoder, TRACE_MONO);
	info->start_epoch_ns = get_field(decoder, INT64_MAX);
	overhead_bits = get_field(decoder, UINT64_MAX);
	memcpy(&info->overhead_percent, &overhead_bits, sizeof(overhead_bits));
	decoder->malformed |= !(info->overhead_percent >= 0 && info->overhead_percent <= 100);
	info->host = get_optional(decoder, RECORD_STRING);
	info->kernel = get_optional(decoder, RECORD_STRING);
}

bool chunk_decoder_open(struct chunk_decoder *decoder, const struct chunk_header *header,
			const uint8_t *body, struct trace_info *info)
{
	const uint8_t *deltas = body + header->packed_size;
	uLongf size = header->records_size;

	g_free(decoder->inflated);
	decoder->inflated = g_malloc(size + 1);
	if (uncompress(decoder->inflated, &size, body, header->packed_size) != Z_OK ||
	    size != header->records_size)
		return false;
	decoder->records = (struct cursor){ decoder->inflated, decoder->inflated + size };
	decoder->deltas = (struct cursor){ deltas, deltas + header->deltas_size };
	decoder->events_left = header->event_count;
	decoder->latest_ns = decoder->context.time_ns;
	memset(&decoder->context, 0, sizeof(decoder->context));
	decoder->shape_count = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(decoder->tables); i++)
		g_ptr_array_set_size(decoder->tables[i], 1);
	get_info(decoder, info);
	return !decoder->malformed;
}

static void get_extras(struct chunk_decoder *decoder, struct event *event)
{
	event->weight = get_field(decoder, UINT32_MAX);
	event->other_tid = get_field(decoder, UINT32_MAX);
	event->value = get_field(decoder, event->type == EVENT_ASSERT ? ASSERT_HOLDS : UINT64_MAX);
	event->ago_ns = get_field(decoder, UINT64_MAX);
	if (event->type == EVENT_WAIT)
		event->ago_ns = MIN(event->ago_ns, event->time_ns);
}

static inline void get_event(struct chunk_decoder *decoder, uint64_t token, struct event *shape,
			     struct event *event)
{
	struct chunk_context *context = &decoder->context;
	uint64_t delta_ns = get_varint(decoder, &decoder->deltas);
	unsigned int code = token & TOKEN_LOCK_MASK;
	struct lock_history *history;
	uint64_t lock = shape->lock;

	context->time_ns += delta_ns;
	if ((delta_ns | context->time_ns) > INT64_MAX || context->time_ns < decoder->latest_ns)
		decoder->malformed = true;
	if (token & TOKEN_HAS_TID)
		context->tid += get_signed(decoder, &decoder->records);

	history = lock_history_of(context, context->tid);
	if (code == LOCK_BY_DELTA)
		lock += get_signed(decoder, &decoder->deltas);
	else if (code != LOCK_AS_SHAPE)
		lock = lock_history_get(history, code);

	*event = *shape;
	event->time_ns = context->time_ns;
	event->tid = context->tid;
	event->lock = shape->lock = lock;
	lock_history_add(history, lock);
	if (token & TOKEN_HAS_EXTRAS)
		get_extras(decoder, event);
}

ssize_t chunk_decoder_read(struct chunk_decoder *decoder, struct event *events, size_t capacity)
{
	size_t count = 0;

	while (count < capacity && decoder->events_left && !decoder->malformed) {
		uint64_t token = get_varint(decoder, &decoder->records);
		uint64_t number = token >> TOKEN_SHAPE_SHIFT;

		if (!number || number > decoder->shape_count) {
			add_definition(decoder, token);
			continue;
		}
		get_event(decoder, token, &decoder->shapes[number - 1], &events[count]);
		decoder->events_left--;
		if (events[count].type == EVENT_END && decoder->events_left)
			decoder->malformed = true;
		count += events[count].type < EVENT_TYPE_COUNT;
	}
	if (!decoder->events_left)
		decoder->malformed |= decoder->records.at != decoder->records.end ||
				      decoder->deltas.at != decoder->deltas.end;
	return decoder->malformed ? -1 : (ssize_t)count;
}

bool chunk_decoder_met_unknown(const struct chunk_decoder *decoder)
{
	return decoder->met_unknown;
}
