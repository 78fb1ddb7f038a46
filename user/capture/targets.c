#include "capture/targets.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/stacks.h"
#include "capture/wanted.h"
#include "target/discover.h"

static struct traced_process *traced_new(struct session *session, struct process *process,
					 const char *name, uint64_t added_ns)
{
	struct traced_process *traced = g_new0(struct traced_process, 1);

	traced->process = process;
	traced->pid = process_pid(process);
	traced->serial = ++session->process_serial;
	traced->name = session_task_name(session, name);
	traced->added_ns = added_ns;
	traced->stacks = process_stacks_new();
	traced->threads = g_hash_table_new(NULL, NULL);
	g_hash_table_insert(session->processes, GUINT_TO_POINTER(traced->pid), traced);
	session->running++;
	if (tracer_set_target(session->tracer, traced->pid, TARGET_TRACED))
		session_note(session, 0, "there are too many processes, and some were not traced");
	return traced;
}

struct traced_process *targets_add(struct session *session, uint32_t pid)
{
	g_autofree char *name = discover_comm(pid);
	struct traced_process *traced =
		traced_new(session, process_new(session->files, pid), name ?: "?", clock_now_ns());

	/* Otherwise they are read when a stack needs them, which most processes never ask for. */
	if (session->governor)
		process_refresh(traced->process, NULL);
	targets_want_probes(session, traced);
	return traced;
}

void targets_add_child(struct session *session, const struct wire_life *fork)
{
	const struct traced_process *parent = session_process(session, fork->other_pid);
	uint32_t pid = fork->header.pid;
	struct traced_process *child;

	if (session_process(session, pid)) /* a rescan was quicker */
		return;
	child = traced_new(session,
			   parent ? process_fork(parent->process, pid, fork->time_ns)
				  : process_new(session->files, pid),
			   fork->comm, fork->time_ns);
	/* Probes belong to the memory, so while that is its parent's they would be set twice. */
	child->probes_wait = fork->flags & TASK_SHARES_MEMORY;
	child->parent_pid = (parent ? parent->parent_pid : 0) ?: fork->other_pid;
	/* The launcher asks for them, and only then do they count as set from the start. */
	if (!session->stops_children)
		targets_want_probes(session, child);
}

void targets_exited(struct session *session, struct traced_process *process)
{
	if (process->exited)
		return;
	process->exited = true;
	session->running--;
	if (session->governor)
		governor_forget(session->governor, process->pid);
	if (!process->dropped)
		tracer_forget_target(session->tracer, process->pid);
}

void targets_remove(struct session *session, struct traced_process *process)
{
	targets_exited(session, process);
	g_hash_table_remove(session->processes, GUINT_TO_POINTER(process->pid));
	process_stacks_free(process->stacks);
	process_free(process->process);
	g_hash_table_unref(process->threads);
	g_slist_free(process->notes);
	g_free(process);
}

/* The next snapshot lets go of its threads. */
static void drop(struct session *session, struct traced_process *process)
{
	struct wire_header header = { .pid = process->pid };

	process->dropped = true;
	tracer_set_target(session->tracer, process->pid, TARGET_DROPPED);
	g_array_append_val(session->dropped, process->pid);
	targets_exited(session, process);
	queue_push(session->queue, clock_now_ns(), QUEUED_DROP, &header, sizeof(header));
}

static void drop_leavers(struct session *session, GHashTable *listed, uint64_t listed_ns)
{
	struct traced_process *process;
	GHashTableIter all;

	g_hash_table_iter_init(&all, session->processes);
	while (g_hash_table_iter_next(&all, NULL, (void **)&process)) {
		bool missing = !process->exited && process->added_ns < listed_ns &&
			       !g_hash_table_contains(listed, GUINT_TO_POINTER(process->pid));

		/* The first time it may only be exiting, with events still to come. */
		if (missing && process->unlisted)
			drop(session, process);
		process->unlisted = missing;
	}
}

int targets_rescan(struct session *session, struct error *err)
{
	g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
	uint64_t listed_ns = clock_now_ns();
	const char *cgroup = session->options.cgroup;
	g_autoptr(GArray) pids = cgroup ? NULL : discover_all();
	int ret = cgroup ? discover_cgroup(cgroup, &pids, err) : 0;

	if (ret)
		return ret;
	for (guint i = 0; i < session->dropped->len; i++)
		tracer_forget_target(session->tracer, g_array_index(session->dropped, uint32_t, i));
	g_array_set_size(session->dropped, 0);

	for (guint i = 0; i < pids->len; i++) {
		uint32_t pid = g_array_index(pids, uint32_t, i);

		g_hash_table_add(listed, GUINT_TO_POINTER(pid));
		if (!session_process(session, pid) && !process_check(pid, NULL))
			targets_add(session, pid);
	}
	drop_leavers(session, listed, listed_ns);
	return 0;
}

void targets_want_probes(struct session *session, struct traced_process *process)
{
	process->wants_probes = true;
	session->wants_probes = true;
}

/* NULL if a debug file that the config needs is still being opened, unless @wait. */
static GPtrArray *plans_of(struct session *session, struct traced_process *process, bool wait)
{
	g_autoptr(GPtrArray) files = process_files(process->process);
	bool ready = true;

	for (guint i = 0; session->wanted && i < files->len; i++)
		ready &= symbolizer_prepare(session->symbolizer, files->pdata[i],
					    process_root_fd(process->process));
	if (!ready && !wait)
		return NULL;
	if (session->wanted)
		wanted_search(session->wanted, files);
	return planner_plans(session->planner, files);
}

static void request_probes(struct session *session, struct traced_process *process,
			   void (*resume)(void *), void *context)
{
	struct probe_request request = {
		.pid = process->pid,
		.parent_pid = process->new_program ? 0 : process->parent_pid,
		.plans = plans_of(session, process, resume),
		.new_program = process->new_program,
		.links_lost = process->links_lost,
		.resume = resume,
		.context = context,
	};

	if (!request.plans) {
		targets_want_probes(session, process);
		return;
	}
	request.live_tid = process_live_tid(process->process);
	/* The record of that thread's exit is still to be read, and will not be recognised then. */
	request.links_lost |= process->probes_tid && process->probes_tid != request.live_tid;
	process->probes_tid = request.live_tid;
	session->found_functions |= request.plans->len;
	process->wants_probes = process->new_program = process->links_lost = false;
	process->parent_pid = 0;
	governor_probe(session->governor, &request);
}

void targets_probe_wanting(struct session *session)
{
	struct traced_process *process;
	GHashTableIter all;

	if (!session->wants_probes || !session->governor)
		return;
	session->wants_probes = false;
	g_hash_table_iter_init(&all, session->processes);
	while (g_hash_table_iter_next(&all, NULL, (void **)&process)) {
		if (process->wants_probes && !process->probes_wait && !process->exited)
			request_probes(session, process, NULL, NULL);
	}
	/* A command that was launched may yet start the program that has the config's functions. */
	if (session->wanted && !session->options.command && !session->wants_probes &&
	    !session->searched) {
		session->searched = true;
		wanted_report_missing(session->wanted, true);
	}
}

void targets_probe_stopped(struct session *session, struct traced_process *process,
			   void (*resume)(void *), void *context)
{
	if (session->governor && process && !process->probes_wait && !process->exited)
		request_probes(session, process, resume, context);
	else
		resume(context);
}
