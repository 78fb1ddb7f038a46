#include "cli/values.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

#define DIGITS "0123456789"
#define KIB 1024.0

struct unit {
	const char *names; /* each between spaces */
	double scale;
};

/* A plain decimal number, then one of @units in any letter case. */
static bool parse_quantity(const char *text, const struct unit *units, double *value)
{
	size_t length = strspn(text, DIGITS ".");
	g_autofree char *number = g_strndup(text, length);
	g_autofree char *lower = g_ascii_strdown(text + length, -1);
	g_autofree char *name = g_strconcat(" ", lower, " ", NULL);
	char *end;

	*value = g_ascii_strtod(number, &end);
	if (end == number || *end || strchr(lower, ' '))
		return false;
	for (; units->names; units++) {
		if (strstr(units->names, name)) {
			*value *= units->scale;
			return *value < (double)INT64_MAX;
		}
	}
	return false;
}

static bool parse_time(const struct value_type *type G_GNUC_UNUSED, const char *text, void *field)
{
	static const struct unit units[] = {
		{ " ns ", 1 },
		{ " us ", NS_PER_US },
		{ " ms ", NS_PER_MS },
		{ "  s ", NS_PER_S },
		{ " m min ", 60 * NS_PER_S },
		{ " h ", 3600 * NS_PER_S },
		{ 0 },
	};
	double ns;

	/* Rounding to zero would mean "no limit". */
	if (!parse_quantity(text, units, &ns) || (ns > 0 && ns < 1))
		return false;
	*(uint64_t *)field = llround(ns);
	return true;
}

static bool parse_size(const struct value_type *type G_GNUC_UNUSED, const char *text, void *field)
{
	static const struct unit units[] = {
		{ "  b ", 1 },
		{ " k kb kib ", KIB },
		{ " m mb mib ", KIB * KIB },
		{ " g gb gib ", KIB * KIB * KIB },
		{ " t tb tib ", KIB * KIB * KIB * KIB },
		{ 0 },
	};
	double bytes;

	if (!parse_quantity(text, units, &bytes) || bytes < 1)
		return false;
	*(uint64_t *)field = bytes;
	return true;
}

static bool parse_percent(const struct value_type *type G_GNUC_UNUSED, const char *text,
			  void *field)
{
	static const struct unit units[] = { { "  % ", 1 }, { 0 } };

	return parse_quantity(text, units, field) && *(double *)field <= 100;
}

static bool parse_count(const struct value_type *type G_GNUC_UNUSED, const char *text, void *field)
{
	guint64 count;

	if (!g_ascii_string_to_unsigned(text, 10, 1, INT32_MAX, &count, NULL))
		return false;
	*(size_t *)field = count;
	return true;
}

/* Spaces and newlines separate too, for -p "$(pgrep NAME)". */
static bool parse_pids(const struct value_type *type, const char *text, void *field)
{
	g_auto(GStrv) words = g_strsplit_set(text, ", \n", -1);
	GArray *pids = *(GArray **)field;

	for (char **word = words; *word; word++) {
		size_t pid, i = 0;

		if (!parse_count(type, *word, &pid))
			return false;
		while (i < pids->len && g_array_index(pids, uint32_t, i) != pid)
			i++;
		if (i == pids->len)
			g_array_append_vals(pids, &(uint32_t){ pid }, 1);
	}
	return *text;
}

static bool parse_switch(const struct value_type *type G_GNUC_UNUSED,
			 const char *text G_GNUC_UNUSED, void *field)
{
	*(bool *)field = true;
	return true;
}

static bool parse_text(const struct value_type *type G_GNUC_UNUSED, const char *text, void *field)
{
	*(const char **)field = text;
	return *text;
}

static bool parse_directories(const struct value_type *type G_GNUC_UNUSED, const char *text,
			      void *field)
{
	g_ptr_array_add(*(GPtrArray **)field, (char *)text);
	return g_file_test(text, G_FILE_TEST_IS_DIR);
}

static bool parse_word(const struct value_type *type, const char *text, void *field)
{
	for (int i = 0; type->word(i); i++) {
		if (g_ascii_strcasecmp(text, type->word(i)) == 0) {
			*(int *)field = i;
			return true;
		}
	}
	return false;
}

static bool parse_format(const struct value_type *type, const char *text, void *field)
{
	int index;

	if (!parse_word(type, text, &index))
		return false;
	*(const struct format **)field = formats[index];
	return true;
}

static const char *format_word(size_t index)
{
	return formats[index] ? formats[index]->name : NULL;
}

static const char *stack_choice_word(size_t index)
{
	static const char *const words[] = { [BY_WAITER] = "waiter", [BY_HOLDER] = "holder", NULL };

	return words[index];
}

static const char *fail_level_word(size_t index)
{
	static const char *const words[] = {
		[FAIL_ON_ERROR] = "error",
		[FAIL_ON_WARNING] = "warning",
		[FAIL_NEVER] = "never",
		NULL,
	};

	return words[index];
}

const struct value_type switch_value = { .parse = parse_switch };
const struct value_type text_value = { .parse = parse_text, .expected = "a name or a pattern" };
const struct value_type file_value = { parse_text, "a file", .hint = HINT_FILE };
const struct value_type directory_value = { parse_text, "a directory", .hint = HINT_DIRECTORY };
const struct value_type directories_value = { parse_directories, "a directory that exists",
					      .hint = HINT_DIRECTORY };
const struct value_type pids_value = { parse_pids, "process ids, such as 4121 or 4121,4188",
				       .hint = HINT_PID };
const struct value_type time_value = { parse_time,
				       .expected = "a time, such as 10, 10s, 500ms or 5m" };
const struct value_type size_value = { parse_size, .expected = "a size, such as 512K, 100M or 1G" };
const struct value_type percent_value = { parse_percent, .expected = "a percentage from 0 to 100" };
const struct value_type count_value = { parse_count, .expected = "a whole number above 0" };
const struct value_type format_value = { parse_format, .word = format_word };
const struct value_type stack_choice_value = { parse_word, .word = stack_choice_word };
const struct value_type fail_level_value = { parse_word, .word = fail_level_word };

char *value_type_words(const struct value_type *type, const char *separator)
{
	GString *words = g_string_new(NULL);

	for (size_t i = 0; type->word(i); i++)
		g_string_append_printf(words, "%s%s", i ? separator : "", type->word(i));
	return g_string_free(words, FALSE);
}
