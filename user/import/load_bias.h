/* Where a file was loaded, worked out from return addresses alone. */
#pragma once

#include "objfile/objfile.h"

/*
 * Finds what to subtract from @addresses, which are distinct, to get vaddrs of @file. The first
 * must be in the file; the others may be anywhere. False unless exactly one answer fits.
 */
bool load_bias_find(const struct objfile *file, const uint64_t *addresses, size_t count,
		    uint64_t *bias);
