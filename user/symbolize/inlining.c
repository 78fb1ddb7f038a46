#include "symbolize/inlining.h"

#include "symbolize/die.h"
#include "symbolize/member.h"

struct unit_search {
	const struct use_search *search;
	GHashTable *names; /* a function's entry -> its name if it is wanted, else NULL */
	struct die_walk walk;
};

/* The wanted function that @use is a copy of, or a call to; else NULL. */
static const char *wanted_origin(struct unit_search *unit, Dwarf_Die *use)
{
	Dwarf_Die origin;
	char *name;

	if (!die_reference(use, DW_AT_call_origin, &origin) &&
	    !die_reference(use, DW_AT_abstract_origin, &origin))
		return NULL;
	if (g_hash_table_lookup_extended(unit->names, origin.addr, NULL, (void **)&name))
		return name;
	name = die_qualified_name(&origin);
	if (name && !unit->search->is_wanted(unit->search->context, name))
		g_clear_pointer(&name, g_free);
	g_hash_table_insert(unit->names, origin.addr, name);
	return name;
}

static bool has_code(Dwarf_Die *die)
{
	return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

static void report_use(struct unit_search *unit, Dwarf_Die *use, Dwarf_Die *host)
{
	const char *name = wanted_origin(unit, use);
	g_autofree char *host_name = name ? die_qualified_name(host) : NULL;

	if (name)
		unit->search->found(unit->search->context, name, host_name ?: "?",
				    dwarf_tag(use) == DW_TAG_inlined_subroutine);
}

/* @host is the function with code of its own that @scope is in, or NULL. */
static void search_scope(struct unit_search *unit, Dwarf_Die *scope, Dwarf_Die *host, int depth)
{
	Dwarf_Die child;

	die_for_each_child(&child, scope)
	{
		int tag = dwarf_tag(&child);
		bool is_copy = tag == DW_TAG_inlined_subroutine;

		if (!die_walk_visit(&unit->walk, &child, depth))
			break;
		if (host && (is_copy || tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site))
			report_use(unit, &child, host);
		if (tag == DW_TAG_subprogram)
			search_scope(unit, &child, has_code(&child) ? &child : NULL, depth + 1);
		else if (is_copy || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
			 tag == DW_TAG_structure_type || tag == DW_TAG_class_type)
			search_scope(unit, &child, host, depth + 1);
	}
}

void inlining_search_unit(Dwarf_Die *root, const struct use_search *search)
{
	g_autoptr(GHashTable) names = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	search_scope(&(struct unit_search){ .search = search, .names = names }, root, NULL, 0);
}

static bool find_parameter(Dwarf_Die *function, int position, Dwarf_Die *parameter)
{
	struct die_walk walk = { 0 };

	die_for_each_child(parameter, function)
	{
		if (!die_walk_visit(&walk, parameter, 0))
			break;
		if (dwarf_tag(parameter) == DW_TAG_formal_parameter && !position--)
			return true;
	}
	return false;
}

/* A clone lists the parameters that it has kept first, so they are found by their origin. */
static bool find_instance(Dwarf_Die *function, const Dwarf_Die *declared, Dwarf_Die *instance)
{
	Dwarf_Die origin;

	for (int i = 0; i < DIE_MAX_DEPTH && find_parameter(function, i, instance); i++) {
		if (instance->addr == declared->addr ||
		    (die_reference(instance, DW_AT_abstract_origin, &origin) &&
		     origin.addr == declared->addr))
			return true;
	}
	return false;
}

/* A location that holds throughout the function. Lists of locations are not read. */
static void locate(Dwarf_Die *instance, struct source_parameter *parameter)
{
	static const uint8_t argument_registers[] = { DW_OP_reg5, DW_OP_reg4, DW_OP_reg1,
						      DW_OP_reg2, DW_OP_reg8, DW_OP_reg9 };
	Dwarf_Attribute location, address;
	size_t count;
	Dwarf_Op *ops;

	if (dwarf_getlocation(dwarf_attr(instance, DW_AT_location, &location), &ops, &count))
		return;
	for (size_t i = 0; count == 1 && i < G_N_ELEMENTS(argument_registers); i++) {
		if (ops[0].atom == argument_registers[i])
			parameter->position = i;
	}
	if (count != 2 || ops[1].atom != DW_OP_stack_value)
		return;
	if (ops[0].atom == DW_OP_addr)
		parameter->vaddr = ops[0].number;
	else if (ops[0].atom == DW_OP_addrx && !dwarf_getlocation_attr(&location, ops, &address))
		dwarf_formaddr(&address, &parameter->vaddr);
}

/* clang drops a static function's constant parameters, and may show it only by not placing them. */
static bool may_have_moved(Dwarf_Die *function, int position)
{
	Dwarf_Word convention;
	Dwarf_Die parameter;

	if (die_number(function, DW_AT_calling_convention, &convention) &&
	    convention == DW_CC_nocall)
		return true;
	if (dwarf_hasattr_integrate(function, DW_AT_external))
		return false;
	for (int i = 0; i <= position && find_parameter(function, i, &parameter); i++) {
		if (!dwarf_hasattr(&parameter, DW_AT_location))
			return true;
	}
	return false;
}

struct source_parameter inlining_parameter(Dwarf_Die *function, int position)
{
	struct source_parameter parameter = { .position = -1 };
	Dwarf_Die origin = *function, declared, instance, pointer;
	struct member_array array;

	parameter.may_have_moved = may_have_moved(function, position);
	die_reference(function, DW_AT_abstract_origin, &origin);
	if (!find_parameter(&origin, position, &declared))
		return parameter;
	if (find_instance(function, &declared, &instance))
		locate(&instance, &parameter);
	if (die_reference(&declared, DW_AT_type, &pointer) && !dwarf_peel_type(&pointer, &pointer))
		parameter.members = member_path(&pointer, 0, &array);
	return parameter;
}
