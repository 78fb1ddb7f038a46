/*
 * A lock's name is its variable's, then its members': "cache.lock". Without DWARF, nothing tells an
 * array from a structure, or a lock from a word inside it, so the whole variable is one class.
 *
 * Where a file has several variables of one name, each gets its source file, "lock@cache.c", or
 * failing that its address. A name never depends on which locks happened to be seen.
 */
#include "symbolize/variable.h"

#include <inttypes.h>
#include <string.h>

#include "symbolize/demangle.h"

/* Each costs the reading of a unit. With more namesakes than this, the address tells them apart. */
#define MAX_NAMESAKES 64

enum clash {
	CLASH_NONE,
	CLASH_OF_NAMES,
	CLASH_OF_NAMES_AND_UNITS,
};

/* Always gives a name. gcc's symbol for a static in a C function lacks the function; DWARF has it.
 */
static struct source_variable describe(struct debug_info *info, const struct symbol *symbol,
				       uint64_t offset)
{
	struct source_variable variable = debug_info_variable(info, symbol->vaddr, offset);
	g_autofree char *demangled = demangle(symbol->name);
	GString *name = g_string_new(is_mangled(symbol->name) || !variable.name ? demangled
										: variable.name);

	/* clang's DWARF can lack it instead, but its symbol is "function.name". */
	if (g_str_has_prefix(name->str, "()::"))
		g_string_prepend_len(name, demangled, strcspn(demangled, "."));
	g_string_replace(name, "(anonymous namespace)::", "", 0);
	g_free(variable.name);
	variable.name = g_string_free(name, false);
	return variable;
}

static const char *last_identifier(const char *name)
{
	const char *start = name + strlen(name);

	while (start > name && (g_ascii_isalnum(start[-1]) || start[-1] == '_'))
		start--;
	return start;
}

/* Whether @other could have the same name, judged without DWARF, and mostly without demangling. */
static bool may_be_namesake(const struct symbol *other, const char *identifier)
{
	if (!strstr(other->name, identifier))
		return false;

	g_autofree char *name = demangle(other->name);
	return !strcmp(last_identifier(name), identifier);
}

static enum clash find_clash(struct objfile *file, struct debug_info *info,
			     const struct symbol *symbol, const struct source_variable *variable)
{
	const char *identifier = last_identifier(variable->name);
	size_t count, compared = 0;
	const struct symbol *others = objfile_variables(file, &count);
	enum clash clash = CLASH_NONE;

	for (size_t i = 0; i < count && clash != CLASH_OF_NAMES_AND_UNITS; i++) {
		if (others[i].vaddr == symbol->vaddr || !objfile_is_data(file, others[i].vaddr) ||
		    !may_be_namesake(&others[i], identifier))
			continue;

		bool with_dwarf = compared++ < MAX_NAMESAKES;
		struct source_variable other = describe(with_dwarf ? info : NULL, &others[i], 0);

		if (!strcmp(other.name, variable->name))
			clash = variable->unit && g_strcmp0(other.unit, variable->unit) != 0 &&
						with_dwarf
					? CLASH_OF_NAMES
					: CLASH_OF_NAMES_AND_UNITS;
		source_variable_clear(&other);
	}
	return clash;
}

char *variable_lock_name(struct objfile *file, struct debug_info *info, uint64_t vaddr)
{
	const struct symbol *symbol = objfile_variable_at(file, vaddr);

	if (!symbol)
		return NULL;

	struct source_variable variable = describe(info, symbol, vaddr - symbol->vaddr);
	enum clash clash = find_clash(file, info, symbol, &variable);
	GString *name = g_string_append(g_string_new(variable.name), variable.members ?: "");

	if (clash == CLASH_OF_NAMES)
		g_string_append_printf(name, "@%s", variable.unit);
	else if (clash == CLASH_OF_NAMES_AND_UNITS)
		g_string_append_printf(name, "@0x%" PRIx64, symbol->vaddr);
	source_variable_clear(&variable);
	return g_string_free(name, false);
}
