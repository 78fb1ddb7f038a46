/*
 * A token bucket of time. It fills at the budget's rate, and pays for what the probes' meters show
 * and for setting them. In debt, the costliest processes lose their probes; with credit for a
 * window, the next in turn gets them. A quiet one never causes debt, and so keeps them.
 */
#include "probe/governor.h"

#include <errno.h>

#include "base/clock.h"
#include "base/priority.h"
#include "probe/groups.h"
#include "probe/uprobes.h"

/* The rest of the budget is left for the scheduler's hooks and for the loader. */
#define PROBE_SHARE 0.35
#define TICK_NS (5 * NS_PER_MS)
/* Each tick takes a CPU from the target, so they are fewer between windows. */
#define IDLE_TICK_NS (25 * NS_PER_MS)
/* How far back the sums of recent charges reach. */
#define RECENT_NS (50 * NS_PER_MS)
/* The credit that opens a window, and the most that can be saved up. */
#define WINDOW_NS (15 * NS_PER_MS)
#define MAX_CREDIT_NS (2 * WINDOW_NS)
/* Queues that the probes built up take a moment to clear. */
#define AFTERMATH_NS (2 * NS_PER_MS)
/* When there are more quiet processes than meters, each keeps its probes for this long. */
#define TURN_NS NS_PER_S

struct probed {
	uint32_t pid, live_tid;
	struct groups groups;
	bool needs_credit;  /* it or its children have cost more than setting the probes */
	bool has_functions; /* its present program does: the plans of earlier ones are kept */
	bool open, failed;
	enum group_id cooling; /* the first group to come off in this round; else GROUP_COUNT */
	uint64_t opened_ns;
	uint64_t costly_ns; /* since when it has cost more than the budget's rate; else 0 */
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

static void charge(struct governor *governor)
{
	uint64_t now = clock_now_ns();
	double elapsed_ns = now - governor->charged_ns, earned_ns = elapsed_ns * governor->rate;

	governor->credit_ns += earned_ns;
	for (GList *turn = governor->turns.head; turn; turn = turn->next) {
		struct probed *process = turn->data;
		double total_ns = 0;

		for (int id = 0; id < GROUP_COUNT; id++) {
			struct group *group = &process->groups.of[id];
			double cost_ns =
				group_charge(&process->groups, group, governor->charged_ns);

			group->recent_ns =
				(group->recent_ns + cost_ns) / (1 + elapsed_ns / RECENT_NS);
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

static void process_clear(struct governor *governor, struct probed *process, bool wait)
{
	for (int id = GROUP_HOT; id >= 0; id--) {
		closer_close(governor->closer, process->groups.of[id].links, wait);
		group_take_off(&process->groups, &process->groups.of[id]);
	}
}

static void window_close(struct governor *governor, struct probed *process, bool unwatched)
{
	if (process->open || (unwatched && process->opened_ns))
		notify(governor, process,
		       (struct window_notice){ .change = WINDOW_CLOSED, .unwatched = unwatched });
	groups_mute(&process->groups, unwatched ? GROUP_LIFETIME : GROUP_RARE);
	process->open = false;
}

static void window_open(struct governor *governor, struct probed *process, bool from_start)
{
	uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	int ret = groups_set(&process->groups, process->pid, process->live_tid);

	/* Taking them off will cost the kernel as much again. */
	governor->credit_ns -= 2.0 * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	if (ret) {
		window_close(governor, process, true);
		process_clear(governor, process, false);
		process->failed = true;
		if (ret != -ESRCH)
			notify(governor, process,
			       (struct window_notice){ .change = WINDOW_FAILED, .error = -ret });
		return;
	}
	groups_unmute(&process->groups);
	if (process->open)
		return;
	process->open = true;
	process->opened_ns = clock_now_ns();
	notify(governor, process,
	       (struct window_notice){ .change = WINDOW_OPENED, .from_start = from_start });
	g_queue_unlink(&governor->turns, &process->turn);
	g_queue_push_tail_link(&governor->turns, &process->turn);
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
	window_close(governor, process,
		     first == GROUP_LIFETIME || groups_have_hot_lifetimes(&process->groups));
	notify_disturbed(governor, process);
	process->cooling = first;
	process->needs_credit = true;
}

/* Bills the traps that came while the links, which were let go at @last_ns, were closing. */
static void cool_finish(struct governor *governor, struct probed *process, uint64_t last_ns)
{
	for (; process->cooling < GROUP_COUNT; process->cooling++) {
		struct group *group = &process->groups.of[process->cooling];

		last_ns = MAX(last_ns, meters_read(&governor->meters, group->meter).last_ns);
		governor->credit_ns -= group_charge(&process->groups, group, governor->charged_ns);
		group_take_off(&process->groups, group);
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

			if (id >= (int)process->cooling)
				group_give_links(&process->groups.of[id], links);
		}
	}
	closer_close(governor->closer, links, true);
	for (GList *turn = governor->turns.head; turn; turn = turn->next) {
		if (((struct probed *)turn->data)->cooling < GROUP_COUNT)
			cool_finish(governor, turn->data, began_ns);
	}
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
			double recent_ns = process->groups.of[id].recent_ns;

			total_ns += recent_ns;
			if (recent_ns <= most_ns)
				continue;
			most_ns = recent_ns;
			costliest = process;
			group = id;
		}
	}
	if (!costliest || total_ns <= RECENT_NS * governor->rate / 2)
		return false;
	cool_mark(governor, costliest, groups_regroup(&costliest->groups, group));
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

		if (!process->groups.of[GROUP_LIFETIME].meter ||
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
	groups_init(&process->groups, governor->tracer, &governor->meters, !governor->rate);
	process->turn.data = process;
	g_queue_push_tail_link(&governor->turns, &process->turn);
	g_hash_table_insert(governor->processes, GUINT_TO_POINTER(pid), process);
	return process;
}

static void process_forget_probes(struct governor *governor, struct probed *process)
{
	if (process->groups.split)
		notify_disturbed(governor, process);
	process_clear(governor, process, false);
	g_hash_table_remove(governor->processes, GUINT_TO_POINTER(process->pid));
	g_queue_unlink(&governor->turns, &process->turn);
	groups_clear(&process->groups);
	g_free(process);
}

/*
 * A forked child has copies of its parent's breakpoints, and pays for them where no meter sees it.
 * If it cannot have probes of its own, taking the parent's off clears the copies too.
 */
static void disinherit(struct governor *governor, struct probed *parent)
{
	if (!parent->groups.split)
		parent->costly_ns = 0;
	cool_mark(governor, parent, GROUP_LIFETIME);
	cool_marked(governor);
}

static struct probed *parent_with_probes(const struct governor *governor, uint32_t pid)
{
	struct probed *parent = g_hash_table_lookup(governor->processes, GUINT_TO_POINTER(pid));

	return parent && parent->groups.of[GROUP_LIFETIME].meter ? parent : NULL;
}

static void obey_probe(struct governor *governor, const struct probe_request *request)
{
	struct probed *process = process_find(governor, request->pid);
	struct probed *parent = parent_with_probes(governor, request->parent_pid);
	bool has_news = groups_add_plans(&process->groups, request->plans);
	bool was_open = process->open;

	process->live_tid = request->live_tid;
	process->has_functions = request->plans->len;
	g_ptr_array_unref(request->plans);

	if (request->new_program)
		process->open = process->failed = false;
	if (request->links_lost) {
		window_close(governor, process, true);
		process_clear(governor, process, true);
	}
	/* While only some of its probes are set, a running process's events would mislead. */
	if (has_news && !request->resume)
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
	if (order->type == ORDER_SETTLE)
		g_async_queue_push(governor->replies, governor);
	return order->type != ORDER_STOP;
}

static uint64_t tick_ns(const struct governor *governor)
{
	for (GList *turn = governor->turns.head; turn; turn = turn->next) {
		const struct probed *process = turn->data;

		if (process->open || !process->needs_credit)
			return TICK_NS;
	}
	return IDLE_TICK_NS;
}

static void *governor_run(void *data)
{
	struct governor *governor = data;

	priority_raise();
	for (;;) {
		g_autofree struct order *order =
			governor->rate ? g_async_queue_timeout_pop(governor->orders,
								   tick_ns(governor) / NS_PER_US)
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
	send_order(governor, (struct order){ ORDER_PROBE, *request });
}

void governor_settle(struct governor *governor, void (*meanwhile)(void *), void *context)
{
	send_order(governor, (struct order){ .type = ORDER_SETTLE });
	while (!g_async_queue_timeout_pop(governor->replies, TICK_NS / NS_PER_US))
		meanwhile(context);
}

void governor_forget(struct governor *governor, uint32_t pid)
{
	send_order(governor, (struct order){ ORDER_FORGET, { .pid = pid } });
}

bool governor_next_notice(struct governor *governor, struct window_notice *notice)
{
	g_autofree struct window_notice *next = g_async_queue_try_pop(governor->notices);

	if (next)
		*notice = *next;
	return next;
}
