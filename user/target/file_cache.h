/* Open ELF files by device and inode, shared between processes and closed with their last user. */
#pragma once

#include "objfile/objfile.h"
#include "target/maps.h"

struct file_cache;

struct file_cache *file_cache_new(void);
/* After every process that uses it. */
void file_cache_free(struct file_cache *cache);

/* One use of a file. */
struct cached_file;

/*
 * The file behind @mapping in the process of thread @tid (0 if it has gone), whose root is or was
 * @root_fd (or -1). NULL if it cannot be reached, or is not ELF.
 */
struct cached_file *file_cache_open(struct file_cache *cache, const struct mapping *mapping,
				    uint32_t tid, int root_fd);

/* These accept NULL. */
struct cached_file *cached_file_ref(struct cached_file *file);
void cached_file_unref(struct cached_file *file);
struct objfile *cached_file_objfile(const struct cached_file *file);
