#include "probe/groups.h"

#include "probe/uprobes.h"

/* An emulated hit: the trap, the program, the loader's work and the contention that it causes. */
#define HIT_NS 3000

void groups_init(struct groups *groups, const struct tracer *tracer, struct meters *meters,
		 bool single)
{
	*groups = (struct groups){ tracer, meters, single, .plans = g_ptr_array_new() };
	for (int id = 0; id < GROUP_COUNT; id++)
		groups->of[id].links = g_array_new(false, false, sizeof(int));
}

void groups_clear(struct groups *groups)
{
	for (int id = 0; id < GROUP_COUNT; id++)
		g_array_unref(groups->of[id].links);
	g_ptr_array_unref(groups->plans);
}

bool groups_add_plans(struct groups *groups, const GPtrArray *plans)
{
	guint known = groups->plans->len;

	for (guint i = 0; i < plans->len; i++) {
		if (!g_ptr_array_find(groups->plans, plans->pdata[i], NULL))
			g_ptr_array_add(groups->plans, plans->pdata[i]);
	}
	return groups->plans->len > known;
}

static enum group_id group_of(const struct groups *groups, const struct probe_point *point)
{
	unsigned int function = point->cookie.function;

	if (groups->single || groups->hot >> MIN(function, COUNTED_FUNCTIONS - 1) & 1)
		return GROUP_HOT;
	if (point->lifetime)
		return GROUP_LIFETIME;
	return groups->split ? GROUP_RARE : GROUP_HOT;
}

/* Backwards: a plan begins with the commonest functions, whose traps should begin last. */
static int group_set_plan(struct groups *groups, enum group_id id, const struct plan *plan,
			  uint32_t pid, uint32_t live_tid)
{
	g_autofree uint64_t *file_offs = g_new(uint64_t, plan->points->len);
	g_autofree uint64_t *cookies = g_new(uint64_t, plan->points->len);
	struct uprobe_batch batch = { plan->file, file_offs, cookies, 0 };

	for (guint i = plan->points->len; i--;) {
		struct probe_point point = g_array_index(plan->points, struct probe_point, i);

		if (group_of(groups, &point) != id)
			continue;
		point.cookie.meter = groups->of[id].meter;
		file_offs[batch.count] = point.file_off;
		cookies[batch.count++] = point.cookie.bits;
	}
	return uprobes_attach(groups->tracer, &batch, pid, live_tid, groups->of[id].links);
}

int groups_set(struct groups *groups, uint32_t pid, uint32_t live_tid)
{
	int ret = 0;

	for (int id = groups->single ? GROUP_HOT : 0; id < GROUP_COUNT; id++) {
		struct group *group = &groups->of[id];

		if (!group->meter)
			group->meter = meters_take(groups->meters);
		while (!ret && group->plans_set < groups->plans->len)
			ret = group_set_plan(groups, id, groups->plans->pdata[group->plans_set++],
					     pid, live_tid);
	}
	return ret;
}

void group_give_links(struct group *group, GArray *links)
{
	g_array_append_vals(links, group->links->data, group->links->len);
	g_array_set_size(group->links, 0);
}

void group_take_off(struct groups *groups, struct group *group)
{
	meters_give_back(groups->meters, group->meter);
	*group = (struct group){ .links = group->links };
}

void groups_unmute(struct groups *groups)
{
	meters_read_hits(groups->meters, groups->hits);
	for (int id = 0; id < GROUP_COUNT; id++)
		meters_mute(groups->meters, groups->of[id].meter, false);
}

void groups_mute(struct groups *groups, enum group_id first)
{
	for (int id = first; id < GROUP_COUNT; id++)
		meters_mute(groups->meters, groups->of[id].meter, true);
}

/* The probes cannot have cost more than the time from their first hit to their last. */
double group_charge(const struct groups *groups, struct group *group, uint64_t since_ns)
{
	struct meter meter;
	uint64_t hits, from_ns;

	if (!group->meter)
		return 0;
	meter = meters_read(groups->meters, group->meter);
	hits = meter.cost - group->cost;
	group->cost = meter.cost;
	from_ns = MAX(meter.first_ns, since_ns);
	if (!hits || meter.last_ns < from_ns)
		return 0;
	return MIN(hits * HIT_NS, meter.last_ns - from_ns + HIT_NS);
}

/* Marks the functions that have had a fair part of the hits since the window opened. */
static void learn_hot(struct groups *groups)
{
	uint32_t hits[COUNTED_FUNCTIONS];
	uint64_t total = 0;

	meters_read_hits(groups->meters, hits);
	for (int function = 0; function < COUNTED_FUNCTIONS; function++) {
		hits[function] -= groups->hits[function];
		total += hits[function];
	}
	for (int function = 0; function < COUNTED_FUNCTIONS; function++) {
		if (hits[function] > total / 1000)
			groups->hot |= UINT64_C(1) << function;
	}
	/* Until now that group was empty, and so its probes are all still to be set. */
	if (!groups->split)
		groups->of[GROUP_RARE].plans_set = 0;
	groups->split = true;
}

bool groups_have_hot_lifetimes(const struct groups *groups)
{
	for (guint i = 0; i < groups->plans->len; i++) {
		const GArray *points = ((struct plan *)groups->plans->pdata[i])->points;

		for (guint k = 0; k < points->len; k++) {
			const struct probe_point *point =
				&g_array_index(points, struct probe_point, k);

			if (point->lifetime && group_of(groups, point) == GROUP_HOT)
				return true;
		}
	}
	return false;
}

/* The others go with the hot group if their membership changes: no probe may be set twice. */
enum group_id groups_regroup(struct groups *groups, enum group_id costliest)
{
	uint64_t was_hot = groups->hot;

	if (costliest != GROUP_HOT || !groups->split)
		learn_hot(groups);
	if (costliest != GROUP_HOT || (groups->hot != was_hot && groups_have_hot_lifetimes(groups)))
		return GROUP_LIFETIME;
	return GROUP_HOT;
}
