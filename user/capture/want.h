/* What wanted.c and want_inlined.c share. */
#pragma once

#include "capture/wanted.h"

/* One pattern of the config. */
struct want {
	const struct config_pattern *pattern;
	struct lock_function function;
	struct entry *entry; /* NULL for a span or an assertion */
	GPtrArray *names;    /* of the functions that it has matched; the catalog's */
	bool found;	     /* one of them can be probed */
	const char *host;    /* a function that one of them is inlined in; or NULL */
};

struct match {
	struct want *want;
	struct objfile *file;
	struct choice choice;
};

struct entry {
	struct custom_lock lock;
	const struct config_function *config;
	struct want *roles[CONFIG_ROLE_COUNT]; /* NULL where the config has none */
	GArray *matches;		       /* not yet given to the planner */
	bool refused;
};

struct wanted {
	struct session *session;
	const struct config *config;
	GPtrArray *wants;
	struct entry *entries;
	GHashTable *files; /* those searched -> the file that has their symbols */
};

static inline bool want_is(const struct want *want, enum function_op op)
{
	return want->function.op == op;
}

/* Some calls of @want's functions cannot be seen, for @reason. */
void want_miss_calls(struct wanted *wanted, struct want *want, const char *reason);

/* Looks for inlined copies in @file, starting with the units that define @matches. */
void want_find_inlined(struct wanted *wanted, struct objfile *file, const GArray *matches);
