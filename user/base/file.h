/*
 * Opening and reading files that a target controls. Such a path may lead to a FIFO, which blocks
 * in open(); to a device, which may act on being opened; or through a symlink out of the target's
 * root. So a file is first pinned with O_PATH, and opened only once it is known to be regular.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Opens the regular file @path for reading. With a @root_fd, the path and its symlinks resolve as
 * if that directory were "/"; with AT_FDCWD, as they do for lockbpf itself. Returns a descriptor or
 * a negative errno: -EINVAL for anything but a regular file of an ordinary file system.
 */
int file_open_regular(int root_fd, const char *path);

/* A new, unlinked file under $TMPDIR. Returns a descriptor or a negative errno. */
int file_open_temporary(void);

/* Reads up to @size bytes at @file_off. Returns how many there were before the end or an error. */
size_t file_read_at(int fd, void *buffer, size_t size, uint64_t file_off);
