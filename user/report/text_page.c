#include "report/text_page.h"

#include <string.h>

#include "report/names.h"

#define FILE_COLUMNS 132
#define MIN_COLUMNS 30
#define GUTTER 2
/* Names are shortened this far before a column is left out, and to the minimum after. */
#define READABLE_NAME_WIDTH 24
#define MIN_NAME_WIDTH 8
#define MAX_TABLE_COLUMNS 12

static const char *const escapes[] = {
	[INK_PLAIN] = "\033[0m", [INK_STRONG] = "\033[1m",   [INK_FAINT] = "\033[2m",
	[INK_LOCK] = "\033[36m", [INK_ERROR] = "\033[1;31m", [INK_WARNING] = "\033[1;33m",
	[INK_GOOD] = "\033[32m",
};

struct page page_start(const struct format_options *options)
{
	return (struct page){
		.out = options->out,
		.columns = options->columns ? MAX(options->columns, MIN_COLUMNS) : FILE_COLUMNS,
		.wraps = options->columns > 0,
		.colour = options->colour,
		.verbose = options->verbose,
	};
}

const char *page_ink(const struct page *page, enum ink ink)
{
	return page->colour ? escapes[ink] : "";
}

int page_advance(const char **text, enum ink *ink)
{
	const char *start = *text;

	if (*start != '\033') {
		*text = g_utf8_next_char(start);
		return character_width(start);
	}
	*text = strchr(start, 'm') + 1;
	for (size_t i = 0; ink && i < G_N_ELEMENTS(escapes); i++)
		if (g_str_has_prefix(start, escapes[i]))
			*ink = i;
	return 0;
}

int page_width(const char *text)
{
	int width = 0;

	while (*text)
		width += page_advance(&text, NULL);
	return width;
}

void page_gap(struct page *page)
{
	page->gap_due = page->started;
}

static void begin_line(struct page *page, int indent)
{
	fprintf(page->out, "%s%*s", page->gap_due ? "\n" : "", indent, "");
	page->started = true;
	page->gap_due = false;
}

/* Where to break @text so that it takes at most @room: at a space, if there is one. */
static const char *line_end(const char *text, int room)
{
	const char *space = NULL;

	for (const char *start = text; *text;) {
		const char *here = text;

		if (*here == ' ' && here > start && here[-1] != ' ')
			space = here;
		room -= page_advance(&text, NULL);
		if (room < 0 && here > start)
			return space ? space : here;
	}
	return text;
}

/* The cursor is at @column. Later lines start at @indent. */
static void put_wrapped(struct page *page, int column, int indent, const char *text)
{
	for (;;) {
		const char *end = line_end(text, page->wraps ? page->columns - column : INT_MAX);

		fprintf(page->out, "%.*s\n", (int)(end - text), text);
		text = end + strspn(end, " ");
		if (!*text)
			return;
		begin_line(page, column = indent);
	}
}

void page_line(struct page *page, int indent, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	begin_line(page, indent);
	put_wrapped(page, indent, indent ? indent + GUTTER : 0, text);
}

size_t page_rows(const struct page *page, size_t count, size_t limit)
{
	return page->verbose ? count : MIN(count, limit);
}

void page_rest(struct page *page, int indent, size_t count)
{
	if (count)
		page_line(page, indent, "%sand %s more (-v shows all)%s", page_ink(page, INK_FAINT),
			  human_count(count).text, page_ink(page, INK_PLAIN));
}

void page_entry(struct page *page, const char *term, int term_width, const char *meaning)
{
	int column = GUTTER + term_width + GUTTER;

	if (page_width(term) > term_width || page->columns - column < READABLE_NAME_WIDTH) {
		page_line(page, GUTTER, "%s", term);
		column = MIN(column, page->columns / 4);
		begin_line(page, column);
	} else {
		begin_line(page, GUTTER);
		fprintf(page->out, "%s%*s", term, term_width - page_width(term) + GUTTER, "");
	}
	put_wrapped(page, column, column, meaning);
}

struct table {
	const struct column *columns;
	size_t count;
	GPtrArray *cells;
	int widths[MAX_TABLE_COLUMNS]; /* 0 while a column is empty */
};

struct table *table_new(const struct column *columns, size_t count)
{
	struct table *table = g_new(struct table, 1);

	g_assert(count <= MAX_TABLE_COLUMNS);
	*table = (struct table){ columns, count, .cells = g_ptr_array_new_with_free_func(g_free) };
	return table;
}

void table_free(struct table *table)
{
	g_ptr_array_unref(table->cells);
	g_free(table);
}

void table_take(struct table *table, char *text)
{
	size_t index = table->cells->len % table->count;
	const char *title = table->columns[index].title;

	if (text && *text) {
		int width = MAX(page_width(text), title ? page_width(title) : 0);

		table->widths[index] = MAX(table->widths[index], width);
	}
	g_ptr_array_add(table->cells, text ? text : g_strdup(""));
}

void table_add(struct table *table, const char *text)
{
	table_take(table, g_strdup(text));
}

static int total_width(const int *widths, size_t count)
{
	int total = -GUTTER;

	for (size_t i = 0; i < count; i++)
		total += widths[i] ? widths[i] + GUTTER : 0;
	return total;
}

int table_width(const struct table *table)
{
	return total_width(table->widths, table->count);
}

/* Narrows the widest names first, down to @floor. Returns whether the table then fits. */
static bool narrow_names(const struct table *table, int *widths, int room, int floor)
{
	while (total_width(widths, table->count) > room) {
		int *widest = NULL;

		for (size_t i = 0; i < table->count; i++)
			if (table->columns[i].is_name && widths[i] > (widest ? *widest : floor))
				widest = &widths[i];
		if (!widest)
			return false;
		*widest = MIN(*widest - 1, MAX(room, floor));
	}
	return true;
}

static void fit_columns(const struct table *table, int *widths, int room)
{
	int spare = 0;

	for (size_t i = 0; i < table->count; i++)
		spare = MAX(spare, table->columns[i].spare);
	for (; spare >= 0; spare--) {
		for (size_t i = 0; i < table->count; i++)
			widths[i] = table->columns[i].spare > spare ? 0 : table->widths[i];
		if (narrow_names(table, widths, room, spare ? READABLE_NAME_WIDTH : MIN_NAME_WIDTH))
			return;
	}
}

/* NULL @cells is the heading. */
static void print_row(const struct table *table, struct page *page, const int *widths,
		      char *const *cells)
{
	int padding = 0;

	for (size_t i = 0; i < table->count; i++) {
		const struct column *column = &table->columns[i];
		const char *text = cells ? cells[i] : column->title;
		enum ink ink = cells ? column->ink : INK_STRONG;
		g_autofree char *shortened = NULL;
		int slack;

		if (!widths[i])
			continue;
		if (page_width(text) > widths[i]) {
			shortened = name_shorten(text, widths[i]);
			text = shortened;
		}
		slack = widths[i] - page_width(text);
		padding += column->right ? slack : 0;
		if (*text) {
			fprintf(page->out, "%*s%s%s%s", padding, "", ink ? page_ink(page, ink) : "",
				text, ink ? page_ink(page, INK_PLAIN) : "");
			padding = 0;
		}
		padding += GUTTER + (column->right ? 0 : slack);
	}
	fputc('\n', page->out);
}

void table_print(const struct table *table, struct page *page, int indent)
{
	int widths[MAX_TABLE_COLUMNS] = { 0 };

	fit_columns(table, widths, page->columns - indent);
	if (table->columns[0].title && table->cells->len) {
		begin_line(page, indent);
		print_row(table, page, widths, NULL);
	}
	for (size_t first = 0; first < table->cells->len; first += table->count) {
		begin_line(page, indent);
		print_row(table, page, widths, (char *const *)table->cells->pdata + first);
	}
}
