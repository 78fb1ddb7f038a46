/*
 * Finds separate debug files. Whatever is returned has the build id or the checksum that was asked
 * for, and is the caller's to unref. Safe to use from several threads.
 */
#pragma once

#include "objfile/objfile.h"

struct locator;

/* @debug_dirs is NULL-terminated, or NULL. */
struct locator *locator_new(const char *const *debug_dirs);
void locator_free(struct locator *locator);
/* Makes searches end early, now and from now on. */
void locator_cancel(struct locator *locator);

/* The debug file of @file. @root_fd is the target's root, or -1. */
struct objfile *locator_debug_file(struct locator *locator, const struct objfile *file,
				   int root_fd);
/* The dwz alt file that @owner refers to by @path and @build_id. */
struct objfile *locator_alt_file(struct locator *locator, const struct objfile *owner,
				 const char *path, const char *build_id, int root_fd);
/* The most telling file with @build_id, for when the binary itself is not at hand. */
struct objfile *locator_by_build_id(struct locator *locator, const char *build_id);
