/*
 * The search for a debug file, in order: the user's directories; /usr/lib/debug/.build-id and the
 * places that a link names, under the target's root and then under ours; debuginfod. It ends at the
 * first match that has DWARF, and otherwise settles for one that has a symbol table.
 */
#include "symbolize/locator.h"

#include <fcntl.h>
#include <fts.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/file.h"
#include "symbolize/debuginfod.h"

#define SYSTEM_DIR "/usr/lib/debug"
#define MAX_CHECKSUM_BYTES (INT64_C(2) << 30)

struct locator {
	char **debug_dirs;
	GMutex lock;
	GHashTable *user_files; /* build id to an array of paths; made on first use */
	atomic_bool cancelled;
	atomic_bool servers_off;
};

struct search {
	struct locator *locator;
	const char *build_id; /* NULL to match by crc */
	uint32_t crc;
	int root_fd;
	struct objfile *best;
};

enum worth {
	WORTH_NOTHING,
	WORTH_SYMBOLS,
	WORTH_DWARF,
};

static enum worth worth_of(const struct objfile *file)
{
	if (!file)
		return WORTH_NOTHING;
	if (objfile_has_section(file, ".debug_info") || objfile_has_section(file, ".debug_str"))
		return WORTH_DWARF;
	return objfile_has_section(file, ".symtab") ? WORTH_SYMBOLS : WORTH_NOTHING;
}

static struct objfile *open_objfile(int root_fd, const char *path)
{
	int fd = file_open_regular(root_fd, path);
	struct objfile *file;

	return fd >= 0 && !objfile_open(fd, path, &file, NULL) ? file : NULL;
}

static bool has_crc(const struct search *search, int fd)
{
	uint8_t buffer[65536];
	struct stat status;
	uint32_t crc = 0;

	if (fstat(fd, &status) || status.st_size > MAX_CHECKSUM_BYTES)
		return false;
	for (off_t at = 0; at < status.st_size && !search->locator->cancelled; at += sizeof(buffer))
		crc = crc32(crc, buffer, file_read_at(fd, buffer, sizeof(buffer), at));
	return crc == search->crc;
}

static bool is_over(const struct search *search)
{
	return worth_of(search->best) == WORTH_DWARF || search->locator->cancelled;
}

static void try_path(struct search *search, int root_fd, const char *path)
{
	struct objfile *file = is_over(search) ? NULL : open_objfile(root_fd, path);

	if (worth_of(file) > worth_of(search->best) &&
	    (search->build_id ? !g_strcmp0(objfile_build_id(file), search->build_id)
			      : has_crc(search, objfile_fd(file)))) {
		objfile_unref(search->best);
		search->best = g_steal_pointer(&file);
	}
	objfile_unref(file);
}

/* Takes @path over. */
static void try_both_roots(struct search *search, char *path)
{
	if (search->root_fd >= 0)
		try_path(search, search->root_fd, path);
	try_path(search, AT_FDCWD, path);
	g_free(path);
}

static void index_user_file(GHashTable *files, const char *path)
{
	struct objfile *file = open_objfile(AT_FDCWD, path);
	const char *build_id = file ? objfile_build_id(file) : NULL;

	if (build_id) {
		if (!g_hash_table_contains(files, build_id))
			g_hash_table_insert(files, g_strdup(build_id),
					    g_ptr_array_new_with_free_func(g_free));
		g_ptr_array_add(g_hash_table_lookup(files, build_id), g_strdup(path));
	}
	objfile_unref(file);
}

/* Follows links to files, but not to directories, which could lead anywhere. */
static GHashTable *index_user_files(struct locator *locator)
{
	GHashTable *files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						  (GDestroyNotify)g_ptr_array_unref);
	FTS *tree = fts_open(locator->debug_dirs, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

	if (!tree)
		return files;
	for (FTSENT *entry; !locator->cancelled && (entry = fts_read(tree));)
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
			index_user_file(files, entry->fts_path);
	fts_close(tree);
	return files;
}

static void try_user_files(struct search *search)
{
	struct locator *locator = search->locator;

	if (is_over(search) || !locator->debug_dirs[0])
		return;
	g_mutex_lock(&locator->lock);
	if (!locator->user_files)
		locator->user_files = index_user_files(locator);
	g_mutex_unlock(&locator->lock);

	const GPtrArray *paths = g_hash_table_lookup(locator->user_files, search->build_id);
	for (guint i = 0; paths && i < paths->len; i++)
		try_path(search, AT_FDCWD, paths->pdata[i]);
}

static char *build_id_path(const char *directory, const char *build_id)
{
	return g_strdup_printf("%s/.build-id/%.2s/%s.debug", directory, build_id, build_id + 2);
}

/* One from a recording may be any text, and it becomes part of a path and of a command. */
static bool has_build_id(const struct search *search)
{
	const char *id = search->build_id;

	return id && strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")];
}

static void try_build_id(struct search *search)
{
	if (!has_build_id(search))
		return;
	for (char **directory = search->locator->debug_dirs; *directory; directory++) {
		g_autofree char *path = build_id_path(*directory, search->build_id);

		try_path(search, AT_FDCWD, path);
	}
	try_both_roots(search, build_id_path(SYSTEM_DIR, search->build_id));
	try_user_files(search);
}

static void try_debuglink(struct search *search, const char *file_path, const char *name)
{
	g_autofree char *home = g_path_get_dirname(file_path);

	for (char **directory = search->locator->debug_dirs; *directory; directory++) {
		g_autofree char *path = g_build_filename(*directory, name, NULL);

		try_path(search, AT_FDCWD, path);
	}
	try_both_roots(search, g_build_filename(home, name, NULL));
	try_both_roots(search, g_build_filename(home, ".debug", name, NULL));
	try_both_roots(search, g_build_filename(SYSTEM_DIR, home, name, NULL));
}

static struct objfile *finish_with_servers(struct search *search)
{
	if (has_build_id(search) && !is_over(search)) {
		g_autofree char *path =
			debuginfod_fetch(search->build_id, &search->locator->servers_off);

		if (path)
			try_path(search, AT_FDCWD, path);
	}
	return search->best;
}

struct objfile *locator_debug_file(struct locator *locator, const struct objfile *file, int root_fd)
{
	struct search search = { locator, objfile_build_id(file), .root_fd = root_fd };
	const char *name = objfile_debuglink(file, &search.crc);

	try_build_id(&search);
	if (name && !strchr(name, '/'))
		try_debuglink(&search, objfile_path(file), name);
	return finish_with_servers(&search);
}

struct objfile *locator_alt_file(struct locator *locator, const struct objfile *owner,
				 const char *path, const char *build_id, int root_fd)
{
	struct search search = { locator, build_id, .root_fd = root_fd };
	g_autofree char *home = g_path_get_dirname(objfile_path(owner));

	try_both_roots(&search,
		       g_build_filename(g_path_is_absolute(path) ? "/" : home, path, NULL));
	try_build_id(&search);
	return finish_with_servers(&search);
}

struct objfile *locator_by_build_id(struct locator *locator, const char *build_id)
{
	struct search search = { locator, build_id, .root_fd = -1 };

	try_build_id(&search);
	return finish_with_servers(&search);
}

struct locator *locator_new(const char *const *debug_dirs)
{
	struct locator *locator = g_new0(struct locator, 1);

	locator->debug_dirs = debug_dirs ? g_strdupv((char **)debug_dirs) : g_new0(char *, 1);
	g_mutex_init(&locator->lock);
	return locator;
}

void locator_free(struct locator *locator)
{
	g_strfreev(locator->debug_dirs);
	g_mutex_clear(&locator->lock);
	g_clear_pointer(&locator->user_files, g_hash_table_unref);
	g_free(locator);
}

void locator_cancel(struct locator *locator)
{
	locator->cancelled = true;
	locator->servers_off = true;
}
