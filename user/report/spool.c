/* Intervals are written with their pointers: what those point to outlives the spool. */
#include "report/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"

struct spool {
	int fd;
	gzFile file;
	int error;	/* the first errno */
	GArray *traces; /* struct spooled_trace */
};

struct spooled_trace {
	struct trace_info info;
	uint64_t interval_count;
};

struct spool *spool_new(void)
{
	struct spool *spool = g_new0(struct spool, 1);

	spool->traces = g_array_new(FALSE, FALSE, sizeof(struct spooled_trace));
	spool->fd = file_open_temporary();
	if (spool->fd >= 0)
		spool->file = gzdopen(fcntl(spool->fd, F_DUPFD_CLOEXEC, 0), "wb1");
	if (!spool->file)
		spool->error = spool->fd < 0 ? -spool->fd : errno;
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
	g_array_unref(spool->traces);
	g_free(spool);
}

void spool_trace(struct spool *spool, const struct trace_info *info)
{
	g_array_append_vals(spool->traces, &(struct spooled_trace){ .info = *info }, 1);
}

/* Field by field, so that what lay in the padding of @from does not reach the file. */
static void copy_fields(struct interval *to, const struct interval *from)
{
	memset(to, 0, sizeof(*to));
	to->type = from->type;
	to->thread = from->thread;
	to->process = from->process;
	to->start_ns = from->start_ns;
	to->duration_ns = from->duration_ns;
	to->site.stack = from->site.stack;
	to->site.frame = from->site.frame;
	to->lock = from->lock;
	to->address = from->address;
	to->function = from->function;
	to->unwound = from->unwound;
	to->wait_ns = from->wait_ns;
	to->weight = from->weight;
	to->probed = from->probed;
	to->holder = from->holder;
	to->holder_at.stack = from->holder_at.stack;
	to->holder_at.frame = from->holder_at.frame;
	to->holder_until_ns = from->holder_until_ns;
	to->holder_site = from->holder_site;
}

void spool_interval(struct spool *spool, const struct interval *interval)
{
	struct interval record;

	copy_fields(&record, interval);
	if (!spool->error && gzfwrite(&record, sizeof(record), 1, spool->file) != 1)
		spool->error = errno ?: EIO;
	g_array_index(spool->traces, struct spooled_trace, spool->traces->len - 1).interval_count++;
}

static void reopen_for_reading(struct spool *spool)
{
	if (gzclose(g_steal_pointer(&spool->file)) == Z_OK && lseek(spool->fd, 0, SEEK_SET) == 0)
		spool->file = gzdopen(fcntl(spool->fd, F_DUPFD_CLOEXEC, 0), "rb");
	if (!spool->file)
		spool->error = errno ?: EIO;
}

static void replay_trace(struct spool *spool, const struct spooled_trace *trace, GHashTable *kept,
			 const struct format *format, void *state)
{
	struct interval interval;

	if (format->trace)
		format->trace(state, &trace->info);
	for (uint64_t i = 0; i < trace->interval_count && !spool->error; i++) {
		if (gzfread(&interval, sizeof(interval), 1, spool->file) != 1)
			spool->error = EIO;
		else if (!interval.lock || g_hash_table_contains(kept, interval.lock))
			format->interval(state, &interval);
	}
}

int spool_replay(struct spool *spool, const struct result *result, const struct format *format,
		 void *state, struct error *err)
{
	g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < result->lock_count; i++)
		g_hash_table_add(kept, (void *)result->locks[i]);

	if (!spool->error)
		reopen_for_reading(spool);
	for (guint i = 0; i < spool->traces->len && !spool->error; i++)
		replay_trace(spool, &g_array_index(spool->traces, struct spooled_trace, i), kept,
			     format, state);
	return spool->error ? spool_fail(spool->error, err) : 0;
}

int spool_fail(int code, struct error *err)
{
	return error_set(
		err, code,
		"cannot keep the timeline for --top in %s: %s; set TMPDIR, or choose locks with --lock",
		g_get_tmp_dir(), strerror(code));
}
