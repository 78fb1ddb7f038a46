/* References between DWARF entries, and their qualified names. */
#include "symbolize/die.h"

#include <glib.h>

#include "symbolize/demangle.h"

/* Functions inside functions, as with lambdas. */
#define MAX_FUNCTION_NESTING 8

bool die_walk_visit(struct die_walk *walk, Dwarf_Die *die, int depth)
{
	Dwarf_Off offset = dwarf_dieoffset(die);

	if (depth >= DIE_MAX_DEPTH || offset <= walk->last)
		return false;
	walk->last = offset;
	return true;
}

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

/* In the demangler's notation, so that a name reads the same whether or not it was inlined. */
static void append_scope(GString *name, Dwarf_Die *scope)
{
	int tag = dwarf_tag(scope);

	if (tag == DW_TAG_namespace)
		g_string_append_printf(name,
				       "%s::", dwarf_diename(scope) ?: "(anonymous namespace)");
	else if (tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
		 tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type)
		g_string_append_printf(name, "%s::", dwarf_diename(scope) ?: "{unnamed type}");
}

static bool is_c_function(Dwarf_Die *die, Dwarf_Die *unit)
{
	int language = dwarf_srclang(unit);

	return dwarf_tag(die) == DW_TAG_subprogram &&
	       (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11);
}

/* Sets @scopes to those around @die. If one is a function: to those inside it, and @die to it. */
static bool find_scopes(Dwarf_Die *die, GString *scopes)
{
	Dwarf_Die declaration = *die, scope;
	bool in_function = false;

	die_to_declaration(&declaration);
	if (!dwarf_diecu(&declaration, &scope, NULL, NULL) || is_c_function(&declaration, &scope))
		return false;
	for (int depth = 0; depth < DIE_MAX_DEPTH; depth++) {
		if (!descend_towards(&scope, &declaration) || scope.addr == declaration.addr)
			break;
		if (dwarf_tag(&scope) == DW_TAG_subprogram) {
			g_string_assign(scopes, "()::");
			*die = scope;
			in_function = true;
		}
		append_scope(scopes, &scope);
	}
	return in_function;
}

/* Prepends to @name as far as the next enclosing function. If there is one, moves @die to it. */
static bool prepend_name(GString *name, Dwarf_Die *die)
{
	const char *mangled = mangled_name(die), *own = dwarf_diename(die);

	/* gcc gives no mangled name to what is local to a unit. */
	if (mangled) {
		g_autofree char *demangled = demangle(mangled);

		g_string_prepend(name, demangled);
		return false;
	}
	if (!own)
		return false;

	g_autoptr(GString) part = g_string_new(NULL);
	bool in_function = find_scopes(die, part);
	if (g_str_has_prefix(own, "operator()"))
		g_string_replace(part, "{unnamed type}", "{lambda}", 0);
	g_string_prepend(name, g_string_append(part, own)->str);
	return in_function;
}

char *die_qualified_name(Dwarf_Die *die)
{
	GString *name = g_string_new(NULL);
	Dwarf_Die next = *die;

	for (int nesting = 0; nesting < MAX_FUNCTION_NESTING && prepend_name(name, &next);)
		nesting++;
	return g_string_free(name, name->len == 0);
}
