/*
 * HotSpot and Mono give a method's name as it is. V8 gives "JS:*name /path/file.js:LINE:COLUMN",
 * where the mark is its tier: "~" is the interpreter, and "^", "+" and "*" are compilers.
 */
#include "symbolize/jit_name.h"

#include <glib.h>
#include <string.h>

static bool is_interpreter(const char *name)
{
	return !strcmp(name, "Interpreter") || g_str_has_prefix(name, "BytecodeHandler:") ||
	       g_str_has_prefix(name, "Builtin:Interpreter");
}

/* What follows the tag, or NULL if @name is not that of a JavaScript function. */
static const char *after_v8_tag(const char *name)
{
	static const char *const tags[] = { "JS:",     "LazyCompile:", "Function:",
					    "Script:", "Eval:",	       "InterpretedFunction:" };

	for (size_t i = 0; i < G_N_ELEMENTS(tags); i++) {
		size_t length = strlen(tags[i]);

		/* Mono's names have a colon after the class, which may be called Script. */
		if (!strncmp(name, tags[i], length) && !g_str_has_suffix(name, ")"))
			return name + length;
	}
	return NULL;
}

/* Cuts a final ":NUMBER" off @text. Returns the number, or 0. */
static uint32_t cut_number(char *text)
{
	char *colon = strrchr(text, ':');
	guint64 number;

	if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT32_MAX, &number, NULL))
		return 0;
	*colon = '\0';
	return number;
}

/* Points @frame into @text. The line is where the function starts: the map has no other. */
static void parse_v8_function(char *text, struct frame *frame)
{
	if (*text == '~')
		frame->type = FRAME_INTERPRETED;
	text += strspn(text, "~^+*'");

	/* Both a name ("get size") and a path may have spaces. */
	char *space = strstr(text, " /") ?: strrchr(text, ' ');
	if (space) {
		uint32_t last = cut_number(space);

		frame->line = cut_number(space) ?: last;
		frame->file = space[1] ? space + 1 : NULL;
		*space = '\0';
	}
	frame->function = *text ? text : "(anonymous)";
}

const struct frame *jit_name_frame(struct catalog *catalog, const char *name, uint64_t address)
{
	g_autofree char *javascript = g_strdup(after_v8_tag(name));
	struct frame frame = {
		.type = is_interpreter(name) ? FRAME_INTERPRETED : FRAME_JIT,
		.function = name,
		.offset = address,
	};

	if (javascript)
		parse_v8_function(javascript, &frame);
	return catalog_frame(catalog, &frame);
}
