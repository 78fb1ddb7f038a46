/*
 * The bytes of a recording. Checksums and zlib would stop nearly every mutation, so an input that
 * does not start like a recording is the plain contents of chunks, which are packed correctly:
 *
 *   per chunk: events skipped, events, size of the deltas, size of the records (a byte each),
 *              the deltas, the records
 */
#include <glib.h>
#include <string.h>

#include "recording/chunk.h"
#include "recording/recording.h"
#include "render.h"

enum {
	SKIPPED,
	EVENT_COUNT,
	DELTAS_SIZE,
	RECORDS_SIZE,
	PREFIX_SIZE
};

static void pack_chunk(GByteArray *file, struct chunk_header *header, const uint8_t *plain)
{
	const uint8_t *deltas = plain + PREFIX_SIZE;
	uint8_t body[1024];
	uLongf packed_size = sizeof(body) - UINT8_MAX;

	header->first_event += header->event_count + plain[SKIPPED];
	header->event_count = plain[EVENT_COUNT];
	header->deltas_size = plain[DELTAS_SIZE];
	header->records_size = plain[RECORDS_SIZE];
	compress2(body, &packed_size, deltas + header->deltas_size, header->records_size, 0);
	header->packed_size = packed_size;
	memcpy(body + packed_size, deltas, header->deltas_size);
	header->body_crc = crc32(0, body, packed_size + header->deltas_size);
	header->crc = header_crc(header);
	g_byte_array_append(file, (const uint8_t *)header, sizeof(*header));
	g_byte_array_append(file, body, packed_size + header->deltas_size);
}

static void read_file(const uint8_t *data, size_t size)
{
	struct catalog *catalog = catalog_new();
	struct input input = input_of(data, size);
	struct render render;
	struct event_sink sink = render_start(&render, catalog, NULL, size, false);

	recording_read(&input, catalog, &sink, NULL);
	render_finish(&render);
	input_close(&input);
	catalog_free(catalog);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct file_header file_header = { RECORDING_MAGIC, RECORDING_VERSION, 0 };
	struct chunk_header header = { .marker = CHUNK_MARKER };
	g_autoptr(GByteArray) file = g_byte_array_new();

	if (recording_has_magic(data, size)) {
		read_file(data, size);
		return 0;
	}
	file_header.crc = header_crc(&file_header);
	g_byte_array_append(file, (const uint8_t *)&file_header, sizeof(file_header));
	while (size >= PREFIX_SIZE) {
		size_t plain_size = PREFIX_SIZE + data[DELTAS_SIZE] + data[RECORDS_SIZE];

		if (plain_size > size)
			break;
		pack_chunk(file, &header, data);
		data += plain_size;
		size -= plain_size;
	}
	g_byte_array_append(file, data, size);
	read_file(file->data, file->len);
	return 0;
}
