/*
 * Finds a recording's whole chunks, in one pass, and says what lay between them.
 *
 * EVENT_END is held back until the end of the file, and is sent only if every byte before it was
 * part of a chunk, and every chunk the one that was due.
 */
#include "recording/recording.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "recording/chunk_decoder.h"

#define SCAN_SIZE (64 << 10)

struct reader {
	struct input *input;
	struct catalog *catalog;
	const struct event_sink *sink;
	struct error *err;
	struct chunk_decoder *decoder;

	GByteArray *buffer; /* read from the input; the first `used` bytes are done with */
	size_t used;

	bool begun;
	uint32_t recording_id;
	uint64_t next_event;
	uint64_t latest_ns;
	struct event end; /* of another type until EVENT_END comes */
	uint64_t missing_events;
	uint64_t unusable_bytes;
};

bool recording_has_magic(const void *start, size_t size)
{
	return size && !memcmp(start, RECORDING_MAGIC, MIN(size, strlen(RECORDING_MAGIC)));
}

static const char *remedy_for(const char start[static 2])
{
	if (!memcmp(start, "\x1f\x8b", 2))
		return "it is gzipped, so unpack it first";
	if (!memcmp(start, "\xff\xfe", 2) || !memcmp(start, "\xfe\xff", 2))
		return "it is UTF-16 text, so save it as UTF-8";
	return "make a recording with lockbpf -o FILE";
}

static int read_file_header(struct input *input, struct error *err)
{
	struct file_header header = { 0 };
	ssize_t size = input_read(input, &header, sizeof(header), err);

	if (size < 0)
		return size;
	if (!size)
		return error_set(err, EINVAL, "%s is empty; make a recording with lockbpf -o FILE",
				 input->path);
	if (!recording_has_magic(&header, size))
		return error_set(err, EINVAL,
				 "%s is not a lockbpf recording or a Mono lock trace; %s",
				 input->path, remedy_for(header.magic));
	if (size != sizeof(header) || header.crc != header_crc(&header))
		return error_set(err, EBADMSG,
				 "cannot read %s: its header is %s; copy or record it again",
				 input->path, size == sizeof(header) ? "damaged" : "cut short");
	if (header.version != RECORDING_VERSION)
		return error_set(err, ENOTSUP,
				 "cannot read %s: its format is version %" PRIu32
				 " and this lockbpf reads version %d; use a newer lockbpf",
				 input->path, header.version, RECORDING_VERSION);
	return 0;
}

static size_t available(const struct reader *reader)
{
	return reader->buffer->len - reader->used;
}

/* Returns 1 once @size bytes are available, 0 if the file ends first, or an error. */
static int require(struct reader *reader, size_t size)
{
	GByteArray *buffer = reader->buffer;
	size_t kept = available(reader);
	ssize_t got;

	if (kept >= size)
		return 1;
	g_byte_array_remove_range(buffer, 0, reader->used);
	reader->used = 0;
	g_byte_array_set_size(buffer, MAX(size, SCAN_SIZE));
	got = input_read(reader->input, buffer->data + kept, buffer->len - kept, reader->err);
	if (got < 0)
		return got;
	g_byte_array_set_size(buffer, kept + got);
	return buffer->len >= size;
}

static void discard(struct reader *reader, size_t size)
{
	reader->used += size;
	reader->unusable_bytes += size;
}

static bool header_is_sound(const struct chunk_header *header)
{
	return !memcmp(header->marker, CHUNK_MARKER, sizeof(header->marker)) &&
	       header->crc == header_crc(header) && header->first_event <= INT64_MAX &&
	       header->records_size <= CHUNK_MAX_PART_SIZE &&
	       header->packed_size <= CHUNK_MAX_PART_SIZE &&
	       header->deltas_size <= CHUNK_MAX_PART_SIZE;
}

/* A chunk that is repeated, out of order or another recording's would tell a false story. */
static bool chunk_belongs(const struct reader *reader, const struct chunk_header *header)
{
	return !reader->begun ||
	       (header->recording_id == reader->recording_id &&
		header->first_event >= reader->next_event && reader->end.type != EVENT_END);
}

/* Returns 1 with the next usable chunk, 0 at the end of the file, or an error. */
static int next_chunk(struct reader *reader, struct chunk_header *header, const uint8_t **body)
{
	int result;

	while ((result = require(reader, sizeof(*header))) > 0) {
		size_t body_size;

		memcpy(header, reader->buffer->data + reader->used, sizeof(*header));
		if (!header_is_sound(header)) {
			discard(reader, 1);
			continue;
		}
		body_size = header->packed_size + header->deltas_size;
		result = require(reader, sizeof(*header) + body_size);
		if (result <= 0)
			break;
		*body = reader->buffer->data + reader->used + sizeof(*header);
		if (chunk_belongs(reader, header) &&
		    header->body_crc == crc32(0, *body, body_size)) {
			reader->used += sizeof(*header) + body_size;
			return 1;
		}
		discard(reader, sizeof(*header) + body_size);
	}
	return result;
}

static int send_events(struct reader *reader, const struct event *events, size_t count)
{
	return count ? reader->sink->events(reader->sink->context, events, count, reader->err) : 0;
}

static int malformed(struct reader *reader, const struct chunk_header *header)
{
	return error_set(reader->err, EBADMSG,
			 "cannot read %s: the chunk after event %" PRIu64
			 " has a good checksum but is malformed; record it again",
			 reader->input->path, header->first_event);
}

static int send_gap(struct reader *reader, uint64_t missing)
{
	struct event gap = { .type = EVENT_GAP, .time_ns = reader->latest_ns, .value = missing };

	reader->missing_events += missing;
	return send_events(reader, &gap, 1);
}

static int send_chunk(struct reader *reader, const struct chunk_header *header, const uint8_t *body)
{
	struct event events[EVENT_BATCH_SIZE];
	struct trace_info info;
	ssize_t count;
	int result = 0;

	if (!chunk_decoder_open(reader->decoder, header, body, &info))
		return malformed(reader, header);
	if (!reader->begun)
		result = reader->sink->begin(reader->sink->context, &info, reader->err);
	if (!result && header->first_event > reader->next_event)
		result = send_gap(reader, header->first_event - reader->next_event);
	reader->begun = true;
	reader->recording_id = header->recording_id;
	reader->next_event = header->first_event + header->event_count;

	while (!result && (count = chunk_decoder_read(reader->decoder, events, EVENT_BATCH_SIZE))) {
		if (count < 0)
			return malformed(reader, header);
		reader->latest_ns = events[count - 1].time_ns;
		if (events[count - 1].type == EVENT_END)
			reader->end = events[--count];
		result = send_events(reader, events, count);
	}
	return result;
}

__attribute__((format(printf, 2, 3))) static struct event note(struct reader *reader,
							       const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	return (struct event){
		.type = EVENT_NOTE,
		.time_ns = reader->latest_ns,
		.name = catalog_string(reader->catalog, text),
	};
}

static int send_ending(struct reader *reader)
{
	bool ended = reader->end.type == EVENT_END;
	struct event events[3];
	size_t count = 0;

	if (!reader->begun)
		return error_set(reader->err, EBADMSG,
				 "cannot read %s: it is cut short or damaged, and holds no whole "
				 "chunk; copy or record it again",
				 reader->input->path);
	if (chunk_decoder_met_unknown(reader->decoder))
		events[count++] = note(reader, "The recording has kinds of event or lock that only "
					       "a newer lockbpf knows.");
	if (ended)
		discard(reader, available(reader));
	if (reader->missing_events)
		events[count++] = note(
			reader, "The recording is damaged: %" PRIu64 " events are missing from it.",
			reader->missing_events);
	else if (reader->unusable_bytes)
		events[count++] = note(reader,
				       "The recording is damaged: %" PRIu64
				       " bytes were unreadable, repeated or not part of it.",
				       reader->unusable_bytes);
	if (!ended)
		events[count++] = note(reader, "The recording is cut short: its end is missing.");
	else if (!reader->missing_events && !reader->unusable_bytes)
		events[count++] = reader->end;
	return send_events(reader, events, count);
}

int recording_read(struct input *input, struct catalog *catalog, const struct event_sink *sink,
		   struct error *err)
{
	struct reader reader = { .input = input, .catalog = catalog, .sink = sink, .err = err };
	struct chunk_header header;
	const uint8_t *body = NULL;
	int result = read_file_header(input, err);

	if (result)
		return result;
	reader.decoder = chunk_decoder_new(catalog);
	reader.buffer = g_byte_array_sized_new(SCAN_SIZE);
	while (!result && (result = next_chunk(&reader, &header, &body)) > 0)
		result = send_chunk(&reader, &header, body);
	if (!result)
		result = send_ending(&reader);
	g_byte_array_unref(reader.buffer);
	chunk_decoder_free(reader.decoder);
	return result;
}
