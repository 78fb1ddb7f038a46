/* The site of a stack: its first frame that is the program's own, past the lock wrappers. */
#pragma once

#include "analysis/result.h"
#include "config/config.h"

/* @config may be NULL. */
struct sites *sites_new(const struct config *config);
void sites_free(struct sites *sites);

/* Each source has its own wrappers. */
void sites_set_source(struct sites *sites, enum trace_source source);
struct site sites_find(struct sites *sites, const struct stack *stack);

/* Whether @frame is from the source of the C++ or Rust standard library. */
bool sites_is_library_template(const struct frame *frame);

/* A total order, by content: two traces of one program sort alike. */
int sites_compare(struct site a, struct site b);
/* Whether the two are the same line of one function or, without lines, the same address. */
bool sites_same_place(const struct frame *a, const struct frame *b);
unsigned int sites_place_hash(const struct frame *frame);
