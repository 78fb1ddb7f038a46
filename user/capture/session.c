#include "capture/session.h"

/* The catalog never forgets, and some servers name each thread after its request. */
#define MAX_TASK_NAMES 65536

static void send_batch(struct session *session)
{
	if (!session->status && session->event_count)
		session->status = session->sink.events(session->sink.context, session->events,
						       session->event_count, &session->error);
	session->event_count = 0;
}

struct event *session_emit(struct session *session, enum event_type type, uint32_t pid,
			   uint32_t tid)
{
	struct event *event;

	if (session->event_count == EVENT_BATCH)
		send_batch(session);
	event = &session->events[session->event_count++];
	*event = (struct event){
		.time_ns = session->now_ns - session->start_ns, .type = type, .pid = pid, .tid = tid
	};
	return event;
}

struct event *session_emit_lock(struct session *session, enum event_type type,
				const struct traced_thread *thread, const struct lock_ref *lock)
{
	struct event *event = session_emit(session, type, thread->process->pid, thread->tid);

	event->lock = lock->id;
	event->name = lock->name;
	event->flags = lock->flags;
	event->kind = lock->kind;
	return event;
}

void session_note(struct session *session, uint32_t pid, const char *format, ...)
{
	struct event *note = g_new0(struct event, 1);
	g_autofree char *sentence = NULL;
	va_list args;

	va_start(args, format);
	sentence = g_strdup_vprintf(format, args);
	va_end(args);
	note->pid = pid;
	note->name = catalog_string(session->catalog, sentence);
	g_ptr_array_add(session->notes, note);
}

void session_tell(const struct session *session, const char *sentence)
{
	if (session->options.warn)
		session->options.warn(sentence);
}

void session_warn(struct session *session, const char *format, ...)
{
	va_list args;
	char *sentence;

	va_start(args, format);
	sentence = g_strdup_vprintf(format, args);
	va_end(args);
	if (!g_hash_table_add(session->warnings, sentence))
		return;
	session_tell(session, sentence);
	session_note(session, 0, "%s", sentence);
}

void session_flush(struct session *session)
{
	for (guint i = 0; i < session->notes->len; i++) {
		const struct event *note = session->notes->pdata[i];

		session_emit(session, EVENT_NOTE, note->pid, 0)->name = note->name;
	}
	g_ptr_array_set_size(session->notes, 0);
	if (session->dropped_calls)
		session_emit(session, EVENT_GAP, 0, 0)->value = session->dropped_calls;
	session->dropped_calls = 0;
	if (session->failed_stacks)
		session_emit(session, EVENT_FAILED_STACKS, 0, 0)->value = session->failed_stacks;
	session->failed_stacks = 0;
	send_batch(session);
}

void session_clear_calls(struct thread_calls *calls)
{
	g_clear_pointer(&calls->inner_holds, g_array_unref);
	g_clear_pointer(&calls->tail_calls, g_array_unref);
}

void session_free_thread(void *thread)
{
	session_clear_calls(&((struct traced_thread *)thread)->calls);
	g_free(thread);
}

const char *session_task_name(struct session *session, const char *comm)
{
	guint count = g_hash_table_size(session->task_names);
	const char *name = g_hash_table_lookup(session->task_names, comm);
	char general[COMM_BYTES];

	if (name)
		return name;
	g_strlcpy(general, comm, sizeof(general));
	if (count >= MAX_TASK_NAMES)
		g_strdelimit(general, "0123456789", '#');
	if (count >= 2 * MAX_TASK_NAMES && !g_hash_table_contains(session->task_names, general))
		g_strlcpy(general, "?", sizeof(general));
	name = catalog_string(session->catalog, general);
	g_hash_table_add(session->task_names, (char *)name);
	return name;
}

struct traced_process *session_process(const struct session *session, uint32_t pid)
{
	return g_hash_table_lookup(session->processes, GUINT_TO_POINTER(pid));
}

struct traced_thread *session_thread(const struct session *session, uint32_t tid)
{
	return g_hash_table_lookup(session->threads, GUINT_TO_POINTER(tid));
}
