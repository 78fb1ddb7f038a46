/* The YAML config as plain data. Patterns are shell globs over demangled names. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A lock with no level is a leaf, above all levels. */
#define CONFIG_LEVEL_LEAF INT_MAX
/* A function with no arg works on one implied lock. */
#define CONFIG_ARG_IMPLIED (-1)

struct config_pattern {
	char *glob; /* NULL if the key is absent */
	int line;
};

struct config_lock {
	char *name;
	struct config_pattern variable; /* matches the name of the lock's class */
	struct config_pattern init;	/* matches any function on the stack that initialised it */
	int level;
	bool global;
	int line;
};

struct config_allow {
	const struct config_lock *acquire;
	const struct config_lock *holding;
	struct config_pattern at; /* a function on the acquiring stack; absent means anywhere */
	int line;
};

enum config_check {
	CONFIG_HOLDS_NONE,
	CONFIG_NOT_HOLDS,
	CONFIG_HOLDS,
};

struct config_assert {
	struct config_pattern at;
	enum config_check check;
	const struct config_lock *lock; /* NULL for CONFIG_HOLDS_NONE */
	int line;
};

/* The keys of a functions entry. */
enum config_role {
	CONFIG_ACQUIRE,
	CONFIG_TRY_ACQUIRE,
	CONFIG_ACQUIRE_SHARED,
	CONFIG_TRY_ACQUIRE_SHARED,
	CONFIG_RELEASE,
	CONFIG_RELEASE_SHARED,
	CONFIG_INIT,
	CONFIG_DESTROY,
	CONFIG_ROLE_COUNT
};

const char *config_role_key(enum config_role role);

struct config_function {
	struct config_pattern roles[CONFIG_ROLE_COUNT];
	char *name;	     /* of an implied lock; NULL names it after its acquire function */
	int arg;	     /* 0 to 5, or CONFIG_ARG_IMPLIED */
	int64_t try_success; /* what a try function returns when it took the lock; 1 if absent */
	bool recursive;
	int line;
};

struct config {
	char *path;
	bool builtin; /* not the user's, so its unused entries are not worth reporting */
	struct config_lock *locks;
	size_t lock_count;
	struct config_allow *allows;
	size_t allow_count;
	struct config_assert *asserts;
	size_t assert_count;
	struct config_function *functions;
	size_t function_count;
	struct config_pattern *spans;
	size_t span_count;
	struct config_pattern *skip_frames;
	size_t skip_frame_count;
};

int config_load(const char *path, struct config **config, struct error *err);
/* @path is for messages. */
int config_parse(const char *path, const char *text, size_t size, struct config **config,
		 struct error *err);
void config_free(struct config *config);
bool config_is_empty(const struct config *config);

/*
 * Whether @pattern matches @name, whole or without its C++ parameter list. False if either is
 * absent.
 */
bool config_pattern_matches(const struct config_pattern *pattern, const char *name);
