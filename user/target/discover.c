#include "target/discover.h"

#include <errno.h>
#include <fts.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "target/procfs.h"

static int compare_pids(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

/* A pid of 0 stands for a process outside our PID namespace; cgroup v1 may list one twice. */
static GArray *keep_traceable(GArray *array)
{
	uint32_t *pids = (uint32_t *)array->data;
	uint32_t self = getpid();
	size_t count = 0;

	g_array_sort(array, compare_pids);
	for (size_t i = 0; i < array->len; i++)
		if (pids[i] && pids[i] != self && (!count || pids[i] != pids[count - 1]) &&
		    !procfs_is_kernel_thread(pids[i]))
			pids[count++] = pids[i];
	return g_array_set_size(array, count);
}

GArray *discover_all(void)
{
	return keep_traceable(procfs_list_ids("/proc"));
}

static bool add_members(const char *directory, GArray *pids, GError **error)
{
	g_autofree char *path = g_build_filename(directory, "cgroup.procs", NULL);
	g_autofree char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, error))
		return false;
	for (char *at = text, *end;; at = end) {
		uint32_t pid = strtoul(at, &end, 10);

		if (end == at)
			return true;
		g_array_append_val(pids, pid);
	}
}

/* A cgroup below may vanish meanwhile, or be a threaded one, whose parent lists its processes. */
static void add_descendants(const char *path, GArray *pids)
{
	char *roots[] = { (char *)path, NULL };
	FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	const FTSENT *entry;

	if (!tree)
		return;
	while ((entry = fts_read(tree)))
		if (entry->fts_info == FTS_D && entry->fts_level > FTS_ROOTLEVEL)
			add_members(entry->fts_path, pids, NULL);
	fts_close(tree);
}

int discover_cgroup(const char *path, GArray **pids, struct error *err)
{
	static const char remedy[] = "give a directory under /sys/fs/cgroup";
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GError) error = NULL;
	struct statfs fs;

	if (statfs(path, &fs))
		return error_set(err, errno, "cannot read the cgroup %s: %m; %s", path, remedy);
	if ((fs.f_type != CGROUP_SUPER_MAGIC && fs.f_type != CGROUP2_SUPER_MAGIC) ||
	    !g_file_test(path, G_FILE_TEST_IS_DIR))
		return error_set(err, ENOTDIR, "%s is not a cgroup; %s", path, remedy);
	if (!add_members(path, found, &error))
		return error_set(err, EIO, "cannot list the cgroup %s: %s", path, error->message);
	add_descendants(path, found);
	*pids = keep_traceable(g_steal_pointer(&found));
	return 0;
}

char *discover_comm(uint32_t tid)
{
	char *comm;
	size_t length;

	if (!g_file_get_contents(procfs_path(tid, "comm").text, &comm, &length, NULL))
		return NULL;
	if (length)
		comm[length - 1] = '\0';
	return comm;
}
