/* The command line. Its two tables drive parsing, dispatch, help and shell completion. */
#pragma once

#include <glib.h>

#include "report/format.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_FINDING = 3,
};

enum command_id {
	COMMAND_TRACE = 1 << 0,
	COMMAND_TOP = 1 << 1,
	COMMAND_REPORT = 1 << 2,
	COMMAND_DIFF = 1 << 3,
	COMMAND_DOCTOR = 1 << 4,
	COMMAND_COMPLETION = 1 << 5,
};

enum fail_level {
	FAIL_ON_ERROR,
	FAIL_ON_WARNING,
	FAIL_NEVER,
};

/* Strings point into argv. */
struct options {
	const struct command *command;
	GPtrArray *operands;
	char **launch; /* what follows "--" in a trace, or NULL */

	GArray *pids; /* of uint32_t */
	const char *cgroup;
	bool all;

	uint64_t duration_ns;
	const char *output;
	uint64_t max_bytes;
	double overhead_percent;
	uint64_t ring_bytes;
	bool perf_uprobes;
	bool no_ptrace;

	const char *config_path;
	struct config *config; /* loaded by main() */
	const char *binary;
	GPtrArray *debug_dirs; /* NULL-terminated */

	const struct format *format;
	int by; /* enum stack_choice */
	uint64_t threshold_ns;
	int fail_on; /* enum fail_level */
	struct filter filter;

	bool verbose, help, version;
};

struct command {
	const char *name; /* NULL for a trace, which has no command word */
	enum command_id id;
	int (*run)(const struct options *options); /* returns the exit status */
	const char *operands;
	unsigned int min_operands, max_operands;
	const char *summary;
};

/* What a shell offers for a value that has no fixed words. */
enum value_hint {
	HINT_NONE,
	HINT_FILE,
	HINT_DIRECTORY,
	HINT_PID,
};

struct option_spec {
	const char *name;
	char letter; /* 0 if it has none */
	unsigned int commands;
	const char *value; /* its name in help; NULL for a switch */
	const struct value_type *type;
	size_t offset; /* in struct options */
	const char *help;
	const char *heading; /* starts a section of the help */
};

struct value_type {
	bool (*parse)(const struct value_type *type, const char *text, void *field);
	const char *expected;		   /* for a message; NULL if there are words */
	const char *(*word)(size_t index); /* the fixed words, up to a NULL */
	enum value_hint hint;
};

/* Each ends with a zeroed row. The first command is the trace. */
extern const struct command commands[];
extern const struct option_spec option_specs[];

/* @options is to be cleared whether or not this succeeds. */
int options_parse(struct options *options, int argc, char **argv, struct error *err);
void options_clear(struct options *options);

/* Whether @finding is at the --fail-on level. */
bool options_fail_on(const struct options *options, const struct finding *finding);
