#include "probe/builtin.h"

#include <string.h>

/* Of two versions of a symbol, the small one is a shim that goes on into the other. */
static GHashTable *pthread_symbols(struct objfile *file)
{
	GHashTable *by_name = g_hash_table_new(g_str_hash, g_str_equal);
	size_t count;
	const struct symbol *symbols = objfile_functions(file, &count);

	for (size_t i = 0; i < count; i++) {
		const char *name = symbols[i].name + strspn(symbols[i].name, "_");
		const struct symbol *other;

		if (!g_str_has_prefix(name, "pthread_"))
			continue;
		other = g_hash_table_lookup(by_name, name);
		if (!other || other->size < symbols[i].size)
			g_hash_table_insert(by_name, (char *)name, (void *)&symbols[i]);
	}
	return by_name;
}

static bool same_code(const struct symbol *a, const struct symbol *b)
{
	return a && b && a->vaddr == b->vaddr;
}

/*
 * Only the file that implements the locks is probed, or each call would be seen twice: sanitizers
 * wrap these functions, and before glibc 2.34 libc has stubs for some that lead into libpthread.
 */
void builtin_find_locks(struct objfile *file, GArray *choices)
{
	bool is_static = !objfile_soname(file) && !objfile_has_section(file, ".interp") &&
			 !objfile_has_section(file, ".gnu.version_r");
	g_autoptr(GHashTable) symbols = NULL;
	const struct symbol *spin_unlock, *spin_init;

	if (!is_static && !is_libc_path(objfile_soname(file) ?: objfile_path(file)))
		return;
	symbols = pthread_symbols(file);
	if (!is_static && !g_hash_table_contains(symbols, "pthread_mutex_trylock"))
		return;
	spin_unlock = g_hash_table_lookup(symbols, "pthread_spin_unlock");
	spin_init = g_hash_table_lookup(symbols, "pthread_spin_init");

	for (size_t i = 0; i < pthread_function_count; i++) {
		struct lock_function function = pthread_functions[i];
		const struct symbol *symbol = g_hash_table_lookup(symbols, function.name);

		if (!symbol)
			continue;
		if (same_code(symbol, spin_unlock) && same_code(symbol, spin_init)) {
			if (function.op == OP_INIT)
				continue;
			function.flags |= FUNCTION_ALSO_INIT;
		}
		if (is_glibc(file))
			function.flags |= FUNCTION_GLIBC;
		g_array_append_val(choices, ((struct choice){ *symbol, function }));
	}
}

static bool is_useful(const struct lock_function *escape, const struct objfile *file,
		      const struct config *config)
{
	if (escape->op == OP_LONGJMP && !is_glibc(file))
		return false;
	return config->function_count || (config->span_count && escape->op != OP_SWITCH);
}

void builtin_find_escapes(struct objfile *file, const struct config *config, GArray *choices)
{
	size_t count;

	for (size_t i = 0; i < escape_function_count; i++) {
		const struct lock_function *escape = &escape_functions[i];
		const struct symbol *symbols;

		if (!is_useful(escape, file, config))
			continue;
		symbols = objfile_functions(file, &count);
		for (size_t k = 0; k < count; k++) {
			if (!strcmp(symbols[k].name, escape->name))
				g_array_append_val(choices,
						   ((struct choice){ symbols[k], *escape }));
		}
	}
}
