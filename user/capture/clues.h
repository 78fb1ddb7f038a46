/* What the machine code of a frame says of it, where symbols and tail calls leave gaps. */
#pragma once

#include "capture/classify.h"
#include "symbolize/symbolizer.h"

struct frame_clues {
	struct clue clue;
	const struct frame *callee; /* the start of what it called, if that is in its own file */
};

struct clues *clues_new(struct catalog *catalog, struct symbolizer *symbolizer);
void clues_free(struct clues *clues);

/* Those of @frame, which is in @file. Each frame is studied once. */
const struct frame_clues *clues_find(struct clues *clues, struct objfile *file,
				     const struct frame *frame);
