/* Questions about one DWARF entry that libdw has no quick answer to. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

/* How far any nesting or chain of references is followed. In a bad file they can be endless. */
#define DIE_MAX_DEPTH 256

#define die_for_each_child(child, parent)                                                          \
	for (int end_ = dwarf_child(parent, child); !end_; end_ = dwarf_siblingof(child, child))

/* A walk down a tree of entries. Start it zeroed. */
struct die_walk {
	Dwarf_Off last;
};

/* False if the walk is too deep, or has been led back by a bad sibling link. */
bool die_walk_visit(struct die_walk *walk, Dwarf_Die *die, int depth);

/* These two also look at the entries that @die completes. @target may be @die. */
bool die_reference(Dwarf_Die *die, unsigned int attribute, Dwarf_Die *target);
bool die_number(Dwarf_Die *die, unsigned int attribute, Dwarf_Word *value);

/* Moves from an instance or a definition to the declaration, which sits in its source's scope. */
void die_to_declaration(Dwarf_Die *die);

/* The name of a function or variable, qualified by its scopes, or NULL. Free it with g_free(). */
char *die_qualified_name(Dwarf_Die *die);
