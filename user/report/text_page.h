/*
 * Lays out sentences and tables for a terminal. Text given here is safe (names.h), apart from the
 * escapes of page_ink(). Off a terminal no line is wrapped, so that it can be searched.
 */
#pragma once

#include <glib.h>

#include "report/format.h"

struct page {
	FILE *out;
	int columns; /* what tables and stacks are fitted to */
	bool wraps;
	bool colour;
	bool verbose;
	bool started, gap_due;
};

enum ink {
	INK_PLAIN,
	INK_STRONG,
	INK_FAINT,
	INK_LOCK,
	INK_ERROR,
	INK_WARNING,
	INK_GOOD,
};

struct page page_start(const struct format_options *options);

/* The escape that switches to @ink; empty without colour. */
const char *page_ink(const struct page *page, enum ink ink);
/* Steps over a character or an escape, and gives its width. An escape sets @ink, if not NULL. */
int page_advance(const char **text, enum ink *ink);
/* The columns that @text takes, escapes aside. */
int page_width(const char *text);

/* A blank line before whatever comes next, if anything does. */
void page_gap(struct page *page);
void page_line(struct page *page, int indent, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* How many of @count rows to show: all if the page is verbose, else at most @limit. */
size_t page_rows(const struct page *page, size_t count, size_t limit);
/* Says that @count rows were left out, if any were. */
void page_rest(struct page *page, int indent, size_t count);
/* An item of a list: @term in a column of @term_width, with @meaning beside it. */
void page_entry(struct page *page, const char *term, int term_width, const char *meaning);

struct column {
	const char *title; /* NULL in all columns for a table with no heading */
	bool right;
	bool is_name; /* its cells are names, shortened to fit */
	int spare;    /* on a narrow page, the columns with the highest are left out; 0 never is */
	enum ink ink;
};

struct table;

/* @columns must outlive it. A column whose cells are all empty is left out. */
struct table *table_new(const struct column *columns, size_t count);
/* The next cell, row by row. NULL is an empty one. */
void table_add(struct table *table, const char *text);
/* The same, taking over @text. */
void table_take(struct table *table, char *text);
/* Its width with nothing shortened or left out. */
int table_width(const struct table *table);
void table_print(const struct table *table, struct page *page, int indent);
void table_free(struct table *table);

typedef struct table table_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(table_t, table_free)
