/*
 * Perf maps: a line "START SIZE NAME", in hex, for each piece of code that a JIT has made. Code is
 * freed and its addresses reused, so the last line that covers an address is the one that holds.
 *
 * Only each line's range and position are kept, in file order. A name is read when an address first
 * needs it, and after that the address is checked only against newer lines.
 */
#include "symbolize/symbolizer.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "symbolize/jit_name.h"

#define MAX_LINE_BYTES 4096 /* the rest of a longer line is ignored */
#define MAX_ENTRIES (1 << 19)
#define MAX_ANSWERS (1 << 16)
#define BURST_BYTES (64 << 20) /* of a longer backlog, only the end is read */
#define BYTES_PER_MS 8192
#define REOPEN_NS (100 * NS_PER_MS)
#define CHUNK_BYTES 65536
#define TAIL_BYTES 64

struct entry {
	uint64_t start;
	uint64_t size;
	uint64_t file_off;
};

struct answer {
	const struct frame *frame; /* or NULL */
	uint64_t entries_seen;	   /* how many of the file's entries it accounts for */
};

struct perf_map {
	struct catalog *catalog;
	char *path;
	int root_fd;
	uint32_t uid;
	int fd; /* -1 until the file appears */
	ino_t inode;
	uint64_t next_open_ns;

	uint64_t file_off;     /* all before this has been read */
	bool inside_line;      /* file_off is in a line that is being skipped */
	char tail[TAIL_BYTES]; /* what came just before file_off, to notice a rewrite */
	uint64_t allowance;    /* bytes that may be read now */
	uint64_t allowance_ns;

	GArray *entries;
	uint64_t entries_dropped; /* from the front */
	uint32_t version;
	GHashTable *answers; /* by address */
};

/* Returns the name, or NULL if @line is not an entry. */
static const char *parse_line(const char *line, struct entry *entry)
{
	uint64_t *fields[] = { &entry->start, &entry->size };

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		char *end;

		if (!g_ascii_isxdigit(*line))
			return NULL;
		*fields[i] = strtoull(line, &end, 16);
		line = end + strspn(end, " \t");
		if (line == end)
			return NULL;
	}
	return *line && entry->size <= UINT64_MAX - entry->start ? line : NULL;
}

static void add_line(struct perf_map *map, const char *line, uint64_t file_off)
{
	struct entry entry = { .file_off = file_off };

	if (!parse_line(line, &entry))
		return;
	if (map->entries->len == MAX_ENTRIES) {
		g_array_remove_range(map->entries, 0, MAX_ENTRIES / 4);
		map->entries_dropped += MAX_ENTRIES / 4;
	}
	g_array_append_val(map->entries, entry);
	map->version++;
}

/* Returns how many bytes it consumed. A line that is still being written is left for later. */
static size_t read_chunk(struct perf_map *map)
{
	char chunk[CHUNK_BYTES + 1], *line = chunk;
	size_t size = file_read_at(map->fd, chunk, CHUNK_BYTES, map->file_off);

	chunk[size] = '\0';
	for (char *end; (end = memchr(line, '\n', chunk + size - line)); line = end + 1) {
		*end = '\0';
		if (!map->inside_line)
			add_line(map, line, map->file_off + (line - chunk));
		map->inside_line = false;
	}
	if (line > chunk || size < CHUNK_BYTES)
		return line - chunk;

	if (!map->inside_line)
		add_line(map, line, map->file_off);
	map->inside_line = true;
	return size;
}

static void read_tail(const struct perf_map *map, char *tail)
{
	size_t size = MIN(map->file_off, TAIL_BYTES);

	memset(tail, 0, TAIL_BYTES);
	file_read_at(map->fd, tail, size, map->file_off - size);
}

static void restart_at(struct perf_map *map, uint64_t file_off)
{
	map->file_off = file_off;
	map->inside_line = file_off > 0;
	map->entries_dropped = 0;
	g_array_set_size(map->entries, 0);
	g_hash_table_remove_all(map->answers);
	read_tail(map, map->tail);
}

/*
 * /tmp is open to all, so the file counts only if its owner could have written it as the target. A
 * link of either kind could lead to a file of root's that the target cannot read.
 */
static int open_trusted(const struct perf_map *map, struct stat *status)
{
	int fd = file_open_regular(map->root_fd, map->path);
	struct stat unfollowed;

	if (fd < 0)
		return -1;
	if (!fstat(fd, status) && (status->st_uid == map->uid || status->st_uid == 0) &&
	    status->st_nlink == 1 &&
	    !fstatat(map->root_fd, map->path + 1, &unfollowed, AT_SYMLINK_NOFOLLOW) &&
	    unfollowed.st_dev == status->st_dev && unfollowed.st_ino == status->st_ino)
		return fd;
	close(fd);
	return -1;
}

/* The file may appear late, or be replaced. One that is deleted stays in use. */
static void reopen(struct perf_map *map)
{
	struct stat status;
	int fd = open_trusted(map, &status);

	if (fd < 0)
		return;
	if (map->fd >= 0)
		close(map->fd);
	map->fd = fd;
	if (status.st_ino != map->inode)
		restart_at(map, 0);
	map->inode = status.st_ino;
}

static void catch_up(struct perf_map *map)
{
	uint64_t now_ns = clock_now_ns(), elapsed_ms = (now_ns - map->allowance_ns) / NS_PER_MS;
	char tail[TAIL_BYTES];
	struct stat status;

	map->allowance = MIN(map->allowance + elapsed_ms * BYTES_PER_MS, BURST_BYTES);
	map->allowance_ns += elapsed_ms * NS_PER_MS;
	if (now_ns >= map->next_open_ns) {
		map->next_open_ns = now_ns + REOPEN_NS;
		reopen(map);
	}
	if (map->fd < 0 || fstat(map->fd, &status))
		return;

	/* HotSpot writes the whole file anew each time that it is asked to. */
	uint64_t size = status.st_size;
	read_tail(map, tail);
	if (size < map->file_off || memcmp(tail, map->tail, TAIL_BYTES) != 0)
		restart_at(map, 0);
	if (size == map->file_off)
		return;
	if (size - map->file_off > BURST_BYTES)
		restart_at(map, size - BURST_BYTES);
	for (size_t used; map->allowance && (used = read_chunk(map)); map->file_off += used)
		map->allowance -= MIN(map->allowance, used);
	read_tail(map, map->tail);
}

static const struct frame *read_frame(const struct perf_map *map, const struct entry *entry,
				      uint64_t address)
{
	char line[MAX_LINE_BYTES + 1];
	struct entry again;

	line[file_read_at(map->fd, line, MAX_LINE_BYTES, entry->file_off)] = '\0';
	line[strcspn(line, "\r\n")] = '\0';

	const char *name = parse_line(line, &again);
	if (!name || again.start != entry->start || again.size != entry->size)
		return NULL;
	return jit_name_frame(map->catalog, name, address);
}

static struct answer *answer_for(struct perf_map *map, uint64_t address)
{
	struct answer *answer = g_hash_table_lookup(map->answers, GSIZE_TO_POINTER(address));

	if (!answer) {
		if (g_hash_table_size(map->answers) == MAX_ANSWERS)
			g_hash_table_remove_all(map->answers);
		answer = g_new0(struct answer, 1);
		g_hash_table_insert(map->answers, GSIZE_TO_POINTER(address), answer);
	}
	return answer;
}

const struct frame *perf_map_frame(struct perf_map *map, uint64_t address)
{
	catch_up(map);

	struct answer *answer = answer_for(map, address);
	uint64_t first = MAX(answer->entries_seen, map->entries_dropped) - map->entries_dropped;

	for (size_t i = map->entries->len; i-- > first;) {
		const struct entry *entry = &g_array_index(map->entries, struct entry, i);

		/* A call can be the last instruction, and return to just past the end. */
		if (address - 1 - entry->start < entry->size) {
			answer->frame = read_frame(map, entry, address);
			break;
		}
	}
	answer->entries_seen = map->entries_dropped + map->entries->len;
	return answer->frame;
}

uint32_t perf_map_version(struct perf_map *map)
{
	catch_up(map);
	return map->version;
}

struct perf_map *perf_map_new(struct catalog *catalog, int root_fd, uint32_t inner_pid,
			      uint32_t uid)
{
	struct perf_map *map = g_new0(struct perf_map, 1);

	map->catalog = catalog;
	map->path = g_strdup_printf("/tmp/perf-%u.map", inner_pid);
	map->root_fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	map->uid = uid;
	map->fd = -1;
	map->allowance = BURST_BYTES;
	map->entries = g_array_new(false, false, sizeof(struct entry));
	map->answers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return map;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	if (map->fd >= 0)
		close(map->fd);
	if (map->root_fd >= 0)
		close(map->root_fd);
	g_array_unref(map->entries);
	g_hash_table_unref(map->answers);
	g_free(map->path);
	g_free(map);
}
