/*
 * A trace file that is read once, from start to end, so it may be a pipe. Its first bytes are read
 * on opening, to tell what kind of trace it is.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

struct input {
	const char *path; /* for messages */
	int fd;
	char head[256];
	size_t head_size; /* less than fits only if the file is that short */
	size_t head_used;
};

/* "-" is standard input. @path must outlive @input. On failure there is nothing to close. */
int input_open(struct input *input, const char *path, struct error *err);
/* Takes @fd over, even on failure. */
int input_open_fd(struct input *input, int fd, const char *path, struct error *err);
void input_close(struct input *input);

/* Reads on from the file's first byte. Returns less than @size only at the end, or on an error. */
ssize_t input_read(struct input *input, void *buffer, size_t size, struct error *err);
