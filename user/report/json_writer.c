#include "report/json_writer.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

/* yajl leaves U+0080 to U+009F alone, which terminals obey as they do ESC. */
static void print_escaping(FILE *out, const char *text, size_t size, bool in_html)
{
	for (size_t i = 0; i < size; i++) {
		unsigned char c = text[i];

		if (c == 0xc2 && i + 1 < size && (unsigned char)text[i + 1] < 0xa0)
			fprintf(out, "\\u%04x", (unsigned char)text[++i]);
		else if (c == 0x7f || (c == '<' && in_html))
			fprintf(out, "\\u%04x", c);
		else
			putc_unlocked(c, out);
	}
}

static void print_plain(void *out, const char *text, size_t size)
{
	print_escaping(out, text, size, false);
}

static void print_in_html(void *out, const char *text, size_t size)
{
	print_escaping(out, text, size, true);
}

yajl_gen json_writer_new(FILE *out, enum json_style style)
{
	yajl_gen json = yajl_gen_alloc(NULL);

	yajl_gen_config(json, yajl_gen_print_callback,
			style == JSON_IN_HTML ? print_in_html : print_plain, out);
	yajl_gen_config(json, yajl_gen_beautify, style == JSON_INDENTED);
	yajl_gen_config(json, yajl_gen_indent_string, "  ");
	return json;
}

static void put_text(yajl_gen json, const char *text)
{
	if (text)
		yajl_gen_string(json, (const unsigned char *)text, strlen(text));
}

void json_object_open(yajl_gen json, const char *key)
{
	put_text(json, key);
	yajl_gen_map_open(json);
}

void json_object_close(yajl_gen json)
{
	yajl_gen_map_close(json);
}

void json_array_open(yajl_gen json, const char *key)
{
	put_text(json, key);
	yajl_gen_array_open(json);
}

void json_array_close(yajl_gen json)
{
	yajl_gen_array_close(json);
}

void json_string(yajl_gen json, const char *key, const char *text)
{
	g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

	put_text(json, key);
	if (valid)
		put_text(json, valid);
	else
		yajl_gen_null(json);
}

void json_uint(yajl_gen json, const char *key, uint64_t value)
{
	char digits[24];

	put_text(json, key);
	yajl_gen_number(json, digits, snprintf(digits, sizeof(digits), "%" PRIu64, value));
}

void json_double(yajl_gen json, const char *key, double value)
{
	char digits[G_ASCII_DTOSTR_BUF_SIZE];

	put_text(json, key);
	g_ascii_formatd(digits, sizeof(digits), "%.15g", value);
	yajl_gen_number(json, digits, strlen(digits));
}

void json_bool(yajl_gen json, const char *key, bool value)
{
	put_text(json, key);
	yajl_gen_bool(json, value);
}

static void json_frame(yajl_gen json, const char *key, const struct frame *frame)
{
	json_object_open(json, key);
	json_string(json, "function", frame->function);
	json_string(json, "file", frame->file);
	json_uint(json, "line", frame->line);
	json_string(json, "module", frame->module ? frame->module->path : NULL);
	json_uint(json, "offset", frame->offset);
	json_string(json, "type", frame_type_name(frame->type));
	json_object_close(json);
}

void json_stack(yajl_gen json, const char *key, const struct stack *stack)
{
	json_array_open(json, key);
	for (uint32_t i = 0; stack && i < stack->depth; i++)
		json_frame(json, NULL, stack->frames[i]);
	json_array_close(json);
}
