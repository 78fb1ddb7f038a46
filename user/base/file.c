#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A confined look-up through ".." gives EAGAIN if anything on the machine is renamed meanwhile. */
#define RESOLVE_TRIES 16

static int pin(int root_fd, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd, tries = 0;

	if (root_fd == AT_FDCWD)
		return open(path, O_PATH | O_CLOEXEC);
	do
		fd = syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < RESOLVE_TRIES);
	return fd;
}

/* The kernel's own files pass for regular, but reading one can block or consume it: /proc/kmsg. */
static bool is_ordinary(int fd)
{
	struct statfs fs;
	struct stat st;

	if (fstat(fd, &st) || !S_ISREG(st.st_mode) || fstatfs(fd, &fs))
		return false;
	return fs.f_type != PROC_SUPER_MAGIC && fs.f_type != SYSFS_MAGIC &&
	       fs.f_type != DEBUGFS_MAGIC && fs.f_type != TRACEFS_MAGIC;
}

int file_open_regular(int root_fd, const char *path)
{
	int pinned = pin(root_fd, path);
	int fd = -EINVAL;
	char link[32];

	if (pinned < 0)
		return -errno;
	if (is_ordinary(pinned)) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", pinned);
		/* Without O_NONBLOCK, a lease on the file would hold us up for 45 seconds. */
		fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		if (fd < 0)
			fd = -errno;
	}
	close(pinned);
	return fd;
}

int file_open_temporary(void)
{
	g_autofree char *path = g_build_filename(g_get_tmp_dir(), "lockbpf-XXXXXX", NULL);
	int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0)
		return -errno;
	unlink(path);
	return fd;
}

size_t file_read_at(int fd, void *buffer, size_t size, uint64_t file_off)
{
	size_t done = 0;

	while (done < size) {
		ssize_t got = pread(fd, (char *)buffer + done, size - done, file_off + done);

		if (got > 0)
			done += got;
		else if (!got || errno != EINTR)
			break;
	}
	return done;
}
