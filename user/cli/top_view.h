/*
 * What `lockbpf top` shows and what its keys do. It writes lines of text as the report does, and
 * leaves the terminal to top.c.
 */
#pragma once

#include "report/text_page.h"

/* Keys that are not characters. */
enum top_key {
	TOP_KEY_ENTER = '\n',
	TOP_KEY_ESCAPE = 27,
	TOP_KEY_ERASE = 127,
	TOP_KEY_UP = -1,
	TOP_KEY_DOWN = -2,
	TOP_KEY_PAGE_UP = -3,
	TOP_KEY_PAGE_DOWN = -4,
	TOP_KEY_HOME = -5,
	TOP_KEY_END = -6,
};

struct top_screen {
	GPtrArray *lines; /* exactly as many as there are rows, with page_ink() escapes */
	int cursor_row;	  /* -1 if no row is selected */
};

struct top_view;

struct top_view *top_view_new(void);
void top_view_free(struct top_view *view);

/* To be called once a second: "recent" is the last few of these. */
void top_view_sample(struct top_view *view, const struct result *result);
/* @key is a Unicode character or an enum top_key. Returns false for one that quits. */
bool top_view_key(struct top_view *view, int key);
struct top_screen top_view_draw(struct top_view *view, const struct result *result, int rows,
				int columns);
