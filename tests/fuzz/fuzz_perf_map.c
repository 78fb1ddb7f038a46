/* A perf map that grows in two steps must give the names that it gives when read at once. */
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "symbolize/symbolizer.h"

#define MAP "tmp/perf-1.map"

static char *root;
static int root_fd;

static void remove_root(void)
{
	unlinkat(root_fd, "tmp", AT_REMOVEDIR);
	rmdir(root);
}

static void make_root(void)
{
	root = g_dir_make_tmp("lockbpf-fuzz-XXXXXX", NULL);
	root_fd = open(root, O_PATH | O_CLOEXEC);
	mkdirat(root_fd, "tmp", 0700);
	atexit(remove_root);
}

static void append(int fd, const uint8_t *data, size_t size)
{
	if (write(fd, data, size) != (ssize_t)size)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!root)
		make_root();

	g_autofree char *text = g_strndup((const char *)data, size);
	uint64_t address = strtoull(text ?: "", NULL, 16) + 1;
	int fd = openat(root_fd, MAP, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct catalog *catalog = catalog_new();
	struct perf_map *growing = perf_map_new(catalog, root_fd, 1, getuid());
	struct perf_map *whole = perf_map_new(catalog, root_fd, 1, getuid());

	append(fd, data, size / 2);
	perf_map_frame(growing, address);
	append(fd, data + size / 2, size - size / 2);
	if (perf_map_frame(growing, address) != perf_map_frame(whole, address))
		abort();

	perf_map_free(growing);
	perf_map_free(whole);
	catalog_free(catalog);
	close(fd);
	unlinkat(root_fd, MAP, 0);
	return 0;
}
