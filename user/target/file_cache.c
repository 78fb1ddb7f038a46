/*
 * Finding the very file that a process mapped, whatever has become of its path. An entry keeps its
 * file open, so its inode number cannot pass to another file; its size and time show whether it
 * was rewritten in place.
 */
#include "target/file_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <elf.h>

#include "base/file.h"
#include "target/procfs.h"

struct file_id {
	uint64_t device, inode;
};

struct cached_file {
	struct file_id id; /* first, as the key */
	struct file_cache *cache;
	struct objfile *objfile;
	unsigned int users;
	off_t size;
	struct timespec modified;
};

struct file_cache {
	GHashTable *files; /* a set of struct cached_file */
};

static guint hash_id(const void *key)
{
	const struct file_id *id = key;

	return id->inode * 31 + id->device;
}

static gboolean equal_ids(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct file_id));
}

struct file_cache *file_cache_new(void)
{
	struct file_cache *cache = g_new(struct file_cache, 1);

	cache->files = g_hash_table_new(hash_id, equal_ids);
	return cache;
}

void file_cache_free(struct file_cache *cache)
{
	if (!cache)
		return;
	g_hash_table_destroy(cache->files);
	g_free(cache);
}

struct cached_file *cached_file_ref(struct cached_file *file)
{
	if (file)
		file->users++;
	return file;
}

void cached_file_unref(struct cached_file *file)
{
	if (!file || --file->users)
		return;
	if (g_hash_table_lookup(file->cache->files, &file->id) == file)
		g_hash_table_remove(file->cache->files, &file->id);
	objfile_unref(file->objfile);
	g_free(file);
}

struct objfile *cached_file_objfile(const struct cached_file *file)
{
	return file ? file->objfile : NULL;
}

static struct cached_file *add(struct file_cache *cache, struct cached_file entry)
{
	struct cached_file *file = g_memdup2(&entry, sizeof(entry));

	file->cache = cache;
	file->users = 1;
	g_hash_table_add(cache->files, file);
	return file;
}

static struct cached_file *find_unchanged(struct file_cache *cache, struct file_id id)
{
	struct cached_file *file = g_hash_table_lookup(cache->files, &id);
	struct stat st;

	if (!file || fstat(objfile_fd(file->objfile), &st) || st.st_size != file->size ||
	    st.st_mtim.tv_sec != file->modified.tv_sec ||
	    st.st_mtim.tv_nsec != file->modified.tv_nsec)
		return NULL;
	return cached_file_ref(file);
}

/* Takes @fd over. */
static struct cached_file *adopt(struct file_cache *cache, int fd, const char *path)
{
	struct cached_file entry = { 0 }, *file;
	struct stat st = { 0 };

	fstat(fd, &st);
	entry.id = (struct file_id){ st.st_dev, st.st_ino };
	entry.size = st.st_size;
	entry.modified = st.st_mtim;
	file = find_unchanged(cache, entry.id);
	if (file) {
		close(fd);
		return file;
	}
	return objfile_open(fd, path, &entry.objfile, NULL) ? NULL : add(cache, entry);
}

/* Every 64-bit process has the same vDSO, so ours will do. Its section headers come last. */
static struct cached_file *open_vdso(struct file_cache *cache, const char *path)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct cached_file entry = { 0 };
	struct cached_file *file = g_hash_table_lookup(cache->files, &entry.id);

	if (file)
		return cached_file_ref(file);
	if (!image ||
	    objfile_open_memory(image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr), path,
				&entry.objfile, NULL))
		return NULL;
	return add(cache, entry);
}

/* On overlayfs and btrfs, stat() and the maps file number one file differently. So ask the latter.
 */
static struct file_id id_when_mapped(int fd)
{
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	struct file_id id = { 0 };
	struct maps_reader reader;
	struct maps_entry entry;

	if (page == MAP_FAILED)
		return id;
	if (!maps_open(&reader, getpid())) {
		while (!id.inode && maps_next(&reader, &entry))
			if (entry.mapping.start == (uintptr_t)page)
				id = (struct file_id){ entry.mapping.device, entry.mapping.inode };
		maps_close(&reader);
	}
	munmap(page, 1);
	return id;
}

/*
 * Opens @path if it is the mapped file. Some kernels give a perf record the device beneath an
 * overlay, so where the path is the target's own the inode is enough: @any_device.
 */
static int open_matching(int root_fd, const char *path, const struct mapping *mapping,
			 bool any_device)
{
	const struct file_id wanted = { mapping->device, mapping->inode };
	int fd = file_open_regular(root_fd, path);
	struct file_id id;
	struct stat st;

	if (fd < 0)
		return fd;
	if (!fstat(fd, &st) && st.st_ino == wanted.inode &&
	    (any_device || st.st_dev == wanted.device))
		return fd;
	id = id_when_mapped(fd);
	if (equal_ids(&id, &wanted))
		return fd;
	close(fd);
	return -ESTALE;
}

static int open_by_range(uint32_t tid, const struct mapping *mapping)
{
	char name[64];

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);
	return open_matching(AT_FDCWD, procfs_path(tid, name).text, mapping, true);
}

/* map_files wants the exact range, and a mapping may have been split since it was made. */
static int open_by_any_range(uint32_t tid, const struct mapping *mapping)
{
	struct maps_reader reader;
	struct maps_entry entry;
	int fd = -ENOENT;

	if (maps_open(&reader, tid))
		return fd;
	while (fd == -ENOENT && maps_next(&reader, &entry))
		if (entry.mapping.inode == mapping->inode &&
		    entry.mapping.device == mapping->device)
			fd = open_by_range(tid, &entry.mapping);
	maps_close(&reader);
	return fd;
}

static int open_mapped(const struct mapping *mapping, uint32_t tid, int root_fd)
{
	int fd = tid ? open_by_range(tid, mapping) : -ESRCH;

	if (fd < 0 && root_fd >= 0)
		fd = open_matching(root_fd, mapping->path, mapping, true);
	/* The maps file gives the paths of a chrooted process from our root. */
	if (fd < 0)
		fd = open_matching(AT_FDCWD, mapping->path, mapping, false);
	if (fd < 0 && tid)
		fd = open_by_any_range(tid, mapping);
	return fd;
}

struct cached_file *file_cache_open(struct file_cache *cache, const struct mapping *mapping,
				    uint32_t tid, int root_fd)
{
	int fd;

	if (!mapping->inode)
		return strcmp(mapping->path, "[vdso]") ? NULL : open_vdso(cache, mapping->path);
	fd = open_mapped(mapping, tid, root_fd);
	if (fd < 0)
		return find_unchanged(cache, (struct file_id){ mapping->device, mapping->inode });
	return adopt(cache, fd, mapping->path);
}
