/* Output formats. Each is a file in this directory and a row in format.c. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

enum stack_choice {
	BY_WAITER,
	BY_HOLDER,
};

struct format_options {
	FILE *out;
	enum stack_choice by;	     /* where a format holds one stack per sample */
	uint64_t threshold_ns;	     /* dvm */
	struct filter filter;	     /* already applied; but top only to the result and intervals */
	const struct config *config; /* the analysis's; may be NULL */
	bool colour;
	int columns; /* the terminal's width; 0 if out is not one */
	bool verbose;
};

/*
 * Any function may be NULL. Without start, the state passed to the others is the options. Write
 * errors are found by the caller, through ferror().
 */
struct format {
	const char *name;
	const char *summary;
	bool binary;	/* never written to a terminal */
	bool is_report; /* it states the findings, and what was not seen */
	void *(*start)(const struct format_options *options);
	void (*trace)(void *state, const struct trace_info *info);
	void (*event)(void *state, const struct event *event, const struct lock_class *lock);
	void (*interval)(void *state, const struct interval *interval);
	void (*violation)(void *state, const struct finding *occurrence);
	int (*finish)(void *state, const struct result *result, struct error *err);
	void (*free)(void *state);
};

/* NULL-terminated. The first is the default. */
extern const struct format *const formats[];
