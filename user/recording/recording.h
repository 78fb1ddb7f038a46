/* Recordings: traces in files. docs/recording-format.md describes the bytes. */
#pragma once

#include "recording/event.h"
#include "recording/input.h"

struct recording_writer;

/* Writes to @fd, which stays the caller's; @path is for messages. */
struct recording_writer *recording_writer_new(int fd, const char *path);
void recording_writer_free(struct recording_writer *writer);
/* A chunk is written when it is full, and when it holds EVENT_END. */
struct event_sink recording_writer_sink(struct recording_writer *writer);
/* Ends the current chunk, if it has events, so that a crash cannot lose them. */
int recording_writer_flush(struct recording_writer *writer, struct error *err);
/* The most that the file would take if it were flushed now. */
uint64_t recording_writer_size(const struct recording_writer *writer);

/* Whether a file that starts with these bytes is meant as a recording. */
bool recording_has_magic(const void *start, size_t size);

/*
 * Sends the recording in @input to @sink. A cut or damaged file gives its whole chunks, an
 * EVENT_GAP where some are missing between them, an EVENT_NOTE on what is wrong and no EVENT_END.
 * A file that is no recording is an error that says so.
 */
int recording_read(struct input *input, struct catalog *catalog, const struct event_sink *sink,
		   struct error *err);
