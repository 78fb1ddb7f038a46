/*
 * A token bucket of time. It fills at the budget's rate, and pays for what the probes' meters show
 * and for setting them. In debt, the costliest processes lose their probes; with credit for a
 * window, the next in turn gets them. A quiet one never causes debt, and so keeps them.
 *
 * Setting and removing a probe visits every process that maps the file, and the target pays for
 * the first traps all the while. So a process's probes are in three groups, and only the hot ones
 * go on and off with the windows.
 */
#include "probe/governor.h"

#include <errno.h>

#include "base/clock.h"
#include "base/priority.h"
#include "probe/meters.h"
#include "probe/uprobes.h"

/* The rest of the budget is left for the scheduler's hooks and for the loader. */
#define PROBE_SHARE 0.5
/* An emulated hit: the trap, the program, the loader's work and the contention that it causes. */
#define HIT_NS 3000
#define TICK_NS (5 * NS_PER_MS)
/* The credit that opens a window, and the most that can be saved up. */
#define WINDOW_NS (15 * NS_PER_MS)
#define MAX_CREDIT_NS (2 * WINDOW_NS)
/* Queues that the probes built up take a moment to clear. */
#define AFTERMATH_NS (2 * NS_PER_MS)
/* When there are more quiet processes than meters, each keeps its probes for this long. */
#define TURN_NS NS_PER_S

enum group_id {
	GROUP_LIFETIME, /* init and destroy: watching them without a gap rules out address reuse */
	GROUP_RARE,
	GROUP_HOT,
	GROUP_COUNT
};

struct group {
	GArray *links;
	guint plans_set;  /* how many of the process's plans the links cover */
	uint8_t meter;	  /* 0 while the group is off, or if nothing is metered */
	uint64_t cost;	  /* the meter's last reading */
	double recent_ns; /* a decaying sum of its charges */
};

struct probed {
	uint32_t pid, live_tid;
	GPtrArray *plans;
	struct group groups[GROUP_COUNT];
	uint64_t hot;	    /* a bit for each counted function that has proved hot */
	bool split;	    /* it has had a costly window, which told hot from rare */
	bool needs_credit;  /* it or its children have cost more than setting the probes */
	bool has_functions; /* its present program does: the plans of earlier ones are kept */
	bool open, failed;
	enum group_id cooling; /* the first group to come off in this round; else GROUP_COUNT */
	uint64_t opened_ns;
	uint64_t costly_ns; /* since when it has cost more than the budget's rate; else 0 */
	uint32_t hits[COUNTED_FUNCTIONS]; /* all processes' counts when its window opened */
	GList turn;
};

enum order_type {
	ORDER_PROBE,
	ORDER_FORGET,
	ORDER_SETTLE,
	ORDER_STOP,
};

struct order {
	enum order_type type;
	struct probe_request request;
	bool awaited;
};

struct governor {
	const struct tracer *tracer;
	double rate; /* credit per unit of time; 0 if there is no limit */
	GThread *thread;
	GAsyncQueue *orders, *replies, *notices;
	struct closer *closer;

	/* The thread's own. */
	GHashTable *processes; /* pid -> struct probed */
	GQueue turns;	       /* the one whose window opened longest ago comes first */
	struct meters meters;
	double credit_ns;
	uint64_t charged_ns;
};

static void notify(struct governor *governor, const struct probed *process,
		   struct window_notice notice)
{
	notice.pid = process->pid;
	notice.time_ns = notice.time_ns ?: clock_now_ns();
	g_async_queue_push(governor->notices, g_memdup2(&notice, sizeof(notice)));
}

/* The probes cannot have cost more than the time from their first hit to their last. */
static double group_charge(const struct governor *governor, struct group *group)
{
	struct meter meter;
	uint64_t hits, from_ns;

	if (!group->meter)
		return 0;
	meter = meters_read(&governor->meters, group->meter);
	hits = meter.cost - group->cost;
	group->cost = meter.cost;
	from_ns = MAX(meter.first_ns, governor->charged_ns);
	if (!hits || meter.last_ns < from_ns)
		return 0;
	return MIN(hits * HIT_NS, meter.last_ns - from_ns + HIT_NS);
}

static void charge(struct governor *governor)
{
	uint64_t now = clock_now_ns();
	double earned_ns = (now - governor->charged_ns) * governor->rate;

	governor->credit_ns += earned_ns;
	for (GList *turn = governor->turns.head; turn; turn = turn->next) {
		struct probed *process = turn->data;
		double total_ns = 0;

		for (struct group *group = process->groups; group < process->groups + GROUP_COUNT;
		     group++) {
			double cost_ns = group_charge(governor, group);

			group->recent_ns = group->recent_ns * 0.9 + cost_ns;
			total_ns += cost_ns;
		}
		governor->credit_ns -= total_ns;
		if (total_ns > earned_ns && !process->costly_ns)
			process->costly_ns = governor->charged_ns;
	}
	if (governor->credit_ns >= MAX_CREDIT_NS) {
		governor->credit_ns = MAX_CREDIT_NS;
		for (GList *turn = governor->turns.head; turn; turn = turn->next)
			((struct probed *)turn->data)->costly_ns = 0;
	}
	governor->charged_ns = now;
}

static enum group_id group_of(const struct probed *process, const struct probe_point *point)
{
	unsigned int function = point->cookie.function;

	if (process->hot >> MIN(function, COUNTED_FUNCTIONS - 1) & 1)
		return GROUP_HOT;
	if (point->lifetime)
		return GROUP_LIFETIME;
	return process->split ? GROUP_RARE : GROUP_HOT;
}

static int group_set_plan(struct governor *governor, struct probed *process, enum group_id id,
			  const struct plan *plan)
{
	g_autofree uint64_t *file_offs = g_new(uint64_t, plan->points->len);
	g_autofree uint64_t *cookies = g_new(uint64_t, plan->points->len);
	struct uprobe_batch batch = { plan->file, file_offs, cookies, 0 };

	for (guint i = 0; i < plan->points->len; i++) {
		struct probe_point point = g_array_index(plan->points, struct probe_point, i);

		/* With no windows there is no use for groups, and one link is quicker than two. */
		if (id != (governor->rate ? group_of(process, &point) : GROUP_HOT))
			continue;
		point.cookie.meter = process->groups[id].meter;
		file_offs[batch.count] = point.file_off;
		cookies[batch.count++] = point.cookie.bits;
	}
	return uprobes_attach(governor->tracer, &batch, process->pid, process->live_tid,
			      process->groups[id].links);
}

static void group_clear(struct governor *governor, struct group *group, bool wait)
{
	closer_close(governor->closer, group->links, wait);
	meters_give_back(&governor->meters, group->meter);
	*group = (struct group){ .links = group->links };
}

static void process_clear(struct governor *governor, struct probed *process, bool wait)
{
	for (int id = GROUP_COUNT - 1; id >= 0; id--)
		group_clear(governor, &process->groups[id], wait);
}

static void window_close(struct governor *governor, struct probed *process, bool unwatched)
{
	if (process->open || (unwatched && process->opened_ns))
		notify(governor, process,
		       (struct window_notice){ .change = WINDOW_CLOSED, .unwatched = unwatched });
	process->open = false;
}

/* Sets the probes that are missing, the hot ones last. */
static void window_open(struct governor *governor, struct probed *process, bool from_start)
{
	uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	int ret = 0;

	if (!process->open)
		meters_read_hits(&governor->meters, process->hits);
	for (int id = 0; id < GROUP_COUNT; id++) {
		struct group *group = &process->groups[id];

		if (governor->rate && !group->meter)
			group->meter = meters_take(&governor->meters);
		while (!ret && group->plans_set < process->plans->len)
			ret = group_set_plan(governor, process, id,
					     process->plans->pdata[group->plans_set++]);
	}
	/* Taking them off will cost the kernel as much again. */
	governor->credit_ns -= 2.0 * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);

	if (ret) {
		window_close(governor, process, true);
		process_clear(governor, process, false);
		process->failed = true;
		if (ret != -ESRCH)
			notify(governor, process,
			       (struct window_notice){ .change = WINDOW_FAILED, .error = -ret });
	} else if (!process->open) {
		process->open = true;
		process->opened_ns = clock_now_ns();
		notify(governor, process,
		       (struct window_notice){ .change = WINDOW_OPENED, .from_start = from_start });
		g_queue_unlink(&governor->turns, &process->turn);
		g_queue_push_tail_link(&governor->turns, &process->turn);
	}
}

/* Marks the functions that have had a fair part of the hits since the window opened. */
static void learn_hot(const struct governor *governor, struct probed *process)
{
	uint32_t hits[COUNTED_FUNCTIONS];
	uint64_t total = 0;

	meters_read_hits(&governor->meters, hits);
	for (int function = 0; function < COUNTED_FUNCTIONS; function++) {
		hits[function] -= process->hits[function];
		total += hits[function];
	}
	for (int function = 0; function < COUNTED_FUNCTIONS; function++) {
		if (hits[function] > total / 1000)
			process->hot |= UINT64_C(1) << function;
	}
	/* Until now that group was empty, and so its probes are all still to be set. */
	if (!process->split)
		process->groups[GROUP_RARE].plans_set = 0;
	process->split = true;
}

/* Whether an init or destroy function is among those that go off with the window. */
static bool lifetimes_are_hot(const struct probed *process)
{
	for (guint i = 0; i < process->plans->len; i++) {
		const GArray *points = ((struct plan *)process->plans->pdata[i])->points;

		for (guint k = 0; k < points->len; k++) {
			const struct probe_point *point =
				&g_array_index(points, struct probe_point, k);

			if (point->lifetime && group_of(process, point) == GROUP_HOT)
				return true;
		}
	}
	return false;
}

static void notify_disturbed(struct governor *governor, const struct probed *process)
{
	if (process->costly_ns)
		notify(governor, process,
		       (struct window_notice){ process->costly_ns,
					       .change = WINDOW_DISTURBED_BEGIN });
}

/* Closes the window, and marks the groups from @first on for cool_marked(). */
static void cool_mark(struct governor *governor, struct probed *process, enum group_id first)
{
	window_close(governor, process, first == GROUP_LIFETIME || lifetimes_are_hot(process));
	notify_disturbed(governor, process);
	process->cooling = first;
	process->needs_credit = true;
}

/* Bills the traps that came while the links, which were let go at @last_ns, were closing. */
static void cool_finish(struct governor *governor, struct probed *process, uint64_t last_ns)
{
	for (; process->cooling < GROUP_COUNT; process->cooling++) {
		struct group *group = &process->groups[process->cooling];

		last_ns = MAX(last_ns, meters_read(&governor->meters, group->meter).last_ns);
		governor->credit_ns -= group_charge(governor, group);
		group_clear(governor, group, true);
	}
	if (process->costly_ns)
		notify(governor, process,
		       (struct window_notice){ last_ns + AFTERMATH_NS,
					       .change = WINDOW_DISTURBED_END });
	process->costly_ns = 0;
}

/* All at once: while we waited for one process's links, the others would go on paying. */
static void cool_marked(struct governor *governor)
{
	g_autoptr(GArray) links = g_array_new(false, false, sizeof(int));
	uint64_t began_ns = clock_now_ns();

	for (int id = GROUP_HOT; id >= 0; id--) {
		for (GList *turn = governor->turns.head; turn; turn = turn->next) {
			struct probed *process = turn->data;
			GArray *own = process->groups[id].links;

			if (id < (int)process->cooling)
				continue;
			g_array_append_vals(links, own->data, own->len);
			g_array_set_size(own, 0);
		}
	}
	closer_close(governor->closer, links, true);
	for (GList *turn = governor->turns.head; turn; turn = turn->next) {
		if (((struct probed *)turn->data)->cooling < GROUP_COUNT)
			cool_finish(governor, turn->data, began_ns);
	}
}

/* The others go with the hot group if their membership changes: no probe may be set twice. */
static enum group_id regroup(struct governor *governor, struct probed *process,
			     enum group_id costliest)
{
	uint64_t was_hot = process->hot;

	if (costliest != GROUP_HOT || !process->split)
		learn_hot(governor, process);
	if (costliest != GROUP_HOT || (process->hot != was_hot && lifetimes_are_hot(process)))
		return GROUP_LIFETIME;
	return GROUP_HOT;
}

/* Debt that came from setting probes, and not from hits, is left to be paid off. */
static bool mark_costliest(struct governor *governor)
{
	struct probed *costliest = NULL;
	double most_ns = 0, total_ns = 0;
	enum group_id group = GROUP_HOT;

	for (GList *turn = governor->turns.head; turn; turn = turn->next) {
		struct probed *process = turn->data;

		for (int id = 0; process->cooling == GROUP_COUNT && id < GROUP_COUNT; id++) {
			total_ns += process->groups[id].recent_ns;
			if (process->groups[id].recent_ns <= most_ns)
				continue;
			most_ns = process->groups[id].recent_ns;
			costliest = process;
			group = id;
		}
	}
	/* The sums reach back about ten ticks. */
	if (!costliest || total_ns <= 10 * TICK_NS * governor->rate / 2)
		return false;
	cool_mark(governor, costliest, regroup(governor, costliest, group));
	return true;
}

static struct probed *next_in_turn(const struct governor *governor)
{
	for (GList *turn = governor->turns.head; turn; turn = turn->next) {
		struct probed *process = turn->data;

		if (!process->open && !process->failed && process->has_functions)
			return process;
	}
	return NULL;
}

/* Frees meters, if they are short, by ending the longest turn. */
static bool make_room(struct governor *governor)
{
	for (GList *turn = governor->turns.head; turn && governor->meters.free_count < GROUP_COUNT;
	     turn = turn->next) {
		struct probed *process = turn->data;

		if (!process->groups[GROUP_LIFETIME].meter ||
		    process->opened_ns + TURN_NS > clock_now_ns())
			continue;
		window_close(governor, process, true);
		process_clear(governor, process, true);
	}
	return governor->meters.free_count >= GROUP_COUNT;
}

/* Returns whether it opened a window. */
static bool tick(struct governor *governor)
{
	struct probed *next;

	charge(governor);
	if (governor->credit_ns < 0) {
		while (mark_costliest(governor))
			;
		cool_marked(governor);
		return false;
	}
	next = next_in_turn(governor);
	/* One that has never been costly probably needs no more than its probes set. */
	if (!next || (next->needs_credit && governor->credit_ns < WINDOW_NS) ||
	    !make_room(governor))
		return false;
	window_open(governor, next, false);
	return true;
}

static struct probed *process_find(struct governor *governor, uint32_t pid)
{
	struct probed *process = g_hash_table_lookup(governor->processes, GUINT_TO_POINTER(pid));

	if (process)
		return process;
	process = g_new0(struct probed, 1);
	process->pid = pid;
	process->cooling = GROUP_COUNT;
	process->plans = g_ptr_array_new();
	for (int id = 0; id < GROUP_COUNT; id++)
		process->groups[id].links = g_array_new(false, false, sizeof(int));
	process->turn.data = process;
	g_queue_push_tail_link(&governor->turns, &process->turn);
	g_hash_table_insert(governor->processes, GUINT_TO_POINTER(pid), process);
	return process;
}

static void process_forget_probes(struct governor *governor, struct probed *process)
{
	if (process->split)
		notify_disturbed(governor, process);
	process_clear(governor, process, false);
	g_hash_table_remove(governor->processes, GUINT_TO_POINTER(process->pid));
	g_queue_unlink(&governor->turns, &process->turn);
	for (int id = 0; id < GROUP_COUNT; id++)
		g_array_unref(process->groups[id].links);
	g_ptr_array_unref(process->plans);
	g_free(process);
}

/*
 * A forked child has copies of its parent's breakpoints, and pays for them where no meter sees it.
 * If it cannot have probes of its own, taking the parent's off clears the copies too.
 */
static void disinherit(struct governor *governor, struct probed *parent)
{
	if (!parent->split)
		parent->costly_ns = 0;
	cool_mark(governor, parent, GROUP_LIFETIME);
	cool_marked(governor);
}

static struct probed *parent_with_probes(const struct governor *governor, uint32_t pid)
{
	struct probed *parent = g_hash_table_lookup(governor->processes, GUINT_TO_POINTER(pid));

	return parent && parent->groups[GROUP_LIFETIME].meter ? parent : NULL;
}

static void obey_probe(struct governor *governor, const struct probe_request *request)
{
	struct probed *process = process_find(governor, request->pid);
	struct probed *parent = parent_with_probes(governor, request->parent_pid);
	guint known = process->plans->len;
	bool was_open = process->open;

	process->live_tid = request->live_tid;
	process->has_functions = request->plans->len;
	for (guint i = 0; i < request->plans->len; i++) {
		if (!g_ptr_array_find(process->plans, request->plans->pdata[i], NULL))
			g_ptr_array_add(process->plans, request->plans->pdata[i]);
	}
	g_ptr_array_unref(request->plans);

	if (request->new_program)
		process->open = process->failed = false;
	if (request->links_lost) {
		window_close(governor, process, true);
		process_clear(governor, process, true);
	}
	/* While only some of its probes are set, a running process's events would mislead. */
	if (process->plans->len > known && !request->resume)
		window_close(governor, process, true);

	if (process->failed || !process->has_functions)
		return;
	if (!governor->rate || was_open ||
	    ((request->resume || parent) && governor->credit_ns > 0 &&
	     governor->meters.free_count >= GROUP_COUNT))
		window_open(governor, process, request->resume);
	else if (parent)
		disinherit(governor, parent);
}

static void stop_all(struct governor *governor)
{
	while (governor->turns.head)
		process_forget_probes(governor, governor->turns.head->data);
}

/* Returns false once it has been told to stop. */
static bool obey(struct governor *governor, const struct order *order)
{
	if (order->type == ORDER_PROBE)
		obey_probe(governor, &order->request);
	else if (order->type == ORDER_FORGET)
		process_forget_probes(governor, process_find(governor, order->request.pid));
	else if (order->type == ORDER_STOP)
		stop_all(governor);
	while (order->type == ORDER_SETTLE && governor->rate && tick(governor))
		;
	if (order->request.resume)
		order->request.resume(order->request.context);
	if (order->awaited)
		g_async_queue_push(governor->replies, governor);
	return order->type != ORDER_STOP;
}

static void *governor_run(void *data)
{
	struct governor *governor = data;

	priority_raise();
	for (;;) {
		g_autofree struct order *order =
			governor->rate
				? g_async_queue_timeout_pop(governor->orders, TICK_NS / NS_PER_US)
				: g_async_queue_pop(governor->orders);

		if (order && !obey(governor, order))
			return NULL;
		if (governor->rate && clock_now_ns() - governor->charged_ns >= TICK_NS)
			tick(governor);
	}
}

static void send_order(struct governor *governor, struct order order)
{
	g_async_queue_push(governor->orders, g_memdup2(&order, sizeof(order)));
	if (order.awaited)
		g_async_queue_pop(governor->replies);
}

struct governor *governor_new(const struct tracer *tracer, double percent)
{
	struct governor *governor = g_new0(struct governor, 1);

	governor->tracer = tracer;
	governor->rate = percent < 100 ? percent / 100 * PROBE_SHARE : 0;
	governor->orders = g_async_queue_new_full(g_free);
	governor->replies = g_async_queue_new();
	governor->notices = g_async_queue_new_full(g_free);
	governor->closer = closer_new();
	governor->processes = g_hash_table_new(NULL, NULL);
	meters_init(&governor->meters, tracer);
	governor->credit_ns = WINDOW_NS;
	governor->charged_ns = clock_now_ns();
	governor->thread = g_thread_new("governor", governor_run, governor);
	return governor;
}

void governor_stop(struct governor *governor)
{
	if (!governor->thread)
		return;
	send_order(governor, (struct order){ .type = ORDER_STOP });
	g_thread_join(g_steal_pointer(&governor->thread));
}

void governor_free(struct governor *governor)
{
	if (!governor)
		return;
	governor_stop(governor);
	closer_free(governor->closer);
	g_async_queue_unref(governor->orders);
	g_async_queue_unref(governor->replies);
	g_async_queue_unref(governor->notices);
	g_hash_table_unref(governor->processes);
	g_free(governor);
}

void governor_probe(struct governor *governor, const struct probe_request *request)
{
	send_order(governor, (struct order){ ORDER_PROBE, *request, false });
}

void governor_settle(struct governor *governor)
{
	send_order(governor, (struct order){ ORDER_SETTLE, .awaited = true });
}

void governor_forget(struct governor *governor, uint32_t pid)
{
	send_order(governor, (struct order){ ORDER_FORGET, { .pid = pid }, false });
}

bool governor_next_notice(struct governor *governor, struct window_notice *notice)
{
	g_autofree struct window_notice *next = g_async_queue_try_pop(governor->notices);

	if (next)
		*notice = *next;
	return next;
}
