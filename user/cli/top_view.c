#include "cli/top_view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/top_ranking.h"
#include "report/names.h"
#include "report/text.h"
#include "report/text_parts.h"

#define MAX_BANNER_FINDINGS 3
#define MAX_HOLDERS 8
#define NO_LOCK UINT32_MAX

enum pane {
	PANE_LOCKS,
	PANE_DETAIL,
	PANE_FINDINGS
};

struct top_view {
	struct ranking *ranking;
	enum pane pane;
	enum rank_by rank_by;
	GString *filter;
	bool editing_filter;
	bool whole_stacks;
	/* The cursor follows a lock as it changes rank, once a key has chosen one. */
	uint32_t cursor_lock;
	bool cursor_chosen;
	int pending_move; /* rows, of the cursor or the text; applied at the next drawing */
	int scroll;
	int body_rows;
};

struct top_view *top_view_new(void)
{
	struct top_view *view = g_new(struct top_view, 1);

	*view = (struct top_view){ .ranking = ranking_new(),
				   .filter = g_string_new(NULL),
				   .cursor_lock = NO_LOCK };
	return view;
}

void top_view_free(struct top_view *view)
{
	ranking_free(view->ranking);
	g_string_free(view->filter, TRUE);
	g_free(view);
}

void top_view_sample(struct top_view *view, const struct result *result)
{
	ranking_sample(view->ranking, result);
}

static void edit_filter(struct top_view *view, int key)
{
	GString *filter = view->filter;

	view->editing_filter = key != TOP_KEY_ENTER && key != TOP_KEY_ESCAPE;
	if (key == TOP_KEY_ESCAPE)
		g_string_truncate(filter, 0);
	else if (key == TOP_KEY_ERASE && filter->len)
		g_string_truncate(filter,
				  g_utf8_prev_char(filter->str + filter->len) - filter->str);
	else if (key > 0 && g_unichar_isprint(key))
		g_string_append_unichar(filter, key);
}

static void show_pane(struct top_view *view, enum pane pane)
{
	view->pane = view->pane == pane ? PANE_LOCKS : pane;
	view->scroll = 0;
}

static int rows_moved(const struct top_view *view, int key)
{
	switch (key) {
	case TOP_KEY_UP:
	case 'k':
		return -1;
	case TOP_KEY_DOWN:
	case 'j':
		return 1;
	case TOP_KEY_PAGE_UP:
		return -view->body_rows;
	case TOP_KEY_PAGE_DOWN:
	case ' ':
		return view->body_rows;
	case TOP_KEY_HOME:
		return -INT16_MAX;
	case TOP_KEY_END:
		return INT16_MAX;
	default:
		return 0;
	}
}

bool top_view_key(struct top_view *view, int key)
{
	if (view->editing_filter) {
		edit_filter(view, key);
	} else if (key == 'q') {
		return false;
	} else if (key == TOP_KEY_ENTER && view->cursor_lock != NO_LOCK) {
		show_pane(view, PANE_DETAIL);
	} else if (key == 'f') {
		show_pane(view, PANE_FINDINGS);
	} else if (key == TOP_KEY_ESCAPE || key == '/') {
		if (view->pane == PANE_LOCKS)
			g_string_truncate(view->filter, 0);
		show_pane(view, PANE_LOCKS);
		view->editing_filter = key == '/';
	} else if (key == 's') {
		view->rank_by = (view->rank_by + 1) % RANK_BY_COUNT;
		view->cursor_chosen = false;
	} else if (key == 'v') {
		view->whole_stacks = !view->whole_stacks;
	} else {
		view->pending_move += rows_moved(view, key);
	}
	return true;
}

/* A page whose lines are kept. */
struct sheet {
	struct page page;
	char *text;
	size_t size;
};

static struct page *sheet_open(struct sheet *sheet, int columns)
{
	struct format_options options = { .out = open_memstream(&sheet->text, &sheet->size),
					  .colour = true,
					  .columns = columns };

	sheet->page = page_start(&options);
	return &sheet->page;
}

static GPtrArray *sheet_close(struct sheet *sheet)
{
	GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);

	fclose(sheet->page.out);
	for (const char *line = sheet->text, *end; (end = strchr(line, '\n')); line = end + 1)
		g_ptr_array_add(lines, g_strndup(line, end - line));
	free(sheet->text);
	return lines;
}

static void print_heading(struct page *page, const struct top_view *view,
			  const struct result *result)
{
	size_t shown = 0;

	text_print_subject(page, result);
	page->wraps = false;
	while (view->pane != PANE_FINDINGS &&
	       shown < MIN(result->finding_count, MAX_BANNER_FINDINGS) &&
	       result->findings[shown]->severity > SEVERITY_NOTE)
		text_print_severity_and_title(page, result->findings[shown++]);
	fputc('\n', page->out);
}

static void add_lock_row(struct table *table, const struct ranked_lock *row, bool with_pid)
{
	const struct lock_class *lock = row->lock;
	const struct holder *culprit = text_main_holder(lock);
	bool waited = lock->waits.total_ns > 0;

	table_take(table, text_lock_label(lock));
	table_take(table, with_pid ? g_strdup_printf("%u", lock->pid) : NULL);
	table_add(table, row->wait_ns_per_s ? human_duration(row->wait_ns_per_s).text : "-");
	table_add(table, row->waits_per_s ? human_count(ceil(row->waits_per_s)).text : "-");
	table_add(table, lock->waiting_now ? human_count(lock->waiting_now).text : "-");
	table_add(table, waited ? human_duration(lock->waits.total_ns).text : "-");
	table_add(table, waited ? human_duration(lock->waits.max_ns).text : "-");
	table_add(table, lock->holds.count
				 ? human_duration(lock->holds.total_ns / lock->holds.count).text
				 : "-");
	table_take(table, culprit ? frame_label(site_frame(culprit->site)) : NULL);
}

/* Moves the cursor among @rows, scrolls it into view, and gives its index. */
static int place_cursor(struct top_view *view, const GArray *rows, int visible)
{
	int cursor = 0, last = (int)rows->len - 1;

	for (int i = 0; view->cursor_chosen && i <= last; i++)
		if (g_array_index(rows, struct ranked_lock, i).lock->id == view->cursor_lock)
			cursor = i;
	cursor = CLAMP(cursor + view->pending_move, 0, last);
	view->cursor_chosen |= view->pending_move != 0;
	view->cursor_lock = g_array_index(rows, struct ranked_lock, cursor).lock->id;
	view->scroll = CLAMP(view->scroll, cursor - visible + 1, cursor);
	view->scroll = CLAMP(view->scroll, 0, MAX(last + 1 - visible, 0));
	return cursor;
}

/* Gives the cursor's line, or -1. */
static int print_locks(struct page *page, struct top_view *view, const struct result *result)
{
	static const struct column columns[] = {
		{ "LOCK", .is_name = true, .ink = INK_LOCK },
		{ "PID", .right = true, .spare = 1 },
		{ "WAIT/S", .right = true },
		{ "WAITS/S", .right = true, .spare = 4 },
		{ "NOW", .right = true, .spare = 5 },
		{ "TOTAL", .right = true, .spare = 2 },
		{ "MAX", .right = true, .spare = 6 },
		{ "HOLD AVG", .right = true, .spare = 7 },
		{ "MAIN HOLDER", .is_name = true, .spare = 3 },
	};
	g_autoptr(GArray) rows =
		ranking_list(view->ranking, result, view->rank_by, view->filter->str);
	g_autoptr(table_t) table = table_new(columns, G_N_ELEMENTS(columns));
	int visible = MAX(view->body_rows - 1, 1), cursor;

	if (!rows->len) {
		view->cursor_lock = NO_LOCK;
		page_line(page, 0,
			  view->filter->len ? "No lock matches the filter."
					    : "No lock has been seen yet.");
		return -1;
	}
	cursor = place_cursor(view, rows, visible);
	for (int i = view->scroll; i < MIN((int)rows->len, view->scroll + visible); i++)
		add_lock_row(table, &g_array_index(rows, struct ranked_lock, i),
			     result->process_count > 1);
	table_print(table, page, 0);
	return 1 + cursor - view->scroll;
}

static void print_detail(struct page *page, const struct top_view *view,
			 const struct result *result)
{
	for (size_t i = 0; i < result->lock_count; i++) {
		const struct lock_class *lock = result->locks[i];
		g_autofree char *name = NULL;

		if (lock->id != view->cursor_lock)
			continue;
		name = text_lock_name(page, lock);
		page_line(
			page, 0,
			"%s (%s), since the start: %s of waiting, in %s %s%s; seen taken %s %s%s.",
			name, lock_kind_name(lock->kind), human_duration(lock->waits.total_ns).text,
			COUNTED(lock->waits.count, "wait"), COUNTED(lock->acquisitions, "time"));
		text_print_open_waits(page, result, lock);
		text_print_holders(page, lock, MAX_HOLDERS);
	}
}

static void print_findings(struct page *page, const struct result *result)
{
	if (!result->finding_count)
		text_print_findings(page, result);
	for (size_t i = 0; i < result->finding_count; i++)
		text_print_finding(page, result->findings[i]);
	text_print_caveats(page, result);
}

static char *footer(const struct top_view *view, const struct result *result)
{
	static const char *const rank_names[RANK_BY_COUNT] = { "recent", "total", "waits",
							       "max",	 "hold",  "name" };

	if (view->editing_filter)
		return g_strdup_printf("filter: %s_  (Enter keeps it, Esc clears it)",
				       view->filter->str);
	if (view->pane != PANE_LOCKS)
		return g_strdup_printf("q quit  Esc back  Up/Down scroll  v %s",
				       view->whole_stacks ? "less" : "whole stacks");
	return g_strdup_printf("q quit  Enter holders  f findings (%zu)  s sort: %s  / filter%s%s",
			       result->finding_count, rank_names[view->rank_by],
			       view->filter->len ? ": " : "", view->filter->str);
}

struct top_screen top_view_draw(struct top_view *view, const struct result *result, int rows,
				int columns)
{
	struct top_screen screen = { .cursor_row = -1 };
	g_autoptr(GPtrArray) body = NULL;
	struct sheet sheet;
	struct page *page;
	int first = 0;

	print_heading(sheet_open(&sheet, columns), view, result);
	screen.lines = sheet_close(&sheet);
	g_ptr_array_set_size(screen.lines, MIN((int)screen.lines->len, rows / 3));
	view->body_rows = MAX(rows - 1 - (int)screen.lines->len, 0);

	page = sheet_open(&sheet, columns);
	page->verbose = view->whole_stacks;
	if (view->pane == PANE_LOCKS)
		screen.cursor_row = print_locks(page, view, result);
	else if (view->pane == PANE_DETAIL)
		print_detail(page, view, result);
	else
		print_findings(page, result);
	body = sheet_close(&sheet);

	if (view->pane != PANE_LOCKS)
		first = view->scroll = CLAMP(view->scroll + view->pending_move, 0,
					     MAX((int)body->len - view->body_rows, 0));
	view->pending_move = 0;
	if (screen.cursor_row >= 0)
		screen.cursor_row += screen.lines->len;
	for (int i = first; i < first + view->body_rows; i++)
		g_ptr_array_add(screen.lines, g_strdup(i < (int)body->len ? body->pdata[i] : ""));
	g_ptr_array_add(screen.lines, footer(view, result));
	return screen;
}
