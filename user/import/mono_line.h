/* One line of a Mono lock trace: THREAD,RECORD,KIND,LOCK and five frames. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MONO_FRAME_COUNT 5
#define MONO_KIND_COUNT 12

enum mono_record {
	MONO_MUST_HOLD_NONE,
	MONO_MUST_NOT_HOLD,
	MONO_MUST_HOLD,
	MONO_ACQUIRED,
	MONO_RELEASED,
};

struct mono_frame {
	uint64_t address; /* 0 for (nil), and for a name */
	const char *name; /* a function's name that stands for an address, within the line */
	uint32_t name_size;
	uint32_t hash; /* of the address or the name */
};

struct mono_line {
	uint64_t thread;
	enum mono_record record;
	unsigned int kind;
	uint64_t lock;
	struct mono_frame frames[MONO_FRAME_COUNT];
};

/* "LoaderLock" and so on. */
const char *mono_kind_name(unsigned int kind);

/* Parses the line at @text, which a '\n' ends. Returns what is wrong with it, or NULL. */
const char *mono_line_parse(const char *text, struct mono_line *line);
bool mono_line_is_blank(const char *text);
