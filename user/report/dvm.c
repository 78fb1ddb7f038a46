/*
 * Dalvik's contention log: a logcat line for each sampled wait. A line whose last field is P stands
 * for 100 / P waits. The seed is fixed and times are UTC, so one recording gives one output.
 */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "report/export.h"
#include "report/names.h"

#define SEED 1

struct dvm {
	const struct format_options *options;
	GRand *random;
	uint64_t start_epoch_ns;
};

static void *dvm_start(const struct format_options *options)
{
	struct dvm *dvm = g_new0(struct dvm, 1);

	dvm->options = options;
	dvm->random = g_rand_new_with_seed(SEED);
	return dvm;
}

static void dvm_free(void *state)
{
	struct dvm *dvm = state;

	g_rand_free(dvm->random);
	g_free(dvm);
}

static void dvm_trace(void *state, const struct trace_info *info)
{
	struct dvm *dvm = state;

	dvm->start_epoch_ns = info->start_epoch_ns;
}

/*
 * The wait's percent, or 0 to leave it out. The tracer may have sampled it already: the percent
 * covers both draws, so it is at most the chance of the first.
 */
static unsigned int sample(struct dvm *dvm, const struct interval *wait)
{
	uint64_t threshold_ns = dvm->options->threshold_ns;
	uint64_t weight = MAX(wait->weight, EVENT_WEIGHT_ONE);
	uint64_t percent = 100;

	if (wait->duration_ns < threshold_ns)
		percent = (unsigned __int128)100 * wait->duration_ns / threshold_ns;
	percent = MIN(percent, MAX(100 * EVENT_WEIGHT_ONE / weight, 1));

	uint64_t draw = g_rand_int_range(dvm->random, 0, 100 * EVENT_WEIGHT_ONE);

	return draw < percent * weight ? percent : 0;
}

/* Where a binary has no line table, the function is the best that can be said. */
static char *file_field(const struct frame *frame)
{
	if (!frame)
		return g_strdup("");

	g_autofree char *name = frame->file ? g_path_get_basename(frame->file) : frame_label(frame);

	return name_without(name, ",");
}

static void print_prefix(const struct dvm *dvm, const struct interval *wait)
{
	uint64_t end_ns = dvm->start_epoch_ns + wait->start_ns + wait->duration_ns;
	time_t seconds = end_ns / NS_PER_S;
	struct tm date;
	char text[32];

	strftime(text, sizeof(text), "%m-%d %H:%M:%S", gmtime_r(&seconds, &date));
	fprintf(dvm->options->out, "%s.%03" PRIu64 " %5u %5u I dvm_lock_sample: ", text,
		end_ns % NS_PER_S / NS_PER_MS, wait->thread.pid, wait->thread.tid);
}

static void dvm_interval(void *state, const struct interval *wait)
{
	struct dvm *dvm = state;
	unsigned int percent = interval_is_contention(wait) ? sample(dvm, wait) : 0;

	if (!percent)
		return;

	const struct frame *waiter = site_frame(wait->site);
	const struct frame *owner = site_frame(wait->holder_at);
	g_autofree char *process = name_without(wait->process, ",");
	g_autofree char *label = thread_label(&wait->thread);
	g_autofree char *thread = name_without(label, ",");
	g_autofree char *file = file_field(waiter);
	g_autofree char *owner_file = file_field(owner);

	print_prefix(dvm, wait);
	fprintf(dvm->options->out, "[%s,%d,%s,%" PRIu64 ",%s,%u,%s,%u,%u]\n", process,
		wait->thread.tid == wait->thread.pid, thread, wait->duration_ns / NS_PER_MS, file,
		waiter ? waiter->line : 0, owner && !strcmp(file, owner_file) ? "-" : owner_file,
		owner ? owner->line : 0, percent);
}

const struct format dvm_format = {
	.name = "dvm",
	.summary = "Dalvik's contention log: sampled waits as logcat lines",
	.start = dvm_start,
	.trace = dvm_trace,
	.interval = dvm_interval,
	.free = dvm_free,
};
