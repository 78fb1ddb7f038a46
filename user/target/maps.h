/* /proc/PID/maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* A mapping, as /proc/PID/maps or a perf mmap record gives it. */
struct mapping {
	uint64_t start, end;
	uint64_t file_off;
	uint64_t device, inode; /* makedev(); an inode of 0 for anonymous memory */
	const char *path;
};

struct maps_entry {
	struct mapping mapping;
	bool executable, shared;
};

/* Parses one line in place: the path, which may be empty, points into it. */
bool maps_parse_line(char *line, struct maps_entry *entry);

/* Removes the " (deleted)" that the kernel puts after the path of an unlinked file. */
void maps_trim_deleted(char *path);

struct maps_reader {
	FILE *stream;
	char *line;
	size_t capacity;
};

/* Returns 0 or a negative errno. */
int maps_open(struct maps_reader *reader, uint32_t tid);
/* The entry's path holds until the next call. */
bool maps_next(struct maps_reader *reader, struct maps_entry *entry);
void maps_close(struct maps_reader *reader);
