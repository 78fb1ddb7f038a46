/* Entries to, and exits from, the config's spans. */
#include "capture/calls.h"

/* A span that has jumped to another function, and ends when its frame returns. */
struct tail_call {
	const char *name;
	uint64_t frame;
};

static struct event *emit(const struct hit *hit, enum event_type type, const char *name)
{
	struct event *event =
		session_emit(hit->session, type, hit->thread->process->pid, hit->thread->tid);

	event->name = catalog_string(hit->session->catalog, name);
	event->value = hit->call->frame;
	event->flags = hit->inside ? EVENT_MID_CALL : 0;
	return event;
}

/* Forgets the tail calls up to the hit's frame. Returns the name of one in that very frame. */
static const char *pop_tail_calls(const struct hit *hit)
{
	GArray *calls = hit->thread->calls.tail_calls;
	const char *name = NULL;

	while (calls && calls->len) {
		const struct tail_call *last =
			&g_array_index(calls, struct tail_call, calls->len - 1);

		if (last->frame > hit->call->frame)
			break;
		name = last->frame == hit->call->frame ? last->name : NULL;
		g_array_set_size(calls, calls->len - 1);
	}
	return name;
}

static void push_tail_call(const struct hit *hit, const char *name)
{
	GArray **calls = &hit->thread->calls.tail_calls;

	*calls = *calls ?: g_array_new(false, false, sizeof(struct tail_call));
	g_array_append_val(*calls, ((struct tail_call){ name, hit->call->frame }));
}

void span_call_enter(const struct hit *hit)
{
	emit(hit, EVENT_SPAN_ENTER, hit->function->name)->stack =
		hit->walked ? hit->walked->stack : NULL;
}

/* One exit ends all the spans that share a frame. */
void span_call_leave(const struct hit *hit)
{
	const struct tail_callee *callee = hit->site->callee;
	const char *name = pop_tail_calls(hit);

	if (hit->function->flags & FUNCTION_SPAN)
		name = hit->function->name;
	if (name && callee && callee->followed)
		push_tail_call(hit, name);
	else if (name)
		emit(hit, EVENT_SPAN_EXIT, name);
}

void span_call_unwind(const struct hit *hit)
{
	pop_tail_calls(hit);
	if (hit->session->options.config->span_count)
		emit(hit, EVENT_SPAN_EXIT, NULL);
}
