/*
 * A lock's name is its variable's, then its members': "cache.lock". Without DWARF, nothing tells an
 * array from a structure, or a lock from a word inside it, so the whole variable is one class.
 *
 * Where a file has several variables of one name, each gets its source file, "lock@cache.c", or
 * failing that its address. A name never depends on which locks happened to be seen.
 */
#include "symbolize/variables.h"

#include <inttypes.h>
#include <string.h>

#include "symbolize/demangle.h"

/* Each costs the reading of a unit. With more namesakes than this, the address tells them apart. */
#define MAX_NAMESAKES 64
#define MAX_ARRAYS 256 /* that are remembered, in one variable */

enum clash {
	CLASH_UNKNOWN,
	CLASH_NONE,
	CLASH_OF_NAMES,
	CLASH_OF_NAMES_AND_UNITS,
};

/* What has been learned of one variable, so that a million locks in it cost no more than one. */
struct variable {
	enum clash clash;
	GArray *arrays;	   /* of member_array */
	GHashTable *names; /* by offset, in the first element of any array */
};

struct variables {
	struct objfile *file;
	struct debug_info *info;
	GHashTable *known; /* by symbol */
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

static uint64_t in_first_element(const struct variable *variable, uint64_t offset)
{
	for (guint i = 0; i < variable->arrays->len; i++) {
		const struct member_array *array =
			&g_array_index(variable->arrays, struct member_array, i);

		if (offset - array->start < array->size)
			offset = array->start + (offset - array->start) % array->stride;
	}
	return offset;
}

static const char *learn_name(struct variables *variables, const struct symbol *symbol,
			      struct variable *variable, uint64_t offset)
{
	struct source_variable source = describe(variables->info, symbol, offset);
	GString *name = g_string_append(g_string_new(source.name), source.members ?: "");

	if (variable->clash == CLASH_UNKNOWN)
		variable->clash = find_clash(variables->file, variables->info, symbol, &source);
	if (variable->clash == CLASH_OF_NAMES && source.unit)
		g_string_append_printf(name, "@%s", source.unit);
	else if (variable->clash != CLASH_NONE)
		g_string_append_printf(name, "@0x%" PRIx64, symbol->vaddr);

	if (!source.members)
		source.array = (struct member_array){ .size = symbol->size, .stride = 1 };
	if (source.array.size && variable->arrays->len < MAX_ARRAYS)
		g_array_append_val(variable->arrays, source.array);
	source_variable_clear(&source);

	char *text = g_string_free(name, false);
	g_hash_table_insert(variable->names, GSIZE_TO_POINTER(offset), text);
	return text;
}

const char *variables_lock_name(struct variables *variables, uint64_t vaddr)
{
	const struct symbol *symbol = objfile_variable_at(variables->file, vaddr);

	if (!symbol)
		return NULL;

	struct variable *variable = g_hash_table_lookup(variables->known, symbol);
	if (!variable) {
		variable = g_new0(struct variable, 1);
		variable->arrays = g_array_new(false, false, sizeof(struct member_array));
		variable->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
		g_hash_table_insert(variables->known, (void *)symbol, variable);
	}

	uint64_t offset = in_first_element(variable, vaddr - symbol->vaddr);
	const char *name = g_hash_table_lookup(variable->names, GSIZE_TO_POINTER(offset));
	return name ?: learn_name(variables, symbol, variable, offset);
}

static void variable_free(struct variable *variable)
{
	g_array_unref(variable->arrays);
	g_hash_table_unref(variable->names);
	g_free(variable);
}

struct variables *variables_new(struct objfile *file, struct debug_info *info)
{
	struct variables *variables = g_new(struct variables, 1);

	variables->file = file;
	variables->info = info;
	variables->known = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)variable_free);
	return variables;
}

void variables_free(struct variables *variables)
{
	if (!variables)
		return;
	g_hash_table_unref(variables->known);
	g_free(variables);
}
