#include "report/names.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

#define CUT ".."

char *name_safe(const char *text)
{
	GString *safe;

	if (!text)
		return g_strdup(NAME_UNKNOWN);
	safe = g_string_sized_new(strlen(text));
	while (*text) {
		gunichar c = g_utf8_get_char_validated(text, -1);

		if (g_unichar_isprint(c) && g_unichar_type(c) != G_UNICODE_LINE_SEPARATOR &&
		    g_unichar_type(c) != G_UNICODE_PARAGRAPH_SEPARATOR) {
			g_string_append_unichar(safe, c);
			text = g_utf8_next_char(text);
		} else {
			g_string_append_printf(safe, "\\x%02x", (unsigned char)*text++);
		}
	}
	return g_string_free(safe, FALSE);
}

int character_width(const char *character)
{
	gunichar c = g_utf8_get_char(character);

	return g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

int name_width(const char *text)
{
	int width = 0;

	for (; *text; text = g_utf8_next_char(text))
		width += character_width(text);
	return width;
}

/*
 * The length of what starts @text and has brackets that open nothing: "operator()", "operator<<",
 * or the "()" of "flush()::guard", which --lock and a config need as it is.
 */
static size_t literal_length(const char *text)
{
	size_t word = strlen("operator");

	if (g_str_has_prefix(text, "()::"))
		return strlen("()");
	if (!g_str_has_prefix(text, "operator"))
		return 0;
	return word + (g_str_has_prefix(text + word, "()") ? 2 : strspn(text + word, "<>=-"));
}

/* Just past the bracket that closes the one at @text, or NULL. */
static const char *group_end(const char *text, char close)
{
	char open = *text;
	int depth = 0;

	for (; *text; text++) {
		depth += (*text == open) - (*text == close);
		if (depth == 0)
			return text + 1;
	}
	return NULL;
}

/* Replaces each bracketed group that follows a word: "f(int)", but not "f (512)". */
static char *replace_groups(const char *text, char open, char close, const char *replacement)
{
	GString *out = g_string_new(NULL);

	while (*text) {
		size_t length = literal_length(text);

		if (!length && *text == open && out->len && !strchr(" :", out->str[out->len - 1])) {
			const char *end = group_end(text, close);

			if (!end)
				return g_string_free(g_string_append(out, text), FALSE);
			g_string_append(out, replacement);
			text = end + (g_str_has_prefix(end, " const") ? strlen(" const") : 0);
			continue;
		}
		length = MAX(length, 1);
		g_string_append_len(out, text, length);
		text += length;
	}
	return g_string_free(out, FALSE);
}

char *name_brief(const char *text)
{
	g_autofree char *safe = name_safe(text);
	char *hash = g_strrstr(safe, "::h");

	if (hash && strlen(hash + 3) == 16 && strspn(hash + 3, "0123456789abcdef") == 16)
		*hash = '\0';
	return replace_groups(safe, '(', ')', "");
}

static char *cut_middle(const char *text, int columns)
{
	const char *head = text, *tail = text + strlen(text);
	int room = columns - (int)strlen(CUT), head_room = room / 2;

	if (room < 0)
		return g_strndup(CUT, MAX(columns, 0));
	for (room -= head_room; character_width(head) <= head_room; head = g_utf8_next_char(head))
		head_room -= character_width(head);
	for (room += head_room; character_width(g_utf8_prev_char(tail)) <= room;) {
		tail = g_utf8_prev_char(tail);
		room -= character_width(tail);
	}
	return g_strdup_printf("%.*s" CUT "%s", (int)(head - text), text, tail);
}

char *name_shorten(const char *text, int columns)
{
	g_autofree char *brief = name_brief(text);
	g_autofree char *bare = NULL;
	const char *rest, *scope;
	int width;

	if (name_width(brief) <= columns)
		return g_steal_pointer(&brief);
	rest = bare = replace_groups(brief, '<', '>', "<>");
	width = name_width(bare);
	/* The innermost scope stays: "get" alone says too little. */
	while (width > columns && (scope = strstr(rest, "::")) && strstr(scope + 2, "::"))
		for (; rest < scope + 2; rest = g_utf8_next_char(rest))
			width -= character_width(rest);
	return width <= columns ? g_strdup(rest) : cut_middle(rest, columns);
}

char *frame_label(const struct frame *frame)
{
	g_autofree char *module = NULL;

	if (!frame || frame->function)
		return name_safe(frame ? frame->function : NULL);
	if (!frame->module)
		return g_strdup_printf("0x%" PRIx64, frame->offset);
	module = name_safe(frame->module->name);
	return g_strdup_printf("%s+0x%" PRIx64, module, frame->offset);
}

char *frame_location(const struct frame *frame)
{
	g_autofree char *base = NULL, *file = NULL;

	if (!frame || !frame->file)
		return NULL;
	base = g_path_get_basename(frame->file);
	file = name_safe(base);
	return frame->line ? g_strdup_printf("%s:%u", file, frame->line) : g_steal_pointer(&file);
}

bool lock_is_named_by_origin(const struct lock_class *lock)
{
	g_autofree char *origin = frame_label(site_frame(lock->origin));
	g_autofree char *name = name_safe(lock->base_name);

	return lock->origin.stack && g_str_equal(origin, name);
}

char *thread_label(const struct thread_ref *thread)
{
	if (thread->name && *thread->name)
		return name_safe(thread->name);
	return thread->tid ? g_strdup_printf("thread %u", thread->tid) : g_strdup("a thread");
}

char *thread_and_tid(const struct thread_ref *thread)
{
	g_autofree char *label = thread_label(thread);

	if (!thread->tid || !thread->name || !*thread->name)
		return g_steal_pointer(&label);
	return g_strdup_printf("%s (tid %u)", label, thread->tid);
}

struct human human_duration(uint64_t ns)
{
	static const struct {
		const char *name;
		uint64_t ns;
		double decimal_below;
	} units[] = {
		{ "ns", 1, 0 },
		{ "us", NS_PER_US, 9.95 },
		{ "ms", NS_PER_MS, 9.95 },
		{ "s", NS_PER_S, 99.95 },
	};
	struct human human;
	size_t unit = 0;
	double value;

	while ((value = (double)ns / units[unit].ns) >= 999.5 && unit + 1 < G_N_ELEMENTS(units))
		unit++;
	snprintf(human.text, sizeof(human.text), "%.*f %s", value < units[unit].decimal_below,
		 value, units[unit].name);
	return human;
}

struct human human_count(uint64_t count)
{
	struct human human = { { 0 } };
	char digits[24], *out = human.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return human;
}

struct human human_share(double part, double whole)
{
	double percent = whole > 0 ? part / whole * 100 : 0;
	struct human human;

	if (percent > 0 && percent < 1)
		return (struct human){ "<1%" };
	if (percent > 99 && percent < 100)
		return (struct human){ "99%" };
	snprintf(human.text, sizeof(human.text), "%.0f%%", percent);
	return human;
}
