#include "report/html_timeline.h"

#define BIN_COUNT 512

static const struct type {
	const char *name;
	guint max_kept;
	size_t max_bytes;
} types[] = {
	[INTERVAL_WAIT] = { "wait", 25000, 1700000 },
	[INTERVAL_HOLD] = { "hold", 30000, 1300000 },
	[INTERVAL_SPAN] = { "span", 10000, 500000 },
};

struct kept {
	struct interval interval;
	uint32_t recording;
};

/* Fills to half as much again as it may keep, and then drops the shortest. */
struct longest {
	GArray *kept;
	uint64_t total;
	uint64_t min_ns; /* anything shorter would be dropped */
};

struct html_timeline {
	struct longest longest[G_N_ELEMENTS(types)];
	uint64_t end_ns;
	/* The waiting in each slice of time. Slices double in length until the trace fits. */
	double waiting_ns[BIN_COUNT];
	uint64_t bin_ns;
};

struct html_timeline *html_timeline_new(void)
{
	struct html_timeline *timeline = g_new0(struct html_timeline, 1);

	for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
		timeline->longest[i].kept = g_array_new(FALSE, FALSE, sizeof(struct kept));
	timeline->bin_ns = 1;
	return timeline;
}

void html_timeline_free(struct html_timeline *timeline)
{
	for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
		g_array_unref(timeline->longest[i].kept);
	g_free(timeline);
}

static int longest_first(const void *a, const void *b)
{
	uint64_t x = ((const struct kept *)a)->interval.duration_ns;
	uint64_t y = ((const struct kept *)b)->interval.duration_ns;

	return (x < y) - (x > y);
}

static void drop_shortest(struct longest *longest, guint max_kept)
{
	g_array_sort(longest->kept, longest_first);
	if (longest->kept->len <= max_kept)
		return;
	longest->min_ns =
		g_array_index(longest->kept, struct kept, max_kept).interval.duration_ns + 1;
	g_array_set_size(longest->kept, max_kept);
}

static void widen_bins(struct html_timeline *timeline)
{
	double *bins = timeline->waiting_ns;

	for (int i = 0; i < BIN_COUNT; i++)
		bins[i] = i < BIN_COUNT / 2 ? bins[2 * i] + bins[2 * i + 1] : 0;
	timeline->bin_ns *= 2;
}

static void add_waiting(struct html_timeline *timeline, const struct interval *wait)
{
	uint64_t bin_ns = timeline->bin_ns, end_ns = wait->start_ns + wait->duration_ns;

	for (uint64_t from_ns = wait->start_ns, step_ns; from_ns < end_ns; from_ns += step_ns) {
		step_ns = MIN(bin_ns - from_ns % bin_ns, end_ns - from_ns);
		timeline->waiting_ns[from_ns / bin_ns] +=
			(double)wait->wait_ns * step_ns / wait->duration_ns;
	}
}

void html_timeline_add(struct html_timeline *timeline, const struct interval *interval,
		       uint32_t recording)
{
	struct longest *longest = &timeline->longest[interval->type];
	guint max_kept = types[interval->type].max_kept;

	/* A hold that was too short for the clock, or from a trace with no times. */
	if (!interval->duration_ns)
		return;
	timeline->end_ns = MAX(timeline->end_ns, interval->start_ns + interval->duration_ns);
	while (timeline->end_ns / BIN_COUNT >= timeline->bin_ns)
		widen_bins(timeline);
	if (interval_is_contention(interval))
		add_waiting(timeline, interval);

	longest->total++;
	if (interval->duration_ns < longest->min_ns)
		return;
	g_array_append_vals(longest->kept, &(struct kept){ *interval, recording }, 1);
	if (longest->kept->len >= max_kept + max_kept / 2)
		drop_shortest(longest, max_kept);
}

static const char *remark(const struct interval *interval)
{
	if (interval->type != INTERVAL_WAIT)
		return interval->unwound ? "left without returning" : NULL;
	return interval->probed ? "not counted: probing inflated it" : NULL;
}

/* decodeIntervals() in html/timeline_model.js names the fields. */
static void put_interval(struct html_data *data, const struct kept *kept)
{
	const struct interval *interval = &kept->interval;

	json_array_open(data->json, NULL);
	html_put_thread(data, NULL, &interval->thread, kept->recording);
	json_uint(data->json, NULL, interval->start_ns);
	json_uint(data->json, NULL, interval->duration_ns);
	if (interval->type != INTERVAL_SPAN)
		html_put_lock(data, NULL, interval->lock);
	else
		html_put_text(data, NULL, interval->function);
	html_put_stack(data, NULL, interval->site);
	html_put_text(data, NULL, remark(interval));
	if (interval->type == INTERVAL_WAIT) {
		html_put_thread(data, NULL, &interval->holder, kept->recording);
		html_put_stack(data, NULL, interval->holder_at);
		html_put_text(data, NULL, holder_site_name(interval->holder_site));
		json_uint(data->json, NULL,
			  MAX(interval->holder_until_ns, interval->start_ns) - interval->start_ns);
	}
	json_array_close(data->json);
}

void html_timeline_write(struct html_timeline *timeline, struct html_data *data)
{
	yajl_gen json = data->json;

	json_object_open(json, "timeline");
	json_uint(json, "end_ns", timeline->end_ns);
	json_uint(json, "bin_ns", timeline->bin_ns);
	json_array_open(json, "waiting");
	for (uint64_t i = 0; i <= timeline->end_ns / timeline->bin_ns; i++)
		json_double(json, NULL, timeline->waiting_ns[i]);
	json_array_close(json);

	for (size_t type = 0; type < G_N_ELEMENTS(types); type++) {
		struct longest *longest = &timeline->longest[type];

		drop_shortest(longest, types[type].max_kept);
		html_data_allow(data, types[type].max_bytes);
		json_object_open(json, types[type].name);
		json_uint(json, "total", longest->total);
		json_array_open(json, "kept");
		for (guint i = 0; i < longest->kept->len && html_data_has_room(data); i++)
			put_interval(data, &g_array_index(longest->kept, struct kept, i));
		json_array_close(json);
		json_object_close(json);
	}
	json_object_close(json);
}
