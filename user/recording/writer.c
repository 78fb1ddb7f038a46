/*
 * Puts the encoder's chunks in a file. A write that fails is taken back and nothing follows it, so
 * the file always ends with a whole chunk.
 */
#include "recording/recording.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "recording/chunk.h"
#include "recording/chunk_encoder.h"

struct recording_writer {
	int fd;
	char *path;
	uint64_t written;
	int failure; /* the errno of the write that failed */
	struct chunk_encoder *encoder;
};

struct recording_writer *recording_writer_new(int fd, const char *path)
{
	struct recording_writer *writer = g_new0(struct recording_writer, 1);

	writer->fd = fd;
	writer->path = g_strdup(path);
	return writer;
}

void recording_writer_free(struct recording_writer *writer)
{
	if (!writer)
		return;
	chunk_encoder_free(writer->encoder);
	g_free(writer->path);
	g_free(writer);
}

/* Where that cannot be done, as on a pipe, the reader drops the partial chunk instead. */
static void take_back(int fd, size_t size)
{
	off_t end = lseek(fd, -(off_t)size, SEEK_CUR);

	if (end >= 0)
		(void)!ftruncate(fd, end);
}

static int write_whole(struct recording_writer *writer, const void *data, size_t size,
		       struct error *err)
{
	size_t done = 0;

	while (done < size && !writer->failure) {
		ssize_t put = write(writer->fd, (const char *)data + done, size - done);

		if (put >= 0)
			done += put;
		else if (errno != EINTR)
			writer->failure = errno;
	}
	if (!writer->failure) {
		writer->written += size;
		return 0;
	}
	if (done)
		take_back(writer->fd, done);
	return error_set(err, writer->failure, "cannot write %s: %s; %srecord to another place",
			 writer->path, strerror(writer->failure),
			 writer->failure == ENOSPC || writer->failure == EDQUOT
				 ? "free some space or "
				 : "");
}

int recording_writer_flush(struct recording_writer *writer, struct error *err)
{
	g_autoptr(GByteArray) chunk = NULL;

	if (!writer->encoder || !chunk_encoder_size(writer->encoder))
		return 0;
	chunk = chunk_encoder_take_chunk(writer->encoder);
	return write_whole(writer, chunk->data, chunk->len, err);
}

uint64_t recording_writer_size(const struct recording_writer *writer)
{
	return writer->written + (writer->encoder ? chunk_encoder_size(writer->encoder) : 0);
}

static int write_begin(void *context, const struct trace_info *info, struct error *err)
{
	struct recording_writer *writer = context;
	struct file_header header = { RECORDING_MAGIC, RECORDING_VERSION, 0 };

	header.crc = header_crc(&header);
	writer->encoder = chunk_encoder_new(info);
	return write_whole(writer, &header, sizeof(header), err);
}

static int write_events(void *context, const struct event *events, size_t count, struct error *err)
{
	struct recording_writer *writer = context;
	int result = 0;

	for (size_t done = 0; done < count && !result;) {
		done += chunk_encoder_add(writer->encoder, events + done, count - done);
		if (chunk_encoder_is_due(writer->encoder))
			result = recording_writer_flush(writer, err);
	}
	return result;
}

struct event_sink recording_writer_sink(struct recording_writer *writer)
{
	return (struct event_sink){ write_begin, write_events, writer };
}
