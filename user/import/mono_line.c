/* Parsed in place and in one pass: the '\n' stops every scan, so none needs a bound. */
#include "import/mono_line.h"

#include <glib.h>

const char *mono_kind_name(unsigned int kind)
{
	static const char *const names[MONO_KIND_COUNT] = {
		"Invalid",     "LoaderLock",	       "ImageDataLock",
		"DomainLock",  "DomainAssembliesLock", "DomainJitCodeHashLock",
		"IcallLock",   "AssemblyBindingLock",  "MarshalLock",
		"ClassesLock", "LoaderGlobalDataLock", "ThreadsLock",
	};

	return names[kind];
}

static bool is_space(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static const char *skip_spaces(const char *at)
{
	while (is_space(*at))
		at++;
	return at;
}

bool mono_line_is_blank(const char *text)
{
	return *skip_spaces(text) == '\n';
}

/* One more than each hex digit's value, and 0 for any other byte. */
/* clang-format off */
static const uint8_t hex_digits[256] = {
	['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
	['A'] = 11, 12, 13, 14, 15, 16,
	['a'] = 11, 12, 13, 14, 15, 16,
};
/* clang-format on */

/* The parsers return the end of what they read, or NULL. strtoull() would halve the speed. */
static const char *parse_hex(const char *at, uint64_t *number)
{
	const char *start = at[0] == '0' && (at[1] == 'x' || at[1] == 'X') ? at + 2 : at;
	uint64_t value = 0;

	for (at = start; hex_digits[(uint8_t)*at]; at++)
		value = (value << 4) + hex_digits[(uint8_t)*at] - 1;
	*number = value;
	return at > start && at - start <= 16 ? at : NULL;
}

static const char *parse_below(const char *at, unsigned int limit, unsigned int *number)
{
	const char *start = at;

	for (*number = 0; g_ascii_isdigit(*at) && *number < limit; at++)
		*number = *number * 10 + (*at - '0');
	return at > start && *number < limit ? at : NULL;
}

static const char *parse_pointer(const char *at, uint64_t *address)
{
	*address = 0;
	if (*at == '(')
		return g_ascii_strncasecmp(at, "(nil)", 5) ? NULL : at + 5;
	return parse_hex(at, address);
}

static const char *parse_frame(const char *at, struct mono_frame *frame)
{
	const char *start = at;
	uint32_t hash = 0;

	*frame = (struct mono_frame){ 0 };
	if (g_ascii_isdigit(*at) || *at == '(') {
		at = parse_pointer(at, &frame->address);
		frame->hash = frame->address;
		return at;
	}
	if (!g_ascii_isalpha(*at) && *at != '_')
		return NULL;
	for (; (unsigned char)*at > ' ' && *at != ','; at++)
		hash = hash * 33 + *at;
	*frame = (struct mono_frame){ .name = start, .name_size = at - start, .hash = hash };
	return at;
}

/* Moves from the @end of a value, if it was one, to the start of the next field. */
static const char *next_field(const char *end)
{
	if (!end)
		return NULL;
	end = skip_spaces(end);
	return *end == ',' ? skip_spaces(end + 1) : NULL;
}

static const char *parse_fields(const char *at, struct mono_line *line)
{
	unsigned int record;

	at = next_field(parse_hex(skip_spaces(at), &line->thread));
	if (!at)
		return "THREAD is not a hex number of up to 16 digits";
	at = next_field(parse_below(at, MONO_RELEASED + 1, &record));
	if (!at)
		return "RECORD is not a number from 0 to 4";
	line->record = record;
	at = next_field(parse_below(at, MONO_KIND_COUNT, &line->kind));
	if (!at)
		return "KIND is not a number from 0 to 11";
	at = next_field(parse_pointer(at, &line->lock));
	if (!at)
		return "LOCK is not a 64-bit address or (nil)";
	for (size_t i = 0; i < MONO_FRAME_COUNT && at; i++) {
		at = parse_frame(at, &line->frames[i]);
		if (i + 1 < MONO_FRAME_COUNT)
			at = next_field(at);
	}
	if (!at || !mono_line_is_blank(at))
		return "a FRAME is not a 64-bit address, (nil) or a function's name";
	return NULL;
}

const char *mono_line_parse(const char *text, struct mono_line *line)
{
	const char *problem = parse_fields(text, line);
	size_t fields = 1;

	if (!problem)
		return NULL;
	for (; *text != '\n'; text++)
		fields += *text == ',';
	if (fields < 4 + MONO_FRAME_COUNT)
		return "it has fewer than 9 comma-separated fields";
	return fields > 4 + MONO_FRAME_COUNT ? "it has more than 9 comma-separated fields"
					     : problem;
}
