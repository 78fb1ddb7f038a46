#include "capture/intake.h"

#include "base/clock.h"
#include "capture/stacks.h"
#include "capture/targets.h"
#include "python_waits.h"
#include "unwind/unwinder.h"

/* How old the notices may be that one pass has left unread. */
#define MAX_BACKLOG_NS NS_PER_S

enum change_type {
	CHANGE_FORK,
	CHANGE_EXEC,
	CHANGE_MAPPING,
	CHANGE_LIFE,
};

/* What happens to address spaces comes through different rings, but must be applied in order. */
struct change {
	enum change_type type;
	uint64_t time_ns;
	uint32_t pid;
	struct mapping mapping; /* owns its path */
	struct wire_life life;
};

static void change_clear(void *change)
{
	g_free((char *)((struct change *)change)->mapping.path);
}

static void add_change(struct session *session, struct change change)
{
	g_array_append_val(session->changes, change);
}

static void on_mapping(void *session, uint32_t pid, const struct mapping *mapping, uint64_t time_ns)
{
	struct change change = { CHANGE_MAPPING, time_ns, pid, .mapping = *mapping };

	change.mapping.path = g_strdup(mapping->path);
	add_change(session, change);
}

static void on_name(void *context, uint32_t pid, uint32_t tid, const char *name, bool exec,
		    uint64_t time_ns)
{
	struct session *session = context;
	struct wire_life life = { .header = { .pid = pid, .tid = tid } };

	if (exec) {
		add_change(session, (struct change){ CHANGE_EXEC, time_ns, .pid = pid });
		return;
	}
	g_strlcpy(life.comm, name, sizeof(life.comm));
	queue_push(session->queue, time_ns, QUEUED_RENAME, &life, sizeof(life));
}

static void on_life(struct session *session, const struct wire_life *life)
{
	bool new_process = life->header.type == WIRE_FORK && life->other_pid != life->header.pid;
	const struct traced_process *process = session_process(session, life->header.pid);
	bool bound = life->header.tid == (process ? process->probes_tid : 0);

	if (new_process || bound || life->header.type == WIRE_EXEC || life->flags & TASK_LAST)
		add_change(session,
			   (struct change){ new_process ? CHANGE_FORK : CHANGE_LIFE, life->time_ns,
					    life->header.pid, .life = *life });
	queue_push(session->queue, life->time_ns, life->header.type, life, sizeof(*life));
}

static uint64_t first_time(const struct wire_header *record)
{
	const struct wire_off_cpu *recent = (const void *)record;

	if (record->type == WIRE_CALLS)
		return ((const struct wire_calls *)record)->calls[0].time_ns;
	if (record->type == WIRE_OFF_CPU)
		return recent->sleeps[record->seq % RECENT_SLEEPS].end_ns;
	return ((const struct wire_wait *)record)->sleep.start_ns;
}

static void on_record(void *context, const struct wire_header *record, size_t size)
{
	struct session *session = context;

	switch (record->type) {
	case WIRE_STACK:
	case WIRE_SAMPLE:
		g_ptr_array_add(session->samples, g_memdup2(record, size));
		break;
	case WIRE_FORK:
	case WIRE_EXEC:
	case WIRE_EXIT:
		on_life(session, (const void *)record);
		break;
	default:
		queue_push(session->queue, first_time(record), record->type, record, size);
	}
}

static void apply_life(struct session *session, struct traced_process *process,
		       const struct wire_life *life)
{
	if (life->header.type == WIRE_EXEC) {
		process->new_program = true;
		process->links_lost |= life->other_tid != life->header.tid;
		process->probes_wait = session->stops_children;
		targets_want_probes(session, process);
	} else if (life->flags & TASK_LAST) {
		targets_exited(session, process);
	} else if (!(life->flags & TASK_DYING)) {
		/* The others go on, but the probes were bound to this thread. */
		process->links_lost = true;
		targets_want_probes(session, process);
	}
}

static void apply_mapping(struct session *session, struct traced_process *process,
			  const struct change *change)
{
	uint32_t epoch = process_epoch(process->process, change->time_ns - 1);

	process_add_mapping(process->process, &change->mapping, change->time_ns);
	if (process_epoch(process->process, change->time_ns) != epoch)
		tracer_controls(session->tracer)->generations[process->pid % GENERATIONS]++;
	if (change->mapping.inode)
		targets_want_probes(session, process);
}

static int change_compare(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void change_swap(struct change *a, struct change *b)
{
	struct change first = *a;

	*a = *b;
	*b = first;
}

/* A pid that is unknown after @forks_read_ns may be a child whose fork is still to be read. */
static void apply_changes(struct session *session, uint64_t forks_read_ns)
{
	struct change *changes = (struct change *)session->changes->data;
	guint kept = 0;

	g_array_sort(session->changes, change_compare);
	for (guint i = 0; i < session->changes->len; i++) {
		struct change *change = &changes[i];
		struct traced_process *process = session_process(session, change->pid);

		if (change->type == CHANGE_FORK)
			targets_add_child(session, &change->life);
		else if (!process && change->time_ns >= forks_read_ns)
			change_swap(&changes[kept++], change);
		else if (!process || change->time_ns < process->added_ns)
			continue;
		else if (change->type == CHANGE_EXEC)
			process_exec(process->process, change->time_ns);
		else if (change->type == CHANGE_MAPPING)
			apply_mapping(session, process, change);
		else
			apply_life(session, process, &change->life);
	}
	g_array_set_size(session->changes, kept);
}

static void define_stacks(struct session *session)
{
	struct wire_stack unwound;

	for (guint i = 0; i < session->samples->len; i++) {
		const struct wire_stack *stack = session->samples->pdata[i];
		struct traced_process *process = session_process(session, stack->header.pid);

		if (!process)
			continue;
		if (stack->header.type == WIRE_SAMPLE) {
			unwind_sample(process->process, (const void *)stack,
				      tracer_rules(session->tracer), &unwound);
			stack = &unwound;
		}
		stacks_define(session, process, stack);
	}
	g_ptr_array_set_size(session->samples, 0);
}

static void read_losses(struct session *session)
{
	uint64_t lost = tracer_total(session->tracer, lost_events) + session->skipped_runs;
	uint64_t first_ns = clock_now_ns();
	int cpu_count;
	struct cpu_stats *cpus = tracer_cpu_stats(session->tracer, &cpu_count);

	if (lost == session->lost_events)
		return;
	for (int cpu = 0; cpu < cpu_count; cpu++) {
		uint64_t cpu_ns =
			__atomic_exchange_n(&cpus[cpu].first_loss_ns, 0, __ATOMIC_RELAXED);

		if (cpu_ns)
			first_ns = MIN(first_ns, cpu_ns);
	}
	queue_push(session->queue, first_ns, QUEUED_LOSS,
		   &(uint64_t){ lost - session->lost_events }, sizeof(lost));
	/* What was seen between one lost batch and the next is as doubtful as what came before. */
	queue_push(session->queue, clock_now_ns(), QUEUED_LOSS, &(uint64_t){ 0 }, sizeof(lost));
	session->lost_events = lost;
}

static void read_windows(struct session *session)
{
	const struct config *config = session->options.config;
	struct window_notice notice;

	while (session->governor && governor_next_notice(session->governor, &notice)) {
		queue_push(session->queue, notice.time_ns, QUEUED_WINDOW, &notice, sizeof(notice));
		if (notice.change == WINDOW_OPENED && !notice.from_start && config &&
		    config->span_count)
			session->wants_thread_stacks = true;
	}
}

/* A stack is unwound only after the mappings made before it, which come through the other rings. */
static bool read_once(struct session *session, bool events)
{
	uint64_t began_ns = clock_now_ns();
	bool more = rings_read_notices(session->rings);

	if (events)
		rings_read_events(session->rings);
	apply_changes(session, more ? began_ns - MAX_BACKLOG_NS : began_ns);
	define_stacks(session);
	read_losses(session);
	read_windows(session);
	return more;
}

void intake_read(struct session *session, bool events)
{
	read_once(session, events);
}

void intake_catch_up(struct session *session)
{
	for (int pass = 0; pass <= NOTICES_BYTES / NOTICE_BYTES_PER_PASS; pass++) {
		if (!read_once(session, true))
			return;
	}
}

static bool known_idle(const struct session *session, const struct wire_task *task)
{
	const struct traced_thread *thread = session_thread(session, task->life.header.tid);

	return thread && thread->wait_start_ns == task->wait.sleep.start_ns &&
	       thread->waited.lock.kind == LOCK_NONE;
}

/* A hang is often an owner that sleeps with its lock. Its stack is taken once for each sleep. */
static void watch_owner(struct session *session, struct wire_task *task)
{
	struct traced_thread *thread = session_thread(session, task->life.header.tid);

	if (!thread || thread->waited_for_ns <= session->snapshot_ns ||
	    !(task->life.flags & TASK_SLEEPING) || thread->switches != task->switches ||
	    thread->shown_switches == task->switches)
		return;
	thread->shown_switches = task->switches;
	task->life.flags |= TASK_SHOW_OWNER;
}

static inline bool python_read(void *process, __u64 address, void *bytes, __u32 size)
{
	return process_read(process, address, bytes, size) == size;
}

/* What the kernel reads as a wait begins, and cannot read in a snapshot. */
static void read_wait(struct process *process, struct wire_task *task)
{
	struct wire_wait *wait = &task->wait;

	memset(wait->words, 0, sizeof(wait->words));
	process_read(process, wait->sleep.futex, wait->words, sizeof(wait->words));
	if (wait->flags & WAIT_EXISTING && task->life.flags & TASK_NEW_WAIT &&
	    python_may_wait(wait))
		wait->sleep.python_wait =
			python_state_wait(process, python_find_state(process, task->control_block),
					  task->control_block, wait->sleep.futex);
}

static void on_task(void *context, const struct wire_task *seen)
{
	struct session *session = context;
	struct traced_process *process = session_process(session, seen->life.header.pid);
	struct wire_task task = *seen;
	struct wire_stack stack;

	if (process && task.wait.sleep.futex && !known_idle(session, &task))
		read_wait(process->process, &task);
	if (session->wants_thread_stacks && task.life.flags & TASK_SLEEPING)
		task.life.flags |= TASK_SHOW_STACK;
	watch_owner(session, &task);
	if (process && task.life.flags & (TASK_NEW_WAIT | TASK_SHOW_STACK | TASK_SHOW_OWNER)) {
		unwind_sleeper(process->process, &task.regs, task.life.time_ns, &stack);
		if (task.wait.flags & WAIT_EXISTING && task.life.flags & TASK_NEW_WAIT)
			process->walked_ns = clock_now_ns();
		stack.id = task.wait.sleep.stack =
			STACK_ID_SAMPLE | STACK_ID_LOADER | session->sample_serial++;
		stacks_define(session, process, &stack);
	}
	queue_push(session->queue, task.life.time_ns, WIRE_TASK, &task, sizeof(task));
}

int intake_snapshot(struct session *session, struct error *err)
{
	uint64_t began_ns = clock_now_ns();
	int ret = tracer_snapshot(session->tracer, on_task, session, err);

	if (ret)
		return ret;
	queue_push(session->queue, clock_now_ns(), QUEUED_SNAPSHOT_END, &began_ns,
		   sizeof(began_ns));
	session->wants_thread_stacks = false;
	session->skipped_runs = tracer_skipped_runs(session->tracer);
	return 0;
}

int intake_open(struct session *session, uint64_t ring_bytes, struct error *err)
{
	const struct ring_handlers handlers = { session, on_record, on_mapping, on_name };

	session->changes = g_array_new(false, false, sizeof(struct change));
	g_array_set_clear_func(session->changes, change_clear);
	session->samples = g_ptr_array_new_with_free_func(g_free);
	return rings_new(session->tracer, ring_bytes, &handlers, &session->rings, err);
}

void intake_close(struct session *session)
{
	rings_free(session->rings);
	g_clear_pointer(&session->changes, g_array_unref);
	g_clear_pointer(&session->samples, g_ptr_array_unref);
}
