/* Static locks that belong to a runtime, told by the variable that they are in. */
#pragma once

#include "capture/session.h"

/*
 * If the address @at is part of such a lock, gives @lock, whose id is that address, its kind, name
 * and id. @variable is the symbol that covers it, or NULL.
 */
bool runtime_variables_describe(struct catalog *catalog, const struct location *at,
				const struct symbol *variable, struct lock_ref *lock);
