#include "capture/matches.h"

#include <string.h>

#include "base/spelling.h"
#include "symbolize/demangle.h"

#define IDENTIFIER_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

/*
 * A word that every matching symbol has in it even while mangled, so that few need demangling: the
 * pattern's last, short of what mangling abbreviates.
 */
static char *word_of(const char *glob)
{
	g_autofree char *plain = g_strndup(glob, strcspn(glob, "<([{\\ "));
	char *abbreviated = strstr(plain, "operator");
	const char *word = "";
	size_t word_length = 0;

	if (abbreviated)
		*abbreviated = '\0';
	for (const char *at = plain; *at;) {
		size_t length = strspn(at, IDENTIFIER_CHARACTERS);

		if (length > strlen("std")) {
			word = at;
			word_length = length;
		}
		at += MAX(length, 1);
	}
	return g_strndup(word, word_length);
}

static bool is_match(const struct config_pattern *pattern, const char *symbol)
{
	g_autofree char *name = demangle(symbol), *signature = NULL;

	if (config_pattern_matches(pattern, name) || !strcmp(pattern->glob, symbol))
		return true;
	if (!strchr(pattern->glob, '('))
		return false;
	signature = demangle_signature(symbol);
	return !strcmp(pattern->glob, signature);
}

void matches_find(struct objfile *file, const struct config_pattern *pattern, GPtrArray *symbols)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autofree char *word = word_of(pattern->glob);
	size_t count;
	const struct symbol *functions = objfile_functions(file, &count);

	for (size_t i = 0; i < count; i++) {
		if (strstr(functions[i].name, word) && is_match(pattern, functions[i].name) &&
		    g_hash_table_add(seen, GSIZE_TO_POINTER(functions[i].vaddr)))
			g_ptr_array_add(symbols, (void *)&functions[i]);
	}
}

bool matches_exactly(const struct config_pattern *pattern)
{
	return strchr(pattern->glob, '(') || !strpbrk(pattern->glob, "*?[");
}

void matches_list_names(struct objfile *file, GPtrArray *names)
{
	size_t count;
	const struct symbol *functions = objfile_functions(file, &count);

	for (size_t i = 0; i < count; i++)
		g_ptr_array_add(names, demangle(functions[i].name));
}

const char *matches_nearest(const GPtrArray *names, const struct config_pattern *pattern)
{
	g_autofree char *word = g_strndup(pattern->glob, strcspn(pattern->glob, "("));
	g_autofree char *scoped = g_strconcat("::", word, NULL);
	g_autoptr(GPtrArray) similar = g_ptr_array_new();
	size_t length = strlen(word);

	for (guint i = 0; i < names->len; i++) {
		char *name = names->pdata[i];

		if (!strcmp(name, word) || g_str_has_suffix(name, scoped))
			return name;
		if (strlen(name) <= length + length / 3 && strlen(name) >= length - length / 3)
			g_ptr_array_add(similar, name);
	}
	return spelling_nearest(word, (const char *const *)similar->pdata, similar->len);
}

enum clone matches_clone(const struct symbol *symbol)
{
	const char *suffixes = strchrnul(symbol->name, '.');

	if (strstr(suffixes, ".cold"))
		return CLONE_COLD;
	if (strstr(suffixes, ".part."))
		return CLONE_PART;
	if (strstr(suffixes, ".isra.") || strstr(suffixes, ".constprop.") ||
	    strstr(suffixes, ".specialized.") || strstr(suffixes, ".argprom") ||
	    strstr(suffixes, ".argelim"))
		return CLONE_CHANGED;
	return CLONE_NONE;
}
