/* What the runtimes mean by the names in their perf maps. */
#pragma once

#include "recording/catalog.h"

/* The frame for the return address @address, in the code that a perf map calls @name. */
const struct frame *jit_name_frame(struct catalog *catalog, const char *name, uint64_t address);
