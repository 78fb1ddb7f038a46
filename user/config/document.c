/*
 * libyaml takes quadratic time over deep nesting and over anchors, and would silently leave a
 * second document unread. So the text is first checked as a stream of events, and only then loaded.
 */
#include "config/document.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#define MAX_DEPTH 16
#define MAX_ALIASES 1000 /* anchors and their uses, together */

/* The line of a byte, for errors that libyaml finds before it counts lines. */
static size_t line_at(const char *text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

/* Spells out what an editor hides, such as a tab or a no-break space. Empty for UTF-16. */
static char *quote_line(const char *text, size_t size, size_t line)
{
	g_autofree char *copy = g_strndup(text, size);
	g_autofree char *escaped = NULL;
	char *start = copy;

	while (--line && *(start = strchrnul(start, '\n')))
		start++;
	start[MIN(strcspn(start, "\r\n"), 80)] = '\0';
	if (!*start || memchr(text, 0, size))
		return g_strdup("");
	escaped = g_strescape(start, "\"\\");
	return g_strconcat(" in '", escaped, "'", NULL);
}

/* YAML takes it for a letter, and may stumble only on the next line. Gives its line, or 0. */
static size_t no_break_space_near(const char *text, size_t size, size_t line)
{
	size_t here = 1;

	for (size_t i = 0; i + 1 < size && here <= line; here += text[i++] == '\n')
		if (here + 1 >= line && !memcmp(text + i, "\xc2\xa0", 2))
			return here;
	return 0;
}

static const char *syntax_remedy(const yaml_parser_t *parser)
{
	const char *context = parser->context ? parser->context : "";

	if (strstr(context, "alias") || strstr(parser->problem, "alias"))
		return "put quotes around a pattern that starts with *";
	if (strstr(parser->problem, "tab") || strstr(parser->problem, "cannot start any token"))
		return "indent with spaces, not tabs, and put quotes around odd characters";
	if (strstr(context, "flow"))
		return "close every bracket, and put quotes around a value that has any of []{},:";
	return "check the indentation and the quotes";
}

static int syntax_error(const char *path, const char *text, size_t size,
			const yaml_parser_t *parser, struct error *err)
{
	size_t line = parser->problem_mark.line + 1;
	size_t odd_line = no_break_space_near(text, size, line);
	g_autofree char *quoted = quote_line(text, size, odd_line ?: line);
	g_autofree char *context = NULL;

	if (parser->error == YAML_MEMORY_ERROR)
		return error_set(err, ENOMEM, "cannot read %s: out of memory", path);
	if (parser->error == YAML_READER_ERROR)
		return error_set(err, EINVAL, "%s:%zu: %s; save the config as UTF-8 text", path,
				 line_at(text, MIN(parser->problem_offset, size)), parser->problem);
	if (odd_line)
		return error_set(err, EINVAL,
				 "%s:%zu: bad YAML%s: it has a no-break space; type a plain one",
				 path, odd_line, quoted);
	if (parser->context && parser->context_mark.line + 1 != line)
		context = g_strdup_printf(" %s from line %zu", parser->context,
					  parser->context_mark.line + 1);
	return error_set(err, EINVAL, "%s:%zu: bad YAML%s: %s%s; %s", path, line, quoted,
			 parser->problem, context ? context : "", syntax_remedy(parser));
}

struct tally {
	int depth;
	int aliases;
	int documents;
};

/* Returns what is wrong, or NULL. */
static const char *tally_event(struct tally *tally, const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_DOCUMENT_START_EVENT:
		tally->documents++;
		return NULL;
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		tally->depth--;
		return NULL;
	case YAML_SEQUENCE_START_EVENT:
		tally->depth++;
		tally->aliases += !!event->data.sequence_start.anchor;
		break;
	case YAML_MAPPING_START_EVENT:
		tally->depth++;
		tally->aliases += !!event->data.mapping_start.anchor;
		break;
	case YAML_ALIAS_EVENT:
		tally->aliases++;
		break;
	case YAML_SCALAR_EVENT:
		tally->aliases += !!event->data.scalar.anchor;
		/* A closing "---" starts a document that holds nothing. */
		if (!tally->depth && !event->data.scalar.length)
			return NULL;
		break;
	default:
		return NULL;
	}
	if (tally->documents > 1)
		return "a second YAML document starts here; remove the --- and join the two";
	if (tally->depth > MAX_DEPTH)
		return "nested more than " G_STRINGIFY(MAX_DEPTH) " deep; a config needs 3 levels";
	if (tally->aliases > MAX_ALIASES)
		return "more than " G_STRINGIFY(MAX_ALIASES) " anchors and aliases; write them out";
	return NULL;
}

static void parser_start(yaml_parser_t *parser, const char *text, size_t size)
{
	if (!yaml_parser_initialize(parser))
		g_error("out of memory");
	yaml_parser_set_input_string(parser, (const unsigned char *)text, size);
}

static int check_limits(const char *path, const char *text, size_t size, struct error *err)
{
	struct tally tally = { 0 };
	yaml_parser_t parser;
	int result = 0;

	parser_start(&parser, text, size);
	while (!result && !parser.stream_end_produced) {
		yaml_event_t event;
		const char *problem;

		if (!yaml_parser_parse(&parser, &event)) {
			result = syntax_error(path, text, size, &parser, err);
			break;
		}
		problem = tally_event(&tally, &event);
		if (problem)
			result = error_set(err, EINVAL, "%s:%zu: %s", path,
					   event.start_mark.line + 1, problem);
		yaml_event_delete(&event);
	}
	yaml_parser_delete(&parser);
	return result;
}

int document_load(const char *path, const char *text, size_t size, yaml_document_t *document,
		  struct error *err)
{
	yaml_parser_t parser;
	int result;

	if (size > CONFIG_MAX_SIZE)
		return error_set(err, EFBIG,
				 "%s is over %d MB, too large for a config; check the path", path,
				 CONFIG_MAX_SIZE >> 20);
	result = check_limits(path, text, size, err);
	if (result)
		return result;
	parser_start(&parser, text, size);
	if (!yaml_parser_load(&parser, document))
		result = syntax_error(path, text, size, &parser, err);
	yaml_parser_delete(&parser);
	return result;
}
