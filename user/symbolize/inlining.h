/* What the compiler made of a function: where it copied it to, and what became of a parameter. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

#include "symbolize/symbolizer.h"

/* Reports the uses in one compilation unit. */
void inlining_search_unit(Dwarf_Die *root, const struct use_search *search);

/* Parameter number @position of the code that @function describes. */
struct source_parameter inlining_parameter(Dwarf_Die *function, int position);
