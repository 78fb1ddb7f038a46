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

char *matches_nearest(const GPtrArray *files, const struct config_pattern *pattern)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *word = g_strndup(pattern->glob, strcspn(pattern->glob, "("));
	g_autofree char *scoped = g_strconcat("::", word, NULL);
	size_t length = strlen(word), count;

	for (guint i = 0; i < files->len; i++) {
		const struct symbol *functions = objfile_functions(files->pdata[i], &count);

		for (size_t k = 0; k < count; k++) {
			g_autofree char *name = demangle(functions[k].name);

			if (!strcmp(name, word) || g_str_has_suffix(name, scoped))
				return strchr(pattern->glob, '(')
					       ? demangle_signature(functions[k].name)
					       : g_steal_pointer(&name);
			if (strlen(name) <= length + length / 3 &&
			    strlen(name) >= length - length / 3)
				g_ptr_array_add(names, g_steal_pointer(&name));
		}
	}
	return g_strdup(spelling_nearest(word, (const char *const *)names->pdata, names->len));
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
