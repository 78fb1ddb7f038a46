/* lockbpf top TARGET: the terminal and the loop of the live view. */
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/live.h"
#include "cli/renderer.h"
#include "cli/top_view.h"

#define ESCAPE_DELAY_MS 25

static const struct {
	attr_t attributes;
	short colour; /* 0 for none */
} ink_styles[] = {
	[INK_PLAIN] = { A_NORMAL, 0 },
	[INK_STRONG] = { A_BOLD, 0 },
	[INK_FAINT] = { A_DIM, 0 },
	[INK_LOCK] = { A_NORMAL, COLOR_CYAN },
	[INK_ERROR] = { A_BOLD, COLOR_RED },
	[INK_WARNING] = { A_BOLD, COLOR_YELLOW },
	[INK_GOOD] = { A_NORMAL, COLOR_GREEN },
};

/* Without colour the pairs stay undefined, and curses ignores them. */
static SCREEN *terminal_open(bool colour)
{
	SCREEN *screen;

	setlocale(LC_CTYPE, "");
	screen = newterm(NULL, stdout, stdin);
	if (!screen)
		return NULL;
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	nodelay(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	if (colour && start_color() == OK && use_default_colors() == OK)
		for (size_t ink = 0; ink < G_N_ELEMENTS(ink_styles); ink++)
			if (ink_styles[ink].colour)
				init_pair(ink, ink_styles[ink].colour, -1);
	return screen;
}

static void draw_line(int row, const char *text, bool highlighted)
{
	enum ink ink = INK_PLAIN;
	int room = COLS;

	move(row, 0);
	while (*text) {
		const char *start = text;

		room -= page_advance(&text, &ink);
		if (room < 0)
			break;
		attr_set(ink_styles[ink].attributes, ink_styles[ink].colour ? ink : 0, NULL);
		if (*start != '\033')
			addnstr(start, text - start);
	}
	if (highlighted)
		mvchgat(row, 0, -1, A_REVERSE, 0, NULL);
}

static void draw(struct top_view *view, const struct result *result)
{
	struct top_screen screen = top_view_draw(view, result, LINES, COLS);

	erase();
	for (int row = 0; row < (int)screen.lines->len; row++)
		draw_line(row, screen.lines->pdata[row],
			  row == screen.cursor_row || row == LINES - 1);
	refresh();
	g_ptr_array_unref(screen.lines);
}

/* False if no key is waiting. One with no meaning, such as a resize, is 0. */
static bool read_key(int *key)
{
	static const int meanings[][2] = {
		{ KEY_UP, TOP_KEY_UP },		  { KEY_DOWN, TOP_KEY_DOWN },
		{ KEY_PPAGE, TOP_KEY_PAGE_UP },	  { KEY_NPAGE, TOP_KEY_PAGE_DOWN },
		{ KEY_HOME, TOP_KEY_HOME },	  { KEY_END, TOP_KEY_END },
		{ KEY_ENTER, TOP_KEY_ENTER },	  { KEY_RIGHT, TOP_KEY_ENTER },
		{ KEY_BACKSPACE, TOP_KEY_ERASE }, { KEY_LEFT, TOP_KEY_ESCAPE },
	};
	wint_t code;
	int kind = get_wch(&code);

	*key = kind == OK ? (int)code : 0;
	for (size_t i = 0; kind == KEY_CODE_YES && i < G_N_ELEMENTS(meanings); i++)
		if (meanings[i][0] == (int)code)
			*key = meanings[i][1];
	return kind != ERR;
}

/* A quit key gives LIVE_SIGNAL, as Ctrl-C does. */
static enum live_end watch(struct top_view *view, struct live *live, struct renderer *renderer)
{
	uint64_t sample_due_ns = 0;
	enum live_end end;

	mvaddstr(0, 0, "Starting the trace...");
	while ((end = live_poll(live)) == LIVE_RUNNING) {
		bool due = live_elapsed_ns(live) >= sample_due_ns;
		const struct result *result = NULL;
		int key;

		if (due && (result = renderer_result(renderer))) {
			sample_due_ns = live_elapsed_ns(live) + NS_PER_S;
			top_view_sample(view, result);
			draw(view, result);
		}
		/* Each key acts on the screen that the one before it left. */
		while (read_key(&key)) {
			if (!top_view_key(view, key))
				return LIVE_SIGNAL;
			if (result || (result = renderer_result(renderer)))
				draw(view, result);
		}
	}
	return end;
}

static int show(const struct options *options, struct live *live, struct renderer *renderer)
{
	SCREEN *screen = terminal_open(console_format(options, stdout).colour);
	struct top_view *view;
	enum live_end end;
	struct error err;
	int failure;

	if (!screen) {
		console_say("cannot use a terminal of this type; set TERM, for example to xterm");
		return EXIT_FAILED;
	}
	view = top_view_new();
	end = watch(view, live, renderer);
	top_view_free(view);
	endwin();
	delscreen(screen);
	failure = live_stop(live, &err);
	/* A view that closes by itself leaves its report behind. */
	if (end != LIVE_SIGNAL)
		renderer_finish(renderer);
	return failure ? console_fail(EXIT_FAILED, &err) : EXIT_DONE;
}

int top_run(const struct options *options)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
		console_say("top needs a terminal; for a report, leave the word top out");
		return EXIT_USAGE;
	}
	return live_run(options, show);
}
