/* What the formats for other programs' viewers have in common. */
#pragma once

#include <glib.h>

#include "report/format.h"

/* Numbers things from 1, in the order in which they are first seen. */
struct numbering {
	GHashTable *numbers;
	GPtrArray *items; /* number n is at n - 1 */
	bool copies;
};

void numbering_init(struct numbering *numbering);	  /* of pointers */
void numbering_init_strings(struct numbering *numbering); /* of strings, which it copies */
void numbering_clear(struct numbering *numbering);
/* 0 if @item is NULL or has no number yet. */
uint32_t numbering_find(const struct numbering *numbering, const void *item);
/* 0 if @item is NULL. */
uint32_t numbering_add(struct numbering *numbering, const void *item);

void put_big_endian(GString *bytes, uint64_t value, int size);
/* At most INT64_MAX, up to which protobuf and JFR agree and neither reads a negative number. */
void put_leb128(GString *bytes, uint64_t value);

/* name_safe(), with the @separators of a format as \xNN too. */
char *name_without(const char *text, const char *separators);

/* "cache_refill (cache.c:210)", safe. */
char *site_label(struct site site);

/* Stands in for the outer frames of a stack that does not reach its thread's start. */
#define CALLERS_UNKNOWN "[callers unknown]"

/* The one stack of a sample. */
struct site sample_site(const struct contention *row, enum stack_choice by);
/* Stands in for that stack if there is none. */
const char *sample_placeholder(const struct contention *row, enum stack_choice by);

/* Whether @interval is one of the waits that add up to the report's total. */
bool interval_is_contention(const struct interval *interval);

uint64_t total_wait_ns(const struct result *result);

/* Whether @finding is a cycle or a violation, with @edge as a step. */
bool finding_has_edge(const struct finding *finding, const struct order_edge *edge);
/* The most severe finding that @edge is a step of, or NULL. */
const struct finding *edge_finding(const struct result *result, const struct order_edge *edge);
