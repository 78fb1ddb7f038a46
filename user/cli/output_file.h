/*
 * The file of -o. Root writes it where others may plant links, so an existing file is never opened:
 * a new one is made beside it, and takes its name once the trace has begun. Only a pipe or a
 * character device is written in place.
 */
#pragma once

#include "base/error.h"

struct output_file {
	const char *path;
	int fd;
	int directory_fd;
	char *draft; /* the new file's name until it is published */
};

/* @file is to be closed whether or not this succeeds. */
int output_file_open(struct output_file *file, const char *path, struct error *err);
int output_file_publish(struct output_file *file, struct error *err);
/* Removes a file that was not published. Fails if the file system only now reports a loss. */
int output_file_close(struct output_file *file, struct error *err);
