/* From a symbol to the name that its author wrote. */
#pragma once

#include <stdbool.h>

/* Whether @symbol has the form of a C++ or Rust name. */
bool is_mangled(const char *symbol);

/*
 * "ns::Lock::acquire": with no parameter list, ABI tag, Rust hash or suffix of a compiler's clone,
 * such as ".cold". Any other symbol is returned as it is. Free the result with g_free().
 */
char *demangle(const char *symbol);
/* The same, with the parameter list that tells C++ overloads apart. */
char *demangle_signature(const char *symbol);
