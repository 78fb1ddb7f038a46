/*
 * pprof's profile.proto, gzipped, with the sample types of Go's mutex profile so that stores know
 * it. Samples are written first; they number the locations, functions, mappings and strings that
 * follow. An address is its module's ELF vaddr, so every mapping starts at 0.
 */
#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "report/export.h"
#include "report/names.h"

/* Field numbers. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING,
	PROFILE_TIME_NANOS = 9,
	PROFILE_DURATION_NANOS,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_COMMENT,
	PROFILE_DEFAULT_SAMPLE_TYPE,
};
enum {
	SAMPLE_LOCATION = 1,
	SAMPLE_VALUE,
	SAMPLE_LABEL
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING,
	LOCATION_ADDRESS,
	LOCATION_LINE
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_FILE = 4
};
enum {
	MAPPING_ID = 1,
	MAPPING_LIMIT = 3,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
	MAPPING_HAS_FILES,
	MAPPING_HAS_LINES,
	MAPPING_HAS_INLINE_FRAMES,
};

/* A recording does not say how large a module is. */
#define MAPPING_SIZE (UINT64_C(1) << 47)

struct pprof {
	const struct result *result;
	GString *profile;
	struct numbering strings;   /* safe text; 0 is the empty string */
	struct numbering functions; /* "NAME FILE", as string numbers */
	struct numbering locations; /* the innermost frame, or the name of a placeholder */
	struct numbering modules;
};

static void put_number(GString *message, unsigned int field, uint64_t value)
{
	put_leb128(message, field << 3);
	put_leb128(message, value);
}

static void put_bytes(GString *message, unsigned int field, const char *bytes, size_t size)
{
	put_leb128(message, field << 3 | 2);
	put_leb128(message, size);
	g_string_append_len(message, bytes, size);
}

static void put_message(GString *message, unsigned int field, const GString *inner)
{
	put_bytes(message, field, inner->str, inner->len);
}

/* A ValueType, a Label and a Line are each two numbers. */
static void put_pair(GString *message, unsigned int field, uint64_t first, uint64_t second)
{
	g_autoptr(GString) pair = g_string_new(NULL);

	put_number(pair, 1, first);
	put_number(pair, 2, second);
	put_message(message, field, pair);
}

static uint32_t string_id(struct pprof *pprof, const char *text)
{
	g_autofree char *safe = text && *text ? name_safe(text) : NULL;

	return numbering_add(&pprof->strings, safe);
}

static void put_strings(struct pprof *pprof, GString *message, unsigned int field,
			const char *first, const char *second)
{
	uint32_t first_id = string_id(pprof, first);

	if (second && *second)
		put_pair(message, field, first_id, string_id(pprof, second));
}

static uint32_t function_id(struct pprof *pprof, const char *name, const char *file)
{
	uint32_t name_id = string_id(pprof, name);
	uint32_t file_id = string_id(pprof, file);
	g_autofree char *key = g_strdup_printf("%u %u", name_id, file_id);
	uint32_t id = numbering_find(&pprof->functions, key);

	if (id)
		return id;

	g_autoptr(GString) function = g_string_new(NULL);

	id = numbering_add(&pprof->functions, key);
	put_number(function, FUNCTION_ID, id);
	put_number(function, FUNCTION_NAME, name_id);
	put_number(function, FUNCTION_FILE, file_id);
	put_message(pprof->profile, PROFILE_FUNCTION, function);
	return id;
}

/* One address: the @count frames are the calls inlined there, then the function itself. */
static uint32_t location_id(struct pprof *pprof, const struct frame *const *frames, uint32_t count)
{
	uint32_t id = numbering_find(&pprof->locations, frames[0]);

	if (id)
		return id;

	g_autoptr(GString) location = g_string_new(NULL);

	id = numbering_add(&pprof->locations, frames[0]);
	put_number(location, LOCATION_ID, id);
	put_number(location, LOCATION_MAPPING, numbering_add(&pprof->modules, frames[0]->module));
	put_number(location, LOCATION_ADDRESS, frames[0]->offset);
	for (uint32_t i = 0; i < count; i++) {
		g_autofree char *name = frame_label(frames[i]);

		put_pair(location, LOCATION_LINE, function_id(pprof, name, frames[i]->file),
			 frames[i]->line);
	}
	put_message(pprof->profile, PROFILE_LOCATION, location);
	return id;
}

static uint32_t placeholder_id(struct pprof *pprof, const char *name)
{
	uint32_t id = numbering_find(&pprof->locations, name);

	if (id)
		return id;

	g_autoptr(GString) location = g_string_new(NULL);

	id = numbering_add(&pprof->locations, name);
	put_number(location, LOCATION_ID, id);
	put_pair(location, LOCATION_LINE, function_id(pprof, name, NULL), 0);
	put_message(pprof->profile, PROFILE_LOCATION, location);
	return id;
}

static void put_stack(struct pprof *pprof, GString *sample, struct site site)
{
	const struct stack *stack = site.stack;
	uint32_t first = site.frame;

	for (uint32_t i = first; i < stack->depth; i++) {
		if (stack->frames[i]->type == FRAME_INLINED && i + 1 < stack->depth)
			continue;
		put_number(sample, SAMPLE_LOCATION,
			   location_id(pprof, &stack->frames[first], i + 1 - first));
		first = i + 1;
	}
	if (stack->end != STACK_ROOT)
		put_number(sample, SAMPLE_LOCATION, placeholder_id(pprof, CALLERS_UNKNOWN));
}

/* A sample for each recording that had a share in @row, labelled with its host. */
static void put_samples(struct pprof *pprof, const struct contention *row, enum stack_choice by)
{
	struct site site = sample_site(row, by);
	g_autoptr(GString) sample = g_string_new(NULL);

	if (site.stack)
		put_stack(pprof, sample, site);
	else
		put_number(sample, SAMPLE_LOCATION,
			   placeholder_id(pprof, sample_placeholder(row, by)));
	put_strings(pprof, sample, SAMPLE_LABEL, "lock", row->lock->name);
	put_strings(pprof, sample, SAMPLE_LABEL, "kind", lock_kind_name(row->lock->kind));
	put_strings(pprof, sample, SAMPLE_LABEL, "program", row->lock->program);

	size_t common_size = sample->len;

	for (size_t i = 0; i < row->share_count; i++) {
		const struct contention_share *share = &row->shares[i];

		g_string_truncate(sample, common_size);
		put_number(sample, SAMPLE_VALUE, share->count);
		put_number(sample, SAMPLE_VALUE, share->wait_ns);
		put_strings(pprof, sample, SAMPLE_LABEL, "host",
			    pprof->result->traces[share->trace].host);
		put_message(pprof->profile, PROFILE_SAMPLE, sample);
	}
}

static void put_mapping(struct pprof *pprof, const struct module *module)
{
	g_autoptr(GString) mapping = g_string_new(NULL);

	put_number(mapping, MAPPING_ID, numbering_find(&pprof->modules, module));
	put_number(mapping, MAPPING_LIMIT, MAPPING_SIZE);
	put_number(mapping, MAPPING_FILE, string_id(pprof, module->path));
	put_number(mapping, MAPPING_BUILD_ID, string_id(pprof, module->build_id));
	/* Otherwise the reader looks for the binary, which is on another machine. */
	for (int field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
		put_number(mapping, field, true);
	put_message(pprof->profile, PROFILE_MAPPING, mapping);
}

static void put_description(struct pprof *pprof, enum stack_choice by)
{
	const struct result *result = pprof->result;
	GString *profile = pprof->profile;
	uint64_t start_ns = result->trace_count ? UINT64_MAX : 0;

	for (size_t i = 0; i < result->trace_count; i++)
		start_ns = MIN(start_ns, result->traces[i].start_epoch_ns);

	put_strings(pprof, profile, PROFILE_SAMPLE_TYPE, "contentions", "count");
	put_strings(pprof, profile, PROFILE_SAMPLE_TYPE, "delay", "nanoseconds");
	put_number(profile, PROFILE_DEFAULT_SAMPLE_TYPE, string_id(pprof, "delay"));
	put_strings(pprof, profile, PROFILE_PERIOD_TYPE, "contentions", "count");
	put_number(profile, PROFILE_PERIOD, 1);
	put_number(profile, PROFILE_TIME_NANOS, start_ns);
	put_number(profile, PROFILE_DURATION_NANOS, result->coverage.duration_ns);
	put_number(profile, PROFILE_COMMENT,
		   string_id(pprof, by == BY_HOLDER ? "lockbpf: waiting, at the holder's stack"
						    : "lockbpf: waiting, at the waiter's stack"));
	for (size_t i = 0; i < result->note_count; i++)
		put_number(profile, PROFILE_COMMENT, string_id(pprof, result->notes[i]));
}

static int write_gzip(const GString *bytes, FILE *out, struct error *err)
{
	z_stream stream = { .next_in = (Bytef *)bytes->str, .avail_in = bytes->len };
	unsigned char buffer[16384];
	int status = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
				  MAX_WBITS + 16 /* a gzip wrapper */, 8, Z_DEFAULT_STRATEGY);

	while (status == Z_OK) {
		stream.next_out = buffer;
		stream.avail_out = sizeof(buffer);
		status = deflate(&stream, Z_FINISH);
		fwrite(buffer, 1, sizeof(buffer) - stream.avail_out, out);
	}
	deflateEnd(&stream);
	if (status != Z_STREAM_END)
		return error_set(err, ENOMEM, "cannot compress the profile: %s", zError(status));
	return 0;
}

static int pprof_finish(void *state, const struct result *result, struct error *err)
{
	const struct format_options *options = state;
	g_autoptr(GString) profile = g_string_new(NULL);
	struct pprof pprof = { .result = result, .profile = profile };

	numbering_init_strings(&pprof.strings);
	numbering_init_strings(&pprof.functions);
	numbering_init(&pprof.locations);
	numbering_init(&pprof.modules);

	put_description(&pprof, options->by);
	for (size_t i = 0; i < result->contention_count; i++)
		put_samples(&pprof, result->contention[i], options->by);
	for (guint i = 0; i < pprof.modules.items->len; i++)
		put_mapping(&pprof, pprof.modules.items->pdata[i]);
	put_bytes(profile, PROFILE_STRING, "", 0);
	for (guint i = 0; i < pprof.strings.items->len; i++) {
		const char *text = pprof.strings.items->pdata[i];

		put_bytes(profile, PROFILE_STRING, text, strlen(text));
	}

	numbering_clear(&pprof.strings);
	numbering_clear(&pprof.functions);
	numbering_clear(&pprof.locations);
	numbering_clear(&pprof.modules);
	return write_gzip(profile, options->out, err);
}

const struct format pprof_format = {
	.name = "pprof",
	.summary = "a contention profile, for pprof, Parca and Pyroscope",
	.binary = true,
	.finish = pprof_finish,
};
