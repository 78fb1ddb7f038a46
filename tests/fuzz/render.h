/* The analyses and one output format as a sink, wired as the command line wires them. */
#pragma once

#include "recording/input.h"
#include "report/format.h"

struct render {
	const struct format *format;
	struct format_options options;
	void *state;
	bool started;
	struct analysis *analysis;
};

/* @choice picks the format and its options. */
struct event_sink render_start(struct render *render, struct catalog *catalog,
			       const struct config *config, uint8_t choice, bool merge);
/* Writes the report, to nowhere, and frees everything. */
void render_finish(struct render *render);

/* An input that reads these bytes. */
struct input input_of(const void *data, size_t size);
