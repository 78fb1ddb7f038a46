/* Which member of a variable a lock is. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

/*
 * The path to the lock that lies @offset bytes into @variable: ".stats.lock", or "" for the
 * variable itself. Array indexes are left out. Free it with g_free().
 */
char *member_path(Dwarf_Die *variable, uint64_t offset);
