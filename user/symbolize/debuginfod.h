/* Debug files from the servers in DEBUGINFOD_URLS. */
#pragma once

#include <stdatomic.h>

/*
 * The path of the debug file with @build_id in the local cache, or NULL. Free it with g_free().
 * Gives up when @off is set, and sets it when the servers prove slow to fail.
 */
char *debuginfod_fetch(const char *build_id, atomic_bool *off);
