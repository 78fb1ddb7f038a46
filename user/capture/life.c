/* Threads, processes and probe windows coming and going, as events. */
#include <errno.h>

#include "base/clock.h"
#include "capture/deliver.h"
#include "capture/stacks.h"
#include "capture/targets.h"

/* A thread that no snapshot has seen for this long has exited, and the record of it was lost. */
#define UNSEEN_NS (1500 * NS_PER_MS)

static void process_start(struct session *session, struct traced_process *process, uint32_t flags)
{
	struct event *event = session_emit(session, EVENT_PROCESS_START, process->pid, 0);

	event->name = process->name;
	event->flags = flags;
	process->started = true;
	process->probed = false;
}

static void thread_identify(struct session *session, struct traced_thread *thread,
			    const struct wire_life *life)
{
	thread->inner_tid = life->inner_tid;
	thread->name = session_task_name(session, life->comm);
	if (thread->inner_tid)
		g_hash_table_insert(thread->process->threads, GUINT_TO_POINTER(thread->inner_tid),
				    thread);
}

static void thread_end(struct session *session, struct traced_thread *thread, uint32_t flags)
{
	if (!(flags & EVENT_DYING))
		deliver_calls_end(session, thread);
	session_emit(session, EVENT_THREAD_EXIT, thread->process->pid, thread->tid)->flags = flags;
	g_hash_table_remove(thread->process->threads, GUINT_TO_POINTER(thread->inner_tid));
	g_queue_unlink(&thread->process->thread_list, &thread->sibling);
	g_hash_table_remove(session->threads, GUINT_TO_POINTER(thread->tid));
}

static struct traced_thread *thread_start(struct session *session, struct traced_process *process,
					  const struct wire_life *life, uint32_t flags)
{
	struct traced_thread *thread = session_thread(session, life->header.tid);
	struct event *event;

	if (thread) /* its tid has been used again, and its exit was lost */
		thread_end(session, thread, EVENT_DYING);
	if (!process->started)
		process_start(session, process, flags & EVENT_EXISTING);

	thread = g_new0(struct traced_thread, 1);
	thread->process = process;
	thread->tid = life->header.tid;
	thread->seen_ns = session->now_ns;
	thread->switches = UINT64_MAX;
	thread->sibling.data = thread;
	thread_identify(session, thread, life);
	g_queue_push_tail_link(&process->thread_list, &thread->sibling);
	g_hash_table_insert(session->threads, GUINT_TO_POINTER(thread->tid), thread);

	event = session_emit(session, EVENT_THREAD_START, process->pid, thread->tid);
	event->name = thread->name;
	event->flags = flags;
	event->other_tid = life->header.type == WIRE_FORK ? life->other_tid : 0;
	return thread;
}

static void threads_end(struct session *session, struct traced_process *process)
{
	while (process->thread_list.head)
		thread_end(session, process->thread_list.head->data, EVENT_DYING);
}

static void process_end(struct session *session, struct traced_process *process)
{
	threads_end(session, process);
	if (process->started)
		session_emit(session, EVENT_PROCESS_EXIT, process->pid, 0);
	targets_remove(session, process);
}

struct traced_thread *deliver_sender(struct session *session, const struct wire_header *header)
{
	struct traced_thread *thread = session_thread(session, header->tid);
	struct traced_process *process;

	if (thread && thread->process->pid == header->pid)
		return thread;
	process = session_process(session, header->pid);
	if (!process)
		return NULL;
	return thread_start(session, process, &(struct wire_life){ .header.tid = header->tid },
			    EVENT_EXISTING);
}

uint64_t deliver_fork(struct session *session, const struct queued *item)
{
	const struct wire_life *life = (const void *)item->record;
	struct traced_process *process = session_process(session, life->header.pid);

	if (process)
		thread_start(session, process, life,
			     life->other_pid != process->pid ? EVENT_FORKED : 0);
	return 0;
}

uint64_t deliver_exec(struct session *session, const struct queued *item)
{
	const struct wire_life *life = (const void *)item->record;
	struct traced_process *process = session_process(session, life->header.pid);

	if (!process)
		return 0;
	threads_end(session, process);
	process->name = session_task_name(session, life->comm);
	process_start(session, process, process->started ? EVENT_EXEC : 0);
	thread_start(session, process, life, 0);
	return 0;
}

uint64_t deliver_exit(struct session *session, const struct queued *item)
{
	const struct wire_life *life = (const void *)item->record;
	struct traced_thread *thread = session_thread(session, life->header.tid);
	struct traced_process *process = session_process(session, life->header.pid);

	if (thread)
		thread_end(session, thread, life->flags & TASK_DYING ? EVENT_DYING : 0);
	if (process && life->flags & TASK_LAST)
		process_end(session, process);
	return 0;
}

uint64_t deliver_drop(struct session *session, const struct queued *item)
{
	const struct wire_header *header = (const void *)item->record;
	struct traced_process *process = session_process(session, header->pid);

	if (process)
		process_end(session, process);
	return 0;
}

static void thread_rename(struct session *session, struct traced_thread *thread, const char *name)
{
	name = session_task_name(session, name);
	if (thread->name == name)
		return;
	thread->name = name;
	session_emit(session, EVENT_THREAD_NAME, thread->process->pid, thread->tid)->name =
		thread->name;
}

uint64_t deliver_rename(struct session *session, const struct queued *item)
{
	const struct wire_life *life = (const void *)item->record;
	struct traced_thread *thread = session_thread(session, life->header.tid);

	if (thread)
		thread_rename(session, thread, life->comm);
	return 0;
}

uint64_t deliver_task(struct session *session, const struct queued *item)
{
	const struct wire_task *task = (const void *)item->record;
	struct traced_process *process = session_process(session, task->life.header.pid);
	struct traced_thread *thread = session_thread(session, task->life.header.tid);
	const struct walked *walked;

	if (!process)
		return 0;
	if (!thread || thread->process != process) {
		thread = thread_start(session, process, &task->life, EVENT_EXISTING);
	} else if (!thread->inner_tid) {
		thread_rename(session, thread, task->life.comm);
		thread_identify(session, thread, &task->life);
	}
	deliver_task_wait(session, thread, task);
	thread->switches = task->switches;
	thread->seen_ns = session->now_ns;

	walked = task->life.flags & (TASK_SHOW_STACK | TASK_SHOW_OWNER)
			 ? stacks_find(session, process, task->wait.sleep.stack)
			 : NULL;
	if (walked && task->life.flags & TASK_SHOW_OWNER)
		session_emit(session, EVENT_OWNER_ASLEEP, process->pid, thread->tid)->stack =
			walked->stack;
	if (walked && task->life.flags & TASK_SHOW_STACK && process->probed)
		session_emit(session, EVENT_THREAD_STACK, process->pid, thread->tid)->stack =
			walked->stack;
	return 0;
}

static void reap_unseen(struct session *session, struct traced_process *process, uint64_t before_ns)
{
	bool reaped = false;

	for (GList *link = process->thread_list.head, *next; link; link = next) {
		struct traced_thread *thread = link->data;

		next = link->next;
		if (thread->seen_ns < before_ns) {
			thread_end(session, thread, EVENT_DYING);
			reaped = true;
		}
	}
	if (!process->thread_list.head && (reaped || process->added_ns < before_ns))
		process_end(session, process);
}

uint64_t deliver_snapshot_end(struct session *session, const struct queued *item)
{
	g_autoptr(GList) processes = g_hash_table_get_values(session->processes);
	uint64_t began_ns = item->record[0];

	session_emit(session, EVENT_SNAPSHOT, 0, 0);
	for (GList *link = processes; link; link = link->next) {
		struct traced_process *process = link->data;

		process_forget(process->process, began_ns - UNSEEN_NS);
		process_stacks_age(process->stacks, session->now_ns);
		reap_unseen(session, process, MIN(began_ns - UNSEEN_NS, session->snapshot_ns));
	}
	session->snapshot_ns = began_ns;
	return 0;
}

uint64_t deliver_window(struct session *session, const struct queued *item)
{
	static const enum event_type types[] = {
		[WINDOW_OPENED] = EVENT_PROBES_ON,
		[WINDOW_CLOSED] = EVENT_PROBES_OFF,
		[WINDOW_DISTURBED_BEGIN] = EVENT_DISTURBED_BEGIN,
		[WINDOW_DISTURBED_END] = EVENT_DISTURBED_END,
	};
	const struct window_notice *notice = (const void *)item->record;
	struct traced_process *process = session_process(session, notice->pid);

	if (!process || !process->started)
		return 0;
	if (notice->change == WINDOW_FAILED) {
		session_note(session, process->pid,
			     "lock calls were not probed: the kernel refused the probes (%s)%s",
			     g_strerror(notice->error),
			     notice->error == EACCES || notice->error == EPERM
				     ? "; run lockbpf with sudo"
				     : "");
		return 0;
	}
	if (notice->change == WINDOW_OPENED || notice->change == WINDOW_CLOSED) {
		process->probed = notice->change == WINDOW_OPENED;
		process->window++;
		for (GList *link = process->thread_list.head; link; link = link->next)
			((struct traced_thread *)link->data)->maybe_mid_call = !notice->from_start;
	}
	session_emit(session, types[notice->change], process->pid, 0)->flags =
		(notice->from_start ? EVENT_FROM_START : 0) |
		(notice->unwatched ? EVENT_UNWATCHED : 0);
	return 0;
}

uint64_t deliver_loss(struct session *session, const struct queued *item)
{
	session->open_losses += item->record[0] ? 1 : -1;
	session_emit(session, EVENT_GAP, 0, 0)->value = item->record[0];
	return 0;
}
