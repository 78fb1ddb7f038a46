/* The functions of a file that a pattern of the config names, and what to say if there are none. */
#pragma once

#include <glib.h>

#include "config/config.h"
#include "objfile/objfile.h"

/* Appends each function that @pattern names to @symbols, once however many aliases it has. */
void matches_find(struct objfile *file, const struct config_pattern *pattern, GPtrArray *symbols);

/* Whether @pattern has no wildcard. */
bool matches_exactly(const struct config_pattern *pattern);

/* Appends the name of each function in @file, for g_free(). */
void matches_list_names(struct objfile *file, GPtrArray *names);
/* The one of @names that @pattern may be a slip for, or lack the scope of; or NULL. */
const char *matches_nearest(const GPtrArray *names, const struct config_pattern *pattern);

enum clone {
	CLONE_NONE,
	CLONE_CHANGED, /* the whole function, perhaps with other parameters */
	CLONE_PART,    /* what was left when the function's beginning was inlined */
	CLONE_COLD,    /* its unlikely paths */
};

/* What the suffix that the compiler gave @symbol says. */
enum clone matches_clone(const struct symbol *symbol);
