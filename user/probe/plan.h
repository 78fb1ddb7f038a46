/* Which instructions of a file to probe, and with what cookies. */
#pragma once

#include <glib.h>

#include "objfile/objfile.h"
#include "probe/functions.h"
#include "wire.h"

struct probe_point {
	uint64_t file_off;
	union probe_cookie cookie; /* without its meter */
	bool lifetime;		   /* of an init or destroy function */
};

/* Never changes once made, and lives as long as its planner. */
struct plan {
	struct objfile *file;
	GArray *points; /* struct probe_point */
};

struct planner_options {
	const struct config *config; /* may be NULL */
	void *context;
	/* Says why a function is not probed, or not fully. */
	void (*refuse)(void *context, const char *sentence);
	char *(*demangle)(const char *symbol);
};

struct planner;

struct planner *planner_new(const struct planner_options *options);
void planner_free(struct planner *planner);

/* Whether a plan can use more symbols than a stripped file has. */
bool planner_wants_debug_file(const struct planner *planner);
/* NULL if @file has nothing to probe. @debug_file may be NULL. */
const struct plan *planner_plan(struct planner *planner, struct objfile *file,
				struct objfile *debug_file);
/* Reports each pattern of the config that no file planned so far has matched. */
void planner_report_unmatched(struct planner *planner);

/* The function that a cookie names. */
const struct lock_function *planner_function(const struct planner *planner, uint32_t index);
