/* A damaged recording gives exactly its whole chunks, and never passes as whole. */
#include <string.h>

#include "recording/chunk.h"
#include "tape.h"

#define CHUNKS 4
#define PER_CHUNK 6
#define ALL_CHUNKS ((1U << CHUNKS) - 1)

static struct catalog *catalog;
static struct event *events;
static GByteArray *tape;
static size_t starts[CHUNKS + 1];

static int record_tape(void **state)
{
	(void)state;
	catalog = catalog_new();
	events = random_events(catalog, 7, CHUNKS * PER_CHUNK);
	tape = tape_record(events, CHUNKS * PER_CHUNK, PER_CHUNK);
	starts[0] = sizeof(struct file_header);
	for (size_t i = 0; i < CHUNKS; i++) {
		struct chunk_header header;

		memcpy(&header, tape->data + starts[i], sizeof(header));
		starts[i + 1] =
			starts[i] + sizeof(header) + header.packed_size + header.deltas_size;
	}
	return starts[CHUNKS] != tape->len;
}

static int free_tape(void **state)
{
	(void)state;
	g_byte_array_unref(tape);
	g_free(events);
	catalog_free(catalog);
	return 0;
}

static void assert_refused(const void *bytes, size_t size, const char *words)
{
	struct playback playback = tape_play(catalog, bytes, size);

	assert_true(playback.result < 0);
	if (!strstr(playback.err.message, words))
		fail_msg("'%s' is not in: %s", words, playback.err.message);
	g_array_unref(playback.events);
}

/* The events of the chunks in the mask @kept, a gap before each that follows a hole, then notes. */
static void assert_gives(const void *bytes, size_t size, unsigned int kept)
{
	struct playback playback = tape_play(catalog, bytes, size);
	const struct event *got = (struct event *)playback.events->data;
	size_t missing = 0;

	assert_int_equal(playback.result, 0);
	for (size_t i = 0; i < CHUNKS * PER_CHUNK; i++) {
		if (!(kept >> i / PER_CHUNK & 1)) {
			missing++;
			continue;
		}
		if (missing) {
			assert_int_equal(got->type, EVENT_GAP);
			assert_int_equal(got->pid, 0);
			assert_int_equal(got++->value, missing);
			missing = 0;
		}
		if (events[i].type != EVENT_END)
			assert_true(events_equal(got++, &events[i]));
	}
	assert_true(got <= playback_last(&playback));
	for (; got <= playback_last(&playback); got++) {
		assert_int_equal(got->type, EVENT_NOTE);
		assert_non_null(strstr(got->name, "The recording is "));
	}
	g_array_unref(playback.events);
}

static size_t chunk_at(size_t offset)
{
	size_t chunk = 0;

	while (offset >= starts[chunk + 1])
		chunk++;
	return chunk;
}

static void cut_at_every_byte(void **state)
{
	(void)state;
	assert_refused("", 0, "is empty");
	for (size_t size = 1; size < starts[1]; size++)
		assert_refused(tape->data, size, "cut short");
	for (size_t size = starts[1]; size < tape->len; size++)
		assert_gives(tape->data, size, (1U << chunk_at(size)) - 1);
}

static void every_byte_changed(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);

	(void)state;
	for (size_t at = 0; at < tape->len; at++) {
		uint8_t change = g_rand_int_range(rand, 1, 256);

		tape->data[at] ^= change;
		if (at < strlen(RECORDING_MAGIC))
			assert_refused(tape->data, tape->len, "not a lockbpf recording");
		else if (at < starts[0])
			assert_refused(tape->data, tape->len, "header is damaged");
		else
			assert_gives(tape->data, tape->len, ALL_CHUNKS & ~(1U << chunk_at(at)));
		tape->data[at] ^= change;
	}
}

/* @order has a digit for each chunk, and a '.' for a stray byte. */
static GByteArray *spliced(const char *order)
{
	GByteArray *bytes = g_byte_array_append(g_byte_array_new(), tape->data, starts[0]);

	for (; *order; order++) {
		size_t i = *order - '0';

		if (*order == '.')
			g_byte_array_append(bytes, (const uint8_t *)order, 1);
		else
			g_byte_array_append(bytes, tape->data + starts[i],
					    starts[i + 1] - starts[i]);
	}
	return bytes;
}

static void chunks_dropped_repeated_or_reordered(void **state)
{
	static const struct {
		const char *order;
		unsigned int kept;
	} cases[] = {
		{ "123", 0xe },	  { "023", 0xd },   { "03", 0x9 },    { "00123", 0xf },
		{ "01123", 0xf }, { "01233", 0xf }, { "0213", 0xd },  { "3210", 0x8 },
		{ "1023", 0xe },  { "01.23", 0xf }, { "0123.", 0xf }, { ".0123", 0xf },
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GByteArray) bytes = spliced(cases[i].order);

		assert_gives(bytes->data, bytes->len, cases[i].kept);
	}
}

static void another_recording_does_not_continue_this_one(void **state)
{
	g_autoptr(GByteArray) other = tape_record(events, CHUNKS * PER_CHUNK, PER_CHUNK);
	g_autoptr(GByteArray) bytes = spliced("01");

	(void)state;
	g_byte_array_append(bytes, other->data, other->len);
	assert_gives(bytes->data, bytes->len, 0x3);
}

static void other_files_are_named_for_what_they_are(void **state)
{
	struct file_header newer = { RECORDING_MAGIC, RECORDING_VERSION + 1, 0 };

	(void)state;
	newer.crc = header_crc(&newer);
	assert_refused(&newer, sizeof(newer), "use a newer lockbpf");
	assert_refused("\x1f\x8b\x08", 3, "gzipped");
	assert_refused("\xff\xfex\0", 4, "UTF-16");
	assert_refused("hello", 5, "not a lockbpf recording");
}

/* A recording of one chunk, with good checksums around any contents. */
static GByteArray *forge(const char *records, size_t size, const char *deltas, uint32_t event_count)
{
	struct chunk_header header = { CHUNK_MARKER, .event_count = event_count,
				       .records_size = size };
	GByteArray *bytes = spliced("");
	uint8_t body[256];
	uLongf packed_size = sizeof(body) / 2;

	assert_int_equal(compress(body, &packed_size, (const Bytef *)records, size), Z_OK);
	header.packed_size = packed_size;
	header.deltas_size = strlen(deltas);
	memcpy(body + packed_size, deltas, header.deltas_size);
	header.body_crc = crc32(0, body, packed_size + header.deltas_size);
	header.crc = header_crc(&header);
	g_byte_array_append(bytes, (const uint8_t *)&header, sizeof(header));
	return g_byte_array_append(bytes, body, packed_size + header.deltas_size);
}

#define BYTES(text) text, sizeof(text) - 1
#define INFO "\5\0\0\0\0\0"
#define END_SHAPE "\4\36\0\0\0\0\0"
#define END_EVENT END_SHAPE "\46"

static void the_documented_example_is_whole(void **state)
{
	g_autoptr(GByteArray) bytes = forge(BYTES(INFO END_EVENT), "\7", 1);
	struct playback playback = tape_play(catalog, bytes->data, bytes->len);

	(void)state;
	assert_int_equal(playback.result, 0);
	assert_true(events_equal(playback_last(&playback),
				 &(struct event){ .type = EVENT_END, .time_ns = 7 }));
	g_array_unref(playback.events);
}

static void good_checksums_do_not_excuse_bad_contents(void **state)
{
	static const struct {
		const char *records;
		size_t size;
		const char *deltas;
		uint32_t event_count;
	} cases[] = {
		{ BYTES(END_EVENT), "\7", 1 },			       /* no info */
		{ BYTES("\5\11\0\0\0\0" END_EVENT), "\7", 1 },	       /* its source */
		{ BYTES(INFO "\46"), "\7", 1 },			       /* no such shape */
		{ BYTES(INFO "\4\36\0\0\0\1\0\46"), "\7", 1 },	       /* no such string */
		{ BYTES(INFO "\2\11\0\0\0\0\0" END_EVENT), "\7", 1 },  /* frame type */
		{ BYTES(INFO "\3\0\0" END_EVENT), "\7", 1 },	       /* empty stack */
		{ BYTES(INFO "\3\0\1\0" END_EVENT), "\7", 1 },	       /* null frame */
		{ BYTES(INFO "\1\0\0" END_EVENT), "\7", 1 },	       /* no path */
		{ BYTES(INFO "\0../x\0\1\1\1" END_EVENT), "\7", 1 },   /* build id */
		{ BYTES(INFO "\0abc"), "\7", 1 },		       /* open string */
		{ BYTES(INFO "\4\21\0\0\0\0\0\66\0\0\3\0"), "\7", 1 }, /* assertion */
		{ BYTES(INFO END_EVENT "\46"), "\7\7", 2 },	       /* after the end */
		{ BYTES(INFO END_EVENT), "\7\7", 1 },		       /* left over */
		{ BYTES(INFO END_EVENT), "", 1 },		       /* no time */
		{ BYTES(INFO END_EVENT), "\377\377\377\377\377\377\377\377\377\1", 1 },
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GByteArray) bytes = forge(cases[i].records, cases[i].size,
						    cases[i].deltas, cases[i].event_count);

		assert_refused(bytes->data, bytes->len, "malformed");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cut_at_every_byte),
		cmocka_unit_test(every_byte_changed),
		cmocka_unit_test(chunks_dropped_repeated_or_reordered),
		cmocka_unit_test(another_recording_does_not_continue_this_one),
		cmocka_unit_test(other_files_are_named_for_what_they_are),
		cmocka_unit_test(the_documented_example_is_whole),
		cmocka_unit_test(good_checksums_do_not_excuse_bad_contents),
	};

	return cmocka_run_group_tests(tests, record_tape, free_tape);
}
