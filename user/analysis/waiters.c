/*
 * Charging every waiter at every release would be quadratic. So a waiter is charged by itself only
 * up to the first part that ends after it came. It then joins the group of those with its stack,
 * and the group is charged as one.
 *
 * A sampled wait knows its parts only from its instant on, and so is charged whole to the part at
 * that instant, which is a fair sample of them.
 *
 * The latest parts are kept, because some waits are known only afterwards: sampled ones, and spins.
 */
#include "analysis/waiters.h"

#include "analysis/coverage.h"

#define MIN_PARTS 4
#define MAX_PARTS 256
/* Locks that nobody waits for keep their parts until there are this many. */
#define MAX_KEPT_LOCKS 4096
#define NOBODY_WAITS UINT64_MAX

struct part {
	uint64_t start_ns, end_ns;
	struct blame blame;
};

struct waiter_group {
	const struct stack *stack;
	const struct process *process; /* each has its own clock */
	uint64_t weight;
	uint64_t clock_ns; /* the undisturbed time up to which it is charged */
	size_t members;
	GList link;
};

struct lock_waits {
	struct lock *lock;
	GList link;
	GQueue newcomers; /* struct wait */
	GQueue sampled;	  /* struct wait; they join no group */
	GQueue groups;
	uint64_t split_ns;	/* the end of the last part */
	uint64_t busy_since_ns; /* the earliest time that a waiter is still to be charged for */
	uint32_t owner_tid;
	struct part reader; /* if it ends after split_ns */

	struct part *parts; /* a ring */
	uint32_t capacity, count, next;
	bool overrun; /* a wait was older than the ring */
};

struct waiters {
	struct replay *replay;
	struct ledger *ledger;
	GQueue kept; /* struct lock_waits */
};

static const struct blame forgotten = { .site = HOLDER_UNKNOWN };

struct waiters *waiters_new(struct replay *replay, struct ledger *ledger)
{
	struct waiters *waiters = g_new0(struct waiters, 1);

	waiters->replay = replay;
	waiters->ledger = ledger;
	return waiters;
}

void waiters_free(struct waiters *waiters)
{
	g_free(waiters);
}

void waiters_lock_freed(struct waiters *waiters, struct lock *lock)
{
	g_queue_unlink(&waiters->kept, &lock->waits->link);
	g_free(lock->waits->parts);
	g_free(g_steal_pointer(&lock->waits));
}

/* Looks at two for each one that is added, so the idle ones cannot pile up. */
static void make_room(struct waiters *waiters)
{
	for (int i = 0; i < 2 && waiters->kept.length >= MAX_KEPT_LOCKS; i++) {
		struct lock_waits *oldest = waiters->kept.head->data;

		if (oldest->lock->users)
			g_queue_push_tail_link(&waiters->kept,
					       g_queue_pop_head_link(&waiters->kept));
		else
			waiters_lock_freed(waiters, oldest->lock);
	}
}

static struct lock_waits *waits_of(struct waiters *waiters, struct lock *lock)
{
	if (!lock->waits) {
		make_room(waiters);
		lock->waits = g_new0(struct lock_waits, 1);
		lock->waits->lock = lock;
		lock->waits->busy_since_ns = NOBODY_WAITS;
		lock->waits->link.data = lock->waits;
		g_queue_push_tail_link(&waiters->kept, &lock->waits->link);
	}
	return lock->waits;
}

void waiters_set_owner(struct waiters *waiters, struct lock *lock, uint32_t tid)
{
	waits_of(waiters, lock)->owner_tid = tid;
}

uint32_t waiters_owner(const struct lock *lock)
{
	return lock->waits ? lock->waits->owner_tid : 0;
}

/* The ring of parts */

/* @age 0 is the newest. */
static struct part *part_at(const struct lock_waits *waits, uint32_t age)
{
	return &waits->parts[(waits->next - 1 - age) & (waits->capacity - 1)];
}

static void grow_ring(struct lock_waits *waits)
{
	uint32_t capacity = MAX(MIN_PARTS, waits->capacity * 4);
	struct part *parts = g_new(struct part, capacity);

	for (uint32_t age = 0; age < waits->count; age++)
		parts[waits->count - 1 - age] = *part_at(waits, age);
	g_free(waits->parts);
	waits->parts = parts;
	waits->capacity = capacity;
	waits->next = waits->count;
	waits->overrun = false;
}

static void remember_part(struct lock_waits *waits, uint64_t end_ns, const struct blame *blame)
{
	if (!waits->capacity || (waits->overrun && waits->capacity < MAX_PARTS))
		grow_ring(waits);
	waits->next++;
	waits->count = MIN(waits->count + 1, waits->capacity);
	*part_at(waits, 0) = (struct part){ waits->split_ns, end_ns, *blame };
	waits->split_ns = end_ns;
}

/* How many of the newest parts end after @time_ns. */
static uint32_t parts_after(struct lock_waits *waits, uint64_t time_ns)
{
	uint32_t count = 0;

	while (count < waits->count && part_at(waits, count)->end_ns > time_ns)
		count++;
	waits->overrun |= count && part_at(waits, count - 1)->start_ns > time_ns;
	return count;
}

/* Single waits */

static uint64_t quiet_between(const struct replay *replay, const struct wait *wait,
			      uint64_t start_ns, uint64_t end_ns)
{
	const struct process *process = wait->thread->process;

	return coverage_quiet_ns(replay, process, end_ns) -
	       coverage_quiet_ns(replay, process, start_ns);
}

void wait_charge(const struct replay *replay, struct ledger *ledger, struct wait *wait,
		 uint64_t until_ns, const struct blame *blame)
{
	uint64_t quiet_ns;

	if (until_ns <= wait->charged_ns)
		return;
	quiet_ns = quiet_between(replay, wait, wait->charged_ns, until_ns);
	ledger_charge(ledger, wait->lock->cls, wait->stack, blame, quiet_ns * wait->weight, 0);
	wait->quiet_ns += quiet_ns;
	wait->charged_ns = until_ns;
}

void wait_charge_instant(const struct replay *replay, struct ledger *ledger, struct wait *wait)
{
	struct lock_waits *waits = wait->lock->waits;
	uint64_t time_ns = MIN(wait->instant_ns, replay->now_ns) - 1;
	uint32_t count = parts_after(waits, time_ns);
	const struct part *part = count ? part_at(waits, count - 1) : NULL;

	wait_charge(replay, ledger, wait, replay->now_ns,
		    part && part->start_ns <= time_ns ? &part->blame : &forgotten);
}

void wait_catch_up(const struct replay *replay, struct ledger *ledger, struct wait *wait,
		   uint64_t until_ns, const struct blame *rest)
{
	struct lock_waits *waits = wait->lock->waits;

	for (uint32_t age = waits ? parts_after(waits, wait->charged_ns) : 0; age--;) {
		const struct part *part = part_at(waits, age);

		wait_charge(replay, ledger, wait, MIN(part->start_ns, until_ns), &forgotten);
		wait_charge(replay, ledger, wait, MIN(part->end_ns, until_ns), &part->blame);
	}
	wait_charge(replay, ledger, wait, until_ns, rest);
}

/* A part whose holder is known comes before any whose holder is not. */
static bool outranks(const struct part *a, uint64_t a_ns, const struct part *b, uint64_t b_ns)
{
	bool a_known = a->blame.thread.tid, b_known = b->blame.thread.tid;

	return a_ns && b_ns && a_known != b_known ? a_known : a_ns > b_ns;
}

struct main_part wait_main_part(const struct replay *replay, const struct wait *wait,
				uint64_t until_ns, const struct blame *rest)
{
	struct lock_waits *waits = wait->lock->waits;
	const struct part open = { waits ? waits->split_ns : 0, until_ns, *rest }, *best = &open;
	uint32_t count = waits ? parts_after(waits, wait->start_ns) : 0;
	uint64_t best_ns = 0;

	for (uint32_t age = 0; age <= count; age++) {
		const struct part *part = age < count ? part_at(waits, age) : &open;
		uint64_t start_ns = MAX(part->start_ns, wait->start_ns);
		uint64_t end_ns = MIN(part->end_ns, until_ns), length_ns = end_ns - start_ns;

		if (start_ns >= end_ns)
			continue;
		if (wait->quiet_ns)
			length_ns = quiet_between(replay, wait, start_ns, end_ns);
		if (outranks(part, length_ns, best, best_ns)) {
			best = part;
			best_ns = length_ns;
		}
	}
	return (struct main_part){ best->blame, MIN(best->end_ns, until_ns) };
}

/* Groups */

static GQueue *ungrouped(struct lock_waits *waits, const struct wait *wait)
{
	return wait->instant_ns ? &waits->sampled : &waits->newcomers;
}

void waiters_join(struct waiters *waiters, struct wait *wait)
{
	struct lock_waits *waits = waits_of(waiters, wait->lock);

	wait->link.data = wait;
	g_queue_push_tail_link(ungrouped(waits, wait), &wait->link);
	waits->busy_since_ns = MIN(waits->busy_since_ns, wait->charged_ns);
}

struct wait waiters_peek(const struct wait *wait)
{
	struct wait copy = *wait;

	if (wait->group) {
		copy.quiet_ns += wait->group->clock_ns - wait->group_clock_ns;
		copy.charged_ns = wait->lock->waits->split_ns;
		copy.group = NULL;
	}
	return copy;
}

void waiters_leave(struct wait *wait)
{
	struct lock_waits *waits = wait->lock->waits;
	struct waiter_group *group = wait->group;

	if (group) {
		*wait = waiters_peek(wait);
		group->weight -= wait->weight;
		if (!--group->members) {
			g_queue_unlink(&waits->groups, &group->link);
			g_free(group);
		}
	} else {
		g_queue_unlink(ungrouped(waits, wait), &wait->link);
	}
	if (!waits->newcomers.length && !waits->sampled.length && !waits->groups.length)
		waits->busy_since_ns = NOBODY_WAITS;
}

static struct waiter_group *find_group(struct waiters *waiters, struct lock_waits *waits,
				       const struct wait *wait)
{
	const struct process *process = wait->thread->process;
	struct waiter_group *group;

	for (GList *link = waits->groups.head; link; link = link->next) {
		group = link->data;
		if (group->stack == wait->stack && group->process == process)
			return group;
	}
	group = g_new0(struct waiter_group, 1);
	group->stack = wait->stack;
	group->process = process;
	group->clock_ns = coverage_quiet_ns(waiters->replay, process, waits->split_ns);
	group->link.data = group;
	g_queue_push_tail_link(&waits->groups, &group->link);
	return group;
}

/* A part has just ended. */
static void group_newcomers(struct waiters *waiters, struct lock_waits *waits)
{
	while (waits->newcomers.head) {
		struct wait *wait = g_queue_pop_head_link(&waits->newcomers)->data;

		wait_catch_up(waiters->replay, waiters->ledger, wait, waits->split_ns, NULL);
		wait->group = find_group(waiters, waits, wait);
		wait->group->members++;
		wait->group->weight += wait->weight;
		wait->group_clock_ns = wait->group->clock_ns;
	}
}

/* Parts */

static void end_part(struct waiters *waiters, struct lock_waits *waits, uint64_t end_ns,
		     const struct blame *blame)
{
	if (end_ns <= waits->split_ns)
		return;
	remember_part(waits, end_ns, blame);
	for (GList *link = waits->groups.head; link; link = link->next) {
		struct waiter_group *group = link->data;
		uint64_t clock_ns = coverage_quiet_ns(waiters->replay, group->process, end_ns);

		if (clock_ns <= group->clock_ns)
			continue;
		ledger_charge(waiters->ledger, waits->lock->cls, group->stack, blame,
			      (clock_ns - group->clock_ns) * group->weight, 0);
		group->clock_ns = clock_ns;
	}
}

/* The time from which the current part matters, or may turn out to. */
static uint64_t waited_since_ns(const struct lock_waits *waits)
{
	return waits->busy_since_ns == NOBODY_WAITS ? waits->split_ns
						    : MAX(waits->busy_since_ns, waits->split_ns);
}

void waiters_reader_left(struct waiters *waiters, const struct hold *hold)
{
	struct lock_waits *waits = waits_of(waiters, hold->lock);
	uint64_t now_ns = waiters->replay->now_ns, floor_ns = waited_since_ns(waits);
	uint64_t start_ns = MAX(hold->since_ns, floor_ns);
	struct part *reader = &waits->reader;

	if (now_ns - start_ns < MAX(reader->end_ns, floor_ns) - MAX(reader->start_ns, floor_ns))
		return;
	*reader =
		(struct part){ start_ns,
			       now_ns,
			       {
				       .site = hold->stack ? HOLDER_ACQUIRE : HOLDER_UNKNOWN,
				       .stack = hold->stack,
				       .thread = hold->thread->ref,
				       .activity = activity_between(hold->thread, start_ns, now_ns),
			       } };
}

void waiters_end_readers(struct waiters *waiters, struct lock *lock)
{
	if (lock->waits)
		end_part(waiters, lock->waits, lock->waits->reader.end_ns,
			 &lock->waits->reader.blame);
}

void waiters_split(struct waiters *waiters, struct lock *lock, const struct split *split)
{
	struct lock_waits *waits = waits_of(waiters, lock);
	uint64_t now_ns = waiters->replay->now_ns;

	waiters_end_readers(waiters, lock);
	end_part(waiters, waits, split->since_ns, &(struct blame){ .site = split->before });
	end_part(
		waiters, waits, now_ns,
		&(struct blame){
			.site = split->stack ? split->site : HOLDER_UNKNOWN,
			.stack = split->stack,
			.thread = split->holder->ref,
			.activity = activity_between(split->holder, waited_since_ns(waits), now_ns),
		});
	waits->owner_tid = 0;
	group_newcomers(waiters, waits);
}
