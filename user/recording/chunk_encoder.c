/*
 * This runs in the loop that drains the kernel's rings, so it is built to be cheap and never to
 * pause for long. What repeats goes to the records, which are deflated a slice at a time. Times and
 * new lock addresses are noise that zlib would be slow on and barely shrink: they go to the deltas.
 */
#include "recording/chunk_encoder.h"

#include <string.h>

#include "recording/chunk.h"

/* A chunk is full at either size. The event that fills it cannot pass CHUNK_MAX_PART_SIZE. */
#define FULL_RECORDS_SIZE (8 << 20)
#define FULL_DELTAS_SIZE (2 << 20)

#define SLICE_SIZE (64 << 10)
#define RECORD_MAX_SIZE (CHUNK_MAX_STRING_SIZE + 2 * VARINT_MAX_SIZE)
#define SHAPE_SLOT_BITS 16

_Static_assert(1 << SHAPE_SLOT_BITS >= 2 * CHUNK_MAX_SHAPES, "a search ends soon");

/* What the events of one call site have in common. */
struct shape {
	const struct stack *stack;
	const char *name;
	uint32_t pid;
	uint32_t flags;
	uint8_t type;
	uint8_t kind;
	uint64_t last_lock;
};

struct chunk_encoder {
	struct trace_info info;
	struct chunk_header header;
	bool ended;
	uint64_t latest_ns;
	z_stream deflater;
	GByteArray *chunk;
	GHashTable *numbers; /* of the strings, modules, frames and stacks in this chunk */
	uint32_t counts[RECORD_TABLE_COUNT];
	struct chunk_context context;
	uint8_t *slice_end;
	uint8_t *deltas_end;
	uint16_t shape_slots[1 << SHAPE_SLOT_BITS];
	struct shape shapes[CHUNK_MAX_SHAPES + 1];
	uint8_t slice[SLICE_SIZE + RECORD_MAX_SIZE];
	uint8_t deltas[FULL_DELTAS_SIZE + 2 * VARINT_MAX_SIZE];
};

static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = value | 0x80;
	*at++ = value;
	return at;
}

static inline uint8_t *put_signed(uint8_t *at, int64_t value)
{
	return put_varint(at, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

/* The most that the slice deflates to, with the marker of a flush. */
static size_t slice_bound(const struct chunk_encoder *encoder)
{
	return compressBound(encoder->slice_end - encoder->slice) + 16;
}

/* Leaves nothing inside zlib, so that the chunk's size is known. */
static void deflate_slice(struct chunk_encoder *encoder, int flush)
{
	z_stream *deflater = &encoder->deflater;
	size_t used = encoder->chunk->len;

	g_byte_array_set_size(encoder->chunk, used + slice_bound(encoder));
	deflater->next_in = encoder->slice;
	deflater->avail_in = encoder->slice_end - encoder->slice;
	deflater->next_out = encoder->chunk->data + used;
	deflater->avail_out = encoder->chunk->len - used;
	deflate(deflater, flush);
	g_assert(deflater->avail_out > 0);
	g_byte_array_set_size(encoder->chunk, encoder->chunk->len - deflater->avail_out);
	encoder->slice_end = encoder->slice;
}

/* Keeps room in the slice for the next record. */
static inline void end_record(struct chunk_encoder *encoder, uint8_t *end)
{
	encoder->slice_end = end;
	if (end >= encoder->slice + SLICE_SIZE)
		deflate_slice(encoder, Z_SYNC_FLUSH);
}

static void put_record(struct chunk_encoder *encoder, enum record_tag tag, const uint64_t *fields,
		       size_t count)
{
	uint8_t *at = put_varint(encoder->slice_end, tag);

	for (size_t i = 0; i < count; i++)
		at = put_varint(at, fields[i]);
	end_record(encoder, at);
}

/* Whether @entry needs no record: it has its @number already, or is NULL and has 0. */
static bool find_number(struct chunk_encoder *encoder, const void *entry, uint32_t *number)
{
	*number = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->numbers, entry));
	return *number || !entry;
}

static uint32_t add_number(struct chunk_encoder *encoder, enum record_tag tag, const void *entry)
{
	uint32_t number = ++encoder->counts[tag];

	g_hash_table_insert(encoder->numbers, (void *)entry, GUINT_TO_POINTER(number));
	return number;
}

static uint32_t string_number(struct chunk_encoder *encoder, const char *text)
{
	uint32_t number;
	size_t size;
	uint8_t *at;

	if (find_number(encoder, text, &number))
		return number;
	size = strnlen(text, CHUNK_MAX_STRING_SIZE);
	at = put_varint(encoder->slice_end, RECORD_STRING);
	at = mempcpy(at, text, size);
	*at++ = '\0';
	end_record(encoder, at);
	return add_number(encoder, RECORD_STRING, text);
}

static uint32_t module_number(struct chunk_encoder *encoder, const struct module *module)
{
	uint64_t fields[2];
	uint32_t number;

	if (find_number(encoder, module, &number))
		return number;
	fields[0] = string_number(encoder, module->path);
	fields[1] = string_number(encoder, module->build_id);
	put_record(encoder, RECORD_MODULE, fields, G_N_ELEMENTS(fields));
	return add_number(encoder, RECORD_MODULE, module);
}

static uint32_t frame_number(struct chunk_encoder *encoder, const struct frame *frame)
{
	uint64_t fields[6];
	uint32_t number;

	if (find_number(encoder, frame, &number))
		return number;
	fields[0] = frame->type;
	fields[1] = string_number(encoder, frame->function);
	fields[2] = string_number(encoder, frame->file);
	fields[3] = frame->line;
	fields[4] = module_number(encoder, frame->module);
	fields[5] = frame->offset;
	put_record(encoder, RECORD_FRAME, fields, G_N_ELEMENTS(fields));
	return add_number(encoder, RECORD_FRAME, frame);
}

static uint32_t stack_number(struct chunk_encoder *encoder, const struct stack *stack)
{
	uint64_t fields[2 + STACK_MAX_DEPTH];
	uint32_t number;

	if (find_number(encoder, stack, &number))
		return number;
	fields[0] = stack->end;
	fields[1] = stack->depth;
	for (uint32_t i = 0; i < stack->depth; i++)
		fields[2 + i] = frame_number(encoder, stack->frames[i]);
	put_record(encoder, RECORD_STACK, fields, 2 + stack->depth);
	return add_number(encoder, RECORD_STACK, stack);
}

static uint32_t add_shape(struct chunk_encoder *encoder, const struct event *event)
{
	uint32_t name = string_number(encoder, event->name);
	uint32_t stack = stack_number(encoder, event->stack);
	uint64_t fields[] = { event->type, event->kind, event->flags, event->pid, name, stack };
	uint32_t number = ++encoder->counts[RECORD_SHAPE];

	put_record(encoder, RECORD_SHAPE, fields, G_N_ELEMENTS(fields));
	encoder->shapes[number] = (struct shape){
		.stack = event->stack,
		.name = event->name,
		.pid = event->pid,
		.flags = event->flags,
		.type = event->type,
		.kind = event->kind,
	};
	return number;
}

/* Open addressing, in line: a GHashTable lookup would double the cost of an event. */
static inline uint32_t shape_number(struct chunk_encoder *encoder, const struct event *event)
{
	uint64_t key = (uintptr_t)event->stack + ((uintptr_t)event->name << 13) + event->type +
		       ((uint64_t)event->pid << 24) + ((uint64_t)event->flags << 40);
	uint16_t slot = key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SHAPE_SLOT_BITS);

	for (; encoder->shape_slots[slot]; slot++) {
		const struct shape *shape = &encoder->shapes[encoder->shape_slots[slot]];

		if (shape->stack == event->stack && shape->name == event->name &&
		    shape->pid == event->pid && shape->flags == event->flags &&
		    shape->type == event->type && shape->kind == event->kind)
			return encoder->shape_slots[slot];
	}
	return encoder->shape_slots[slot] = add_shape(encoder, event);
}

/* Returns the token's lock bits. */
static inline unsigned int put_lock(struct chunk_encoder *encoder, struct shape *shape,
				    const struct event *event)
{
	struct lock_history *history = lock_history_of(&encoder->context, event->tid);
	unsigned int code = LOCK_AS_SHAPE;

	if (event->lock != shape->last_lock) {
		code = 0;
		while (code < LOCK_AS_SHAPE && lock_history_get(history, code) != event->lock)
			code++;
		if (code == LOCK_AS_SHAPE) {
			code = LOCK_BY_DELTA;
			encoder->deltas_end =
				put_signed(encoder->deltas_end, event->lock - shape->last_lock);
		}
		shape->last_lock = event->lock;
	}
	lock_history_add(history, event->lock);
	return code;
}

static inline void put_event(struct chunk_encoder *encoder, const struct event *event)
{
	struct chunk_context *context = &encoder->context;
	uint32_t number = shape_number(encoder, event);
	uint32_t token = number << TOKEN_SHAPE_SHIFT;
	uint8_t *at;

	/* The format cannot go back in time; a late event must not cost the whole recording. */
	encoder->latest_ns = MAX(encoder->latest_ns, event->time_ns);
	encoder->deltas_end =
		put_varint(encoder->deltas_end, encoder->latest_ns - context->time_ns);
	context->time_ns = encoder->latest_ns;

	token |= put_lock(encoder, &encoder->shapes[number], event);
	if (event->tid != context->tid)
		token |= TOKEN_HAS_TID;
	if (event->value | event->ago_ns | event->other_tid | event->weight)
		token |= TOKEN_HAS_EXTRAS;

	at = put_varint(encoder->slice_end, token);
	if (token & TOKEN_HAS_TID)
		at = put_signed(at, (int32_t)(event->tid - context->tid));
	context->tid = event->tid;
	if (token & TOKEN_HAS_EXTRAS) {
		at = put_varint(at, event->weight);
		at = put_varint(at, event->other_tid);
		at = put_varint(at, event->value);
		at = put_varint(at, event->ago_ns);
	}
	end_record(encoder, at);
	encoder->header.event_count++;
	encoder->ended = event->type == EVENT_END;
}

static void put_info(struct chunk_encoder *encoder)
{
	const struct trace_info *info = &encoder->info;
	uint64_t fields[5] = { info->source, info->start_epoch_ns };

	memcpy(&fields[2], &info->overhead_percent, sizeof(fields[2]));
	fields[3] = string_number(encoder, info->host);
	fields[4] = string_number(encoder, info->kernel);
	put_record(encoder, RECORD_INFO, fields, G_N_ELEMENTS(fields));
}

static void start_chunk(struct chunk_encoder *encoder)
{
	encoder->header.first_event += encoder->header.event_count;
	encoder->header.event_count = 0;
	encoder->ended = false;
	deflateReset(&encoder->deflater);
	encoder->chunk = g_byte_array_set_size(g_byte_array_new(), sizeof(encoder->header));
	g_hash_table_remove_all(encoder->numbers);
	memset(encoder->counts, 0, sizeof(encoder->counts));
	memset(&encoder->context, 0, sizeof(encoder->context));
	memset(encoder->shape_slots, 0, sizeof(encoder->shape_slots));
	encoder->slice_end = encoder->slice;
	encoder->deltas_end = encoder->deltas;
	put_info(encoder);
}

struct chunk_encoder *chunk_encoder_new(const struct trace_info *info)
{
	struct chunk_encoder *encoder = g_new0(struct chunk_encoder, 1);

	encoder->info = *info;
	memcpy(encoder->header.marker, CHUNK_MARKER, sizeof(encoder->header.marker));
	encoder->header.recording_id = g_random_int();
	encoder->numbers = g_hash_table_new(NULL, NULL);
	if (deflateInit(&encoder->deflater, Z_BEST_SPEED) != Z_OK)
		g_error("out of memory");
	start_chunk(encoder);
	return encoder;
}

void chunk_encoder_free(struct chunk_encoder *encoder)
{
	if (!encoder)
		return;
	deflateEnd(&encoder->deflater);
	g_byte_array_unref(encoder->chunk);
	g_hash_table_destroy(encoder->numbers);
	g_free(encoder);
}

bool chunk_encoder_is_due(const struct chunk_encoder *encoder)
{
	return encoder->ended || encoder->counts[RECORD_SHAPE] == CHUNK_MAX_SHAPES ||
	       encoder->deflater.total_in >= FULL_RECORDS_SIZE ||
	       encoder->deltas_end >= encoder->deltas + FULL_DELTAS_SIZE;
}

size_t chunk_encoder_add(struct chunk_encoder *encoder, const struct event *events, size_t count)
{
	size_t taken = 0;

	while (taken < count && !chunk_encoder_is_due(encoder))
		put_event(encoder, &events[taken++]);
	return taken;
}

size_t chunk_encoder_size(const struct chunk_encoder *encoder)
{
	if (!encoder->header.event_count)
		return 0;
	return encoder->chunk->len + slice_bound(encoder) + (encoder->deltas_end - encoder->deltas);
}

GByteArray *chunk_encoder_take_chunk(struct chunk_encoder *encoder)
{
	struct chunk_header *header = &encoder->header;
	GByteArray *chunk = encoder->chunk;

	deflate_slice(encoder, Z_FINISH);
	header->records_size = encoder->deflater.total_in;
	header->packed_size = encoder->deflater.total_out;
	header->deltas_size = encoder->deltas_end - encoder->deltas;
	g_byte_array_append(chunk, encoder->deltas, header->deltas_size);
	header->body_crc = crc32(0, chunk->data + sizeof(*header), chunk->len - sizeof(*header));
	header->crc = header_crc(header);
	memcpy(chunk->data, header, sizeof(*header));
	start_chunk(encoder);
	return chunk;
}
