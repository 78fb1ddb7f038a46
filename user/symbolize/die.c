/* References between DWARF entries, and their qualified names. */
#include "symbolize/die.h"

#include <glib.h>

#include "symbolize/demangle.h"

/* Functions inside functions, as with lambdas. */
#define MAX_FUNCTION_NESTING 8

bool die_reference(Dwarf_Die *die, unsigned int attribute, Dwarf_Die *target)
{
	Dwarf_Attribute found;

	return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), target);
}

bool die_number(Dwarf_Die *die, unsigned int attribute, Dwarf_Word *value)
{
	Dwarf_Attribute found;

	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), value) == 0;
}

void die_to_declaration(Dwarf_Die *die)
{
	for (int depth = 0; depth < DIE_MAX_DEPTH; depth++) {
		Dwarf_Die next;

		if (!die_reference(die, DW_AT_abstract_origin, &next) &&
		    !die_reference(die, DW_AT_specification, &next))
			return;
		*die = next;
	}
}

static const char *mangled_name(Dwarf_Die *die)
{
	Dwarf_Attribute found;
	const char *name = dwarf_formstring(
		dwarf_attr_integrate(die, DW_AT_linkage_name, &found)
			?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &found));

	return name && is_mangled(name) ? name : NULL;
}

/*
 * Moves @scope to its child that is, or contains, @die. Entries are stored in preorder, so this
 * skips whole subtrees, where dwarf_getscopes_die() reads them all.
 */
static bool descend_towards(Dwarf_Die *scope, Dwarf_Die *die)
{
	Dwarf_Die parent = *scope, child;

	die_for_each_child(&child, &parent)
	{
		if (dwarf_dieoffset(&child) > dwarf_dieoffset(die))
			break;
		*scope = child;
	}
	return scope->addr != parent.addr;
}

static void append_name(GString *name, Dwarf_Die *die, int nesting);

/* In the demangler's notation, so that a name reads the same whether or not it was inlined. */
static void append_scope(GString *name, Dwarf_Die *scope, int nesting)
{
	const char *own = dwarf_diename(scope);

	switch (dwarf_tag(scope)) {
	case DW_TAG_subprogram:
		g_string_truncate(name, 0);
		append_name(name, scope, nesting + 1);
		g_string_append(name, "()::");
		break;
	case DW_TAG_namespace:
		g_string_append_printf(name, "%s::", own ?: "(anonymous namespace)");
		break;
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
		g_string_append_printf(name, "%s::", own ?: "{unnamed type}");
		break;
	default:
		break;
	}
}

static bool is_c_function(Dwarf_Die *die, Dwarf_Die *unit)
{
	int language = dwarf_srclang(unit);

	return dwarf_tag(die) == DW_TAG_subprogram &&
	       (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11);
}

/* @name starts empty. gcc gives no mangled name to what is local to a unit. */
static void append_name(GString *name, Dwarf_Die *die, int nesting)
{
	const char *mangled = mangled_name(die), *own = dwarf_diename(die);
	Dwarf_Die declaration = *die, scope;

	if (mangled) {
		g_autofree char *demangled = demangle(mangled);

		g_string_append(name, demangled);
		return;
	}
	if (!own)
		return;

	die_to_declaration(&declaration);
	if (nesting < MAX_FUNCTION_NESTING && dwarf_diecu(&declaration, &scope, NULL, NULL) &&
	    !is_c_function(&declaration, &scope)) {
		for (int depth = 0;
		     depth < DIE_MAX_DEPTH && descend_towards(&scope, &declaration) &&
		     scope.addr != declaration.addr;
		     depth++)
			append_scope(name, &scope, nesting);
	}
	if (g_str_has_prefix(own, "operator()"))
		g_string_replace(name, "{unnamed type}", "{lambda}", 0);
	g_string_append(name, own);
}

char *die_qualified_name(Dwarf_Die *die)
{
	GString *name = g_string_new(NULL);

	append_name(name, die, 0);
	return g_string_free(name, name->len == 0);
}
