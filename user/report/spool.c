/* Records are written as they are in memory, padding too: what they point to outlives the spool. */
#include "report/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

struct spool {
	int fd;
	gzFile file;
	int error; /* the first errno */
	uint64_t count;
};

struct record {
	bool is_trace;
	union {
		struct trace_info info;
		struct interval interval;
	};
};

struct spool *spool_new(void)
{
	struct spool *spool = g_new0(struct spool, 1);
	g_autofree char *path = g_build_filename(g_get_tmp_dir(), "lockbpf-XXXXXX", NULL);

	spool->fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
	if (spool->fd >= 0 && unlink(path) == 0)
		spool->file = gzdopen(fcntl(spool->fd, F_DUPFD_CLOEXEC, 0), "wb1");
	if (!spool->file)
		spool->error = errno;
	return spool;
}

void spool_free(struct spool *spool)
{
	if (!spool)
		return;
	if (spool->file)
		gzclose(spool->file);
	if (spool->fd >= 0)
		close(spool->fd);
	g_free(spool);
}

static void append(struct spool *spool, const struct record *record)
{
	if (!spool->error && gzfwrite(record, sizeof(*record), 1, spool->file) != 1)
		spool->error = errno ?: EIO;
	spool->count++;
}

void spool_trace(struct spool *spool, const struct trace_info *info)
{
	append(spool, &(struct record){ .is_trace = true, .info = *info });
}

void spool_interval(struct spool *spool, const struct interval *interval)
{
	append(spool, &(struct record){ .interval = *interval });
}

static void reopen_for_reading(struct spool *spool)
{
	if (gzclose(g_steal_pointer(&spool->file)) == Z_OK && lseek(spool->fd, 0, SEEK_SET) == 0)
		spool->file = gzdopen(fcntl(spool->fd, F_DUPFD_CLOEXEC, 0), "rb");
	if (!spool->file)
		spool->error = errno ?: EIO;
}

int spool_replay(struct spool *spool, const struct result *result, const struct format *format,
		 void *state, struct error *err)
{
	g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
	struct record record;

	for (size_t i = 0; i < result->lock_count; i++)
		g_hash_table_add(kept, (void *)result->locks[i]);

	if (!spool->error)
		reopen_for_reading(spool);
	for (uint64_t i = 0; i < spool->count && !spool->error; i++) {
		if (gzfread(&record, sizeof(record), 1, spool->file) != 1) {
			spool->error = EIO;
		} else if (record.is_trace) {
			if (format->trace)
				format->trace(state, &record.info);
		} else if (!record.interval.lock ||
			   g_hash_table_contains(kept, record.interval.lock)) {
			format->interval(state, &record.interval);
		}
	}
	if (!spool->error)
		return 0;
	return error_set(
		err, spool->error,
		"cannot keep the timeline for --top in %s: %s; set TMPDIR, or choose locks with --lock",
		g_get_tmp_dir(), strerror(spool->error));
}
