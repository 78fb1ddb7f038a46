#include "cli/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/invoker.h"

static int refuse(const struct output_file *file, const char *cause, struct error *err)
{
	return error_set(err, EIO, "cannot write %s: %s; choose another file with -o", file->path,
			 cause);
}

static bool is_stream(const struct stat *status)
{
	return S_ISFIFO(status->st_mode) || S_ISCHR(status->st_mode);
}

/* @entry is the directory entry itself, which may be a link such as /dev/fd/63. */
static int open_stream(struct output_file *file, const char *name, const struct stat *entry,
		       struct error *err)
{
	uint32_t uid, gid;
	struct stat status;

	if (S_ISDIR(entry->st_mode))
		return refuse(file, "it is a directory", err);
	if (fstatat(file->directory_fd, name, &status, 0) || !is_stream(&status))
		return refuse(file,
			      S_ISLNK(entry->st_mode) ? "it is a symbolic link"
						      : "it is not a regular file",
			      err);
	if (entry->st_uid != 0 && entry->st_uid != geteuid() &&
	    !(invoker_ids(&uid, &gid) && entry->st_uid == uid))
		return refuse(file, "it belongs to another user", err);
	file->fd = openat(file->directory_fd, name, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (file->fd < 0)
		return refuse(file, errno == ENXIO ? "nothing reads it" : strerror(errno), err);
	if (fstat(file->fd, &status) || !is_stream(&status))
		return refuse(file, "it was replaced while being opened", err);
	if (isatty(file->fd))
		return refuse(file, "it is a terminal, and a recording is binary", err);
	fcntl(file->fd, F_SETFL, 0);
	return 0;
}

static int open_draft(struct output_file *file, struct error *err)
{
	g_autofree char *draft =
		g_strdup_printf(".lockbpf-%08x%08x", g_random_int(), g_random_int());
	uint32_t uid, gid;

	file->fd = openat(file->directory_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file->fd < 0)
		return refuse(file, strerror(errno), err);
	file->draft = g_steal_pointer(&draft);
	/* Some file systems have no owners, or squash root; the recording still matters more. */
	if (invoker_ids(&uid, &gid) && fchown(file->fd, uid, gid) && errno != EPERM)
		return refuse(file, strerror(errno), err);
	return 0;
}

static const char *last_component(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

int output_file_open(struct output_file *file, const char *path, struct error *err)
{
	g_autofree char *directory = g_path_get_dirname(path);
	const char *name = last_component(path);
	struct stat entry;

	*file = (struct output_file){ .path = path, .fd = -1 };
	file->directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (file->directory_fd < 0)
		return refuse(file, strerror(errno), err);
	if (fstatat(file->directory_fd, name, &entry, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return errno == ENOENT ? open_draft(file, err) : refuse(file, strerror(errno), err);
	return S_ISREG(entry.st_mode) ? open_draft(file, err)
				      : open_stream(file, name, &entry, err);
}

int output_file_publish(struct output_file *file, struct error *err)
{
	if (file->draft && renameat(file->directory_fd, file->draft, file->directory_fd,
				    last_component(file->path)))
		return refuse(file, strerror(errno), err);
	g_clear_pointer(&file->draft, g_free);
	return 0;
}

int output_file_close(struct output_file *file, struct error *err)
{
	int result = 0;

	if (file->fd >= 0 && close(file->fd))
		result = refuse(file, strerror(errno), err);
	if (file->draft)
		unlinkat(file->directory_fd, file->draft, 0);
	if (file->directory_fd >= 0)
		close(file->directory_fd);
	g_free(file->draft);
	return result;
}
