/* The frames of a Mono trace's lines, as stacks of the catalog. */
#pragma once

#include "base/error.h"
#include "import/mono_line.h"
#include "recording/catalog.h"

struct mono_stacks;

/* @binary, the ELF file that names addresses, may be NULL, and so may @debug_dirs. */
int mono_stacks_new(struct catalog *catalog, const char *binary, const char *const *debug_dirs,
		    struct mono_stacks **stacks, struct error *err);
void mono_stacks_free(struct mono_stacks *stacks);

/* Shows it the trace's first lines, and then has it find where the binary was loaded. */
void mono_stacks_sample(struct mono_stacks *stacks, const struct mono_line *line);
int mono_stacks_place(struct mono_stacks *stacks, struct error *err);

/* NULL if every frame is (nil). */
const struct stack *mono_stacks_get(struct mono_stacks *stacks, const struct mono_line *line);
