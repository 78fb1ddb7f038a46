/*
 * One process's probes.
 *
 * Setting and removing a probe visits every process that maps the file, and the target pays for
 * the first traps all the while. So the probes are in three groups, and only the hot ones go on and
 * off with the windows. Outside a window they are muted: a hit is metered, but not recorded.
 */
#pragma once

#include "probe/meters.h"
#include "probe/plan.h"

enum group_id {
	GROUP_LIFETIME, /* init and destroy: watching them without a gap rules out address reuse */
	GROUP_RARE,
	GROUP_HOT,
	GROUP_COUNT
};

struct group {
	GArray *links;
	guint plans_set;  /* how many of the plans the links cover */
	uint8_t meter;	  /* 0 while the group is off, or if none was free */
	uint64_t cost;	  /* the meter's last reading */
	double recent_ns; /* a decaying sum of its charges */
};

struct groups {
	const struct tracer *tracer;
	struct meters *meters;
	bool single; /* with no windows there is no use for groups, and one link is the quickest */
	GPtrArray *plans;
	struct group of[GROUP_COUNT];
	uint64_t hot;			  /* a bit for each counted function that has proved hot */
	bool split;			  /* it has had a costly window, which told hot from rare */
	uint32_t hits[COUNTED_FUNCTIONS]; /* all processes' counts when its window opened */
};

void groups_init(struct groups *groups, const struct tracer *tracer, struct meters *meters,
		 bool single);
/* Every group must have been taken off. */
void groups_clear(struct groups *groups);

/* Returns whether any of @plans was new. */
bool groups_add_plans(struct groups *groups, const GPtrArray *plans);
/* Sets the probes that are missing. A group that was off comes on muted. */
int groups_set(struct groups *groups, uint32_t pid, uint32_t live_tid);
/* Moves a group's descriptors to @links. Its meter runs on, until group_take_off(). */
void group_give_links(struct group *group, GArray *links);
void group_take_off(struct groups *groups, struct group *group);

void groups_unmute(struct groups *groups);
void groups_mute(struct groups *groups, enum group_id first);

/* What a group has cost since its last charge, which was at @since_ns. */
double group_charge(const struct groups *groups, struct group *group, uint64_t since_ns);
/* Learns from a window that @costliest overdrew. Returns the first group that must come off. */
enum group_id groups_regroup(struct groups *groups, enum group_id costliest);
/* Whether an init or destroy function is among those that go off with the window. */
bool groups_have_hot_lifetimes(const struct groups *groups);
