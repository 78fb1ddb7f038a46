#include "cli/top_ranking.h"

#include <string.h>

#include "base/clock.h"
#include "report/text.h"

struct totals {
	uint64_t wait_ns, waits;
};

struct sample {
	uint64_t measured_ns;
	GArray *locks; /* of struct totals, by class id */
};

/* A ring. It starts as if sampled before the trace, when every total was zero. */
struct ranking {
	struct sample samples[RANKING_SAMPLES];
	size_t oldest;
};

struct ranking *ranking_new(void)
{
	struct ranking *ranking = g_new0(struct ranking, 1);

	for (size_t i = 0; i < RANKING_SAMPLES; i++)
		ranking->samples[i].locks = g_array_new(FALSE, TRUE, sizeof(struct totals));
	return ranking;
}

void ranking_free(struct ranking *ranking)
{
	for (size_t i = 0; i < RANKING_SAMPLES; i++)
		g_array_unref(ranking->samples[i].locks);
	g_free(ranking);
}

void ranking_sample(struct ranking *ranking, const struct result *result)
{
	struct sample *sample = &ranking->samples[ranking->oldest];

	ranking->oldest = (ranking->oldest + 1) % RANKING_SAMPLES;
	sample->measured_ns = measured_ns(&result->coverage);
	for (size_t i = 0; i < result->lock_count; i++) {
		const struct lock_class *lock = result->locks[i];

		g_array_set_size(sample->locks, MAX(sample->locks->len, lock->id + 1));
		g_array_index(sample->locks, struct totals, lock->id) =
			(struct totals){ lock->waits.total_ns, lock->waits.count };
	}
}

static double figure(const struct ranked_lock *row, enum rank_by by)
{
	const struct lock_class *lock = row->lock;
	const double figures[RANK_BY_COUNT] = {
		[RANK_RECENT] = row->wait_ns_per_s,
		[RANK_TOTAL] = lock->waits.total_ns,
		[RANK_WAITS] = row->waits_per_s,
		[RANK_MAX] = lock->waits.max_ns,
		[RANK_HOLD] = (double)lock->holds.total_ns / MAX(lock->holds.count, 1),
	};

	return figures[by];
}

/* The sort is stable, so ties stay in the result's order. */
static int compare_rows(const void *a, const void *b, void *context)
{
	const struct ranked_lock *x = a, *y = b;
	enum rank_by by = *(enum rank_by *)context;

	if (by == RANK_NAME)
		return strcmp(x->lock->name, y->lock->name);
	return (figure(x, by) < figure(y, by)) - (figure(x, by) > figure(y, by));
}

/* An open wait may yet be moved to the probed time, so a total can fall. */
static double rate(uint64_t now, uint64_t then, double seconds)
{
	return now > then && seconds > 0 ? (now - then) / seconds : 0;
}

GArray *ranking_list(const struct ranking *ranking, const struct result *result, enum rank_by by,
		     const char *filter)
{
	const struct sample *past = &ranking->samples[ranking->oldest];
	double seconds = ((double)measured_ns(&result->coverage) - past->measured_ns) / NS_PER_S;
	GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct ranked_lock));

	for (size_t i = 0; i < result->lock_count; i++) {
		const struct lock_class *lock = result->locks[i];
		struct totals then = { 0 };
		struct ranked_lock row;

		if (!strcasestr(lock->name, filter))
			continue;
		if (lock->id < past->locks->len)
			then = g_array_index(past->locks, struct totals, lock->id);
		row = (struct ranked_lock){ lock, rate(lock->waits.total_ns, then.wait_ns, seconds),
					    rate(lock->waits.count, then.waits, seconds) };
		g_array_append_val(rows, row);
	}
	g_array_sort_with_data(rows, compare_rows, &by);
	return rows;
}
