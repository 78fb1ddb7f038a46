#include "recording/input.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

int input_open(struct input *input, const char *path, struct error *err)
{
	bool is_stdin = !strcmp(path, "-");
	int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_set(err, errno, "cannot open %s: %m; %s", path,
				 errno == EACCES ? "run as its owner, or change its mode"
						 : "check the path");
	return input_open_fd(input, fd, is_stdin ? "standard input" : path, err);
}

int input_open_fd(struct input *input, int fd, const char *path, struct error *err)
{
	ssize_t size;

	*input = (struct input){ .path = path, .fd = fd };
	size = input_read(input, input->head, sizeof(input->head), err);
	if (size < 0) {
		input_close(input);
		return size;
	}
	input->head_size = size;
	return 0;
}

void input_close(struct input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	input->fd = -1;
}

ssize_t input_read(struct input *input, void *buffer, size_t size, struct error *err)
{
	size_t done = MIN(size, input->head_size - input->head_used);

	memmove(buffer, input->head + input->head_used, done);
	input->head_used += done;
	while (done < size) {
		ssize_t got = read(input->fd, (char *)buffer + done, size - done);

		if (got == 0)
			break;
		if (got > 0)
			done += got;
		else if (errno != EINTR)
			return error_set(err, errno, "cannot read %s: %m%s", input->path,
					 errno == EISDIR ? "; name a recording in it" : "");
	}
	return done;
}
