/* Which member of a variable a lock is. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

/* An array inside a variable. Addresses in it that are a stride apart have the same path. */
struct member_array {
	uint64_t start;
	uint64_t size; /* 0 if there is none */
	uint64_t stride;
};

/*
 * The path to the lock that lies @offset bytes into @variable: ".stats.lock", or "" for the
 * variable itself. Free it with g_free(). Indexes are left out; @array is the longest on the way.
 */
char *member_path(Dwarf_Die *variable, uint64_t offset, struct member_array *array);
