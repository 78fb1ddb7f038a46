/* Stacks and lock names within the text report. */
#include "analysis/sites.h"
#include "report/names.h"
#include "report/text_parts.h"

#define MAX_FRAMES_IN_LINE 4
#define MIN_FUNCTION_WIDTH 20
#define MAX_LOCK_WIDTH 60

/* Under the floor for the function, the location is left out. */
static char *frame_text(const struct page *page, const struct frame *frame, int columns)
{
	g_autofree char *label = frame_label(frame);
	g_autofree char *location = frame_location(frame);
	g_autofree char *function = NULL;
	int room = location ? columns - name_width(location) - 2 : 0;

	if (room < MIN(MIN_FUNCTION_WIDTH, name_width(label)))
		return name_shorten(label, columns);
	function = name_shorten(label, room);
	return g_strdup_printf("%s  %s%s%s", function, page_ink(page, INK_FAINT), location,
			       page_ink(page, INK_PLAIN));
}

static bool is_in_runtime(const struct frame *frame)
{
	static const char *const prefixes[] = { "libc.so", "libc-2.",	   "libpthread",
						"ld-musl", "libstdc++.so", "libc++.so" };

	for (size_t i = 0; frame->module && i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(frame->module->name, prefixes[i]))
			return true;
	return false;
}

/* The depth without the frames that start every thread, which tell the reader nothing. */
static uint32_t telling_depth(struct site site)
{
	uint32_t depth = site.stack->depth;

	if (site.stack->end != STACK_ROOT)
		return depth;
	for (depth--; depth > site.frame && is_in_runtime(site.stack->frames[depth - 1]);)
		depth--;
	return depth > site.frame ? depth : site.stack->depth;
}

static bool is_library_glue(const struct frame *frame)
{
	return sites_is_library_template(frame) ||
	       (frame->function && g_str_has_prefix(frame->function, "std::__"));
}

/* The next caller worth a reader's time: std::function alone puts five frames between two. */
static uint32_t next_telling(const struct stack *stack, uint32_t frame)
{
	uint32_t next = frame + 1;

	while (next < stack->depth && (is_library_glue(stack->frames[next]) ||
				       (next > frame + 1 && is_in_runtime(stack->frames[next]))))
		next++;
	return next;
}

/* "cache_refill  cache.c:210  <  handle_get  server.c:88": as many callers as fit @columns. */
static char *site_line(const struct page *page, struct site site, int columns)
{
	g_autofree char *first = frame_text(page, site_frame(site), columns);
	GString *line = g_string_new(first);
	uint32_t depth = site.stack ? telling_depth(site) : 0, i = site.frame;

	for (int shown = 1; depth && shown < MAX_FRAMES_IN_LINE; shown++) {
		g_autofree char *caller = NULL;
		size_t length = line->len;

		i = next_telling(site.stack, i);
		if (i >= depth)
			break;
		caller = frame_text(page, site.stack->frames[i], page->columns / 2);
		g_string_append_printf(line, "  <  %s", caller);
		if (page_width(line->str) > columns) {
			g_string_truncate(line, length);
			break;
		}
	}
	return g_string_free(line, FALSE);
}

void text_print_stack(struct page *page, int indent, struct site site, uint32_t max_frames)
{
	static const struct column columns[] = {
		{ .is_name = true },
		{ .is_name = true, .spare = 1, .ink = INK_FAINT },
		{ .spare = 2, .ink = INK_FAINT },
	};
	g_autoptr(table_t) table = table_new(columns, G_N_ELEMENTS(columns));
	const struct stack *stack = site.stack;
	uint32_t depth, i = site.frame;

	if (!stack)
		return;
	depth = page->verbose ? stack->depth : telling_depth(site);
	for (uint32_t shown = 0; i < depth && shown < max_frames; shown++) {
		const struct frame *frame = stack->frames[i];
		g_autofree char *label = frame_label(frame);

		i = page->verbose ? i + 1 : next_telling(stack, i);
		table_take(table, page->verbose ? g_steal_pointer(&label) : name_brief(label));
		table_take(table, frame_location(frame));
		table_add(table, frame->type == FRAME_NATIVE ? NULL : frame_type_name(frame->type));
	}
	table_print(table, page, indent);
	if (i < depth)
		page_line(page, indent, "(%s more %s%s)", COUNTED(depth - i, "frame"));
	else if (stack->end == STACK_TRUNCATED)
		page_line(page, indent, "(truncated: the stack is deeper)");
	else if (stack->end == STACK_BROKEN)
		page_line(page, indent, "(its callers could not be unwound)");
}

void text_print_site(struct page *page, int indent, const char *lead, struct site site)
{
	g_autofree char *line = NULL;

	if (page->verbose && site.stack) {
		g_autofree char *heading = g_strchomp(g_strdup(lead));

		if (*heading)
			page_line(page, indent, "%s", heading);
		text_print_stack(page, indent + (*heading ? 2 : 0), site, UINT32_MAX);
		return;
	}
	line = site_line(page, site,
			 MAX(page->columns - indent - page_width(lead), MIN_FUNCTION_WIDTH));
	page_line(page, indent, "%s%s", lead, line);
}

char *text_site_function(struct site site)
{
	g_autofree char *label = site.stack ? frame_label(site_frame(site)) : NULL;

	return label ? name_brief(label) : NULL;
}

char *text_lock_name(const struct page *page, const struct lock_class *lock)
{
	g_autofree char *name = name_shorten(lock->name, MIN(page->columns / 2, MAX_LOCK_WIDTH));

	return g_strconcat(page_ink(page, INK_LOCK), name, page_ink(page, INK_PLAIN), NULL);
}

char *text_lock_label(const struct lock_class *lock)
{
	g_autofree char *name = name_brief(lock->name);

	if (lock->instances > 1)
		return g_strdup_printf("%s (%s)", name, human_count(lock->instances).text);
	return g_steal_pointer(&name);
}
