/*
 * Which instructions of a file to probe, and with what cookies.
 *
 * An instruction gets one probe, however many things a hit there means: the kernel would run two in
 * no fixed order. A cookie names a site, which says all of them.
 */
#pragma once

#include <glib.h>

#include "objfile/objfile.h"
#include "probe/functions.h"
#include "wire.h"

/* A function to probe, and what a call to it means. */
struct choice {
	struct symbol symbol;
	struct lock_function function;
};

/* The other end of a tail call. */
struct tail_callee {
	bool wanted;
	bool followed; /* its exits are probed, so one of them will end the call */
};

enum site_flag {
	SITE_ENTRY = 1 << 0,
	SITE_RETURN = 1 << 1,
	SITE_TAIL_CALL = 1 << 2,
};

struct probe_site {
	struct lock_function function;	  /* all zeros in one that only tail calls led to */
	const struct tail_callee *callee; /* or NULL */
	uint64_t lock_offset;		  /* from the register that is sent to the lock */
	uint32_t flags;
	uint32_t condition; /* of a tail call, as in struct placement */
};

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
};

struct planner;

struct planner *planner_new(const struct planner_options *options);
void planner_free(struct planner *planner);

/* Gives the flags that @choice would be probed with, or the reason why it cannot be. */
int planner_check(struct objfile *file, const struct choice *choice, unsigned int *flags,
		  struct error *err);
/* Adds a function of the config's to the next plan for @file. It may be chosen for several things.
 */
void planner_choose(struct planner *planner, struct objfile *file, const struct choice *choice);

/*
 * The plans for a process that has @files mapped, in a new array. A file gets a further plan when
 * another one makes more of its functions matter.
 */
GPtrArray *planner_plans(struct planner *planner, const GPtrArray *files);

/* The site that a cookie names. */
const struct probe_site *planner_site(const struct planner *planner, uint32_t index);
