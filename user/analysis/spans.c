/*
 * Each thread has a stack of open calls. No return address is rewritten, so a call that is left by
 * an exception, longjmp or cancellation has no exit event. It is found to be gone later: by a span
 * event at or above its frame address, by a whole stack that lacks it, or by its thread's exit.
 *
 * A tail call enters at its caller's frame address, and its exit ends both.
 */
#include "analysis/spans.h"

#include "analysis/coverage.h"
#include "analysis/histogram.h"
#include "analysis/sort.h"

/* Deeper calls are counted when they return, as calls whose entry was not seen. */
#define MAX_DEPTH 4096
/* That of a call in flight: above any other, as nothing but its own exit can place it. */
#define FRAME_UNKNOWN UINT64_MAX

struct function {
	uint32_t scope;
	const char *name; /* interned */
	uint32_t pid;
	struct histogram *calls;
	uint64_t total_ns, unwound, in_flight;
	GHashTable *waits; /* struct span_wait, by class */
	GArray *result_waits;
};

struct call {
	struct function *function;
	const struct stack *stack;
	uint64_t frame;
	uint64_t start_ns;
	bool in_flight;
	bool outermost; /* of its function: recursion must not count a wait twice */
};

struct thread_spans {
	GArray *calls;		/* open, outermost first */
	uint64_t last_event_ns; /* the latest entry or exit */
};

enum ending {
	RETURNED,
	UNWOUND,
	CUT_OFF,
};

struct spans {
	struct replay *replay;
	GHashTable *functions; /* a set */
	GArray *result;
};

static guint function_hash(const void *data)
{
	const struct function *function = data;

	return g_direct_hash(function->name) + function->scope;
}

static gboolean function_equal(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return a->name == b->name && a->scope == b->scope;
}

static void function_free(void *data)
{
	struct function *function = data;

	histogram_free(function->calls);
	g_hash_table_unref(function->waits);
	g_array_unref(function->result_waits);
	g_free(function);
}

struct spans *spans_new(struct replay *replay)
{
	struct spans *spans = g_new0(struct spans, 1);

	spans->replay = replay;
	spans->functions =
		g_hash_table_new_full(function_hash, function_equal, function_free, NULL);
	spans->result = g_array_new(false, false, sizeof(struct span));
	return spans;
}

void spans_free(struct spans *spans)
{
	g_hash_table_unref(spans->functions);
	g_array_unref(spans->result);
	g_free(spans);
}

static struct function *find_function(struct spans *spans, const struct thread *thread,
				      const char *name)
{
	return g_hash_table_lookup(
		spans->functions,
		&(struct function){ .scope = thread->process->scope, .name = name });
}

static struct call *top_call(const struct thread *thread)
{
	GArray *calls = thread->spans->calls;

	return calls->len ? &g_array_index(calls, struct call, calls->len - 1) : NULL;
}

/* The innermost open call of the function @name. */
static struct call *find_call(const struct thread *thread, const char *name)
{
	GArray *calls = thread->spans->calls;

	for (guint i = calls->len; i--;) {
		if (g_array_index(calls, struct call, i).function->name == name)
			return &g_array_index(calls, struct call, i);
	}
	return NULL;
}

static void open_call(struct spans *spans, struct thread *thread, const char *name,
		      struct call call)
{
	call.function = find_function(spans, thread, name);
	if (!call.function) {
		call.function = g_new(struct function, 1);
		*call.function = (struct function){
			.scope = thread->process->scope,
			.name = name,
			.pid = thread->ref.pid,
			.waits = g_hash_table_new_full(NULL, NULL, NULL, g_free),
			.result_waits = g_array_new(false, false, sizeof(struct span_wait)),
		};
		g_hash_table_add(spans->functions, call.function);
	}
	call.outermost = !find_call(thread, name);
	g_array_append_val(thread->spans->calls, call);
	thread->spans->last_event_ns = call.start_ns;
}

static void close_call(struct spans *spans, struct thread *thread, enum ending ending)
{
	const struct analysis_options *options = spans->replay->options;
	struct call call = *top_call(thread);
	uint64_t end_ns = spans->replay->now_ns;

	g_array_set_size(thread->spans->calls, thread->spans->calls->len - 1);
	thread->spans->last_event_ns = end_ns;
	if (!thread->selected || !coverage_clip(spans->replay, &call.start_ns, &end_ns))
		return;
	histogram_add(&call.function->calls, end_ns - call.start_ns, 1);
	call.function->total_ns += call.outermost ? end_ns - call.start_ns : 0;
	call.function->unwound += ending == UNWOUND;
	call.function->in_flight += call.in_flight || ending == CUT_OFF;
	if (options->on_interval)
		options->on_interval(options->context,
				     &(struct interval){
					     .type = INTERVAL_SPAN,
					     .thread = thread->ref,
					     .process = thread->process->name,
					     .start_ns = call.start_ns,
					     .duration_ns = end_ns - call.start_ns,
					     .site = replay_site(spans->replay, call.stack),
					     .function = call.function->name,
					     .unwound = ending == UNWOUND,
				     });
}

/* Closes the calls whose frames are at @frame or deeper. */
static void close_from(struct spans *spans, struct thread *thread, uint64_t frame,
		       enum ending ending)
{
	while (top_call(thread) && top_call(thread)->frame <= frame)
		close_call(spans, thread, ending);
}

static bool has_function(const struct stack *stack, const char *name)
{
	/* A prefix, for the compiler's clones: "name.part.0", "name.cold". */
	for (uint32_t i = 0; i < stack->depth; i++) {
		const char *function = stack->frames[i]->function;

		if (function && g_str_has_prefix(function, name))
			return true;
	}
	return false;
}

/* Whether the whole @stack passes through @call. Its name may be missing, as after a tail call. */
static bool is_inside(const struct call *call, const struct stack *stack)
{
	const struct stack *caller = call->stack;

	if (caller && caller->end == STACK_ROOT && caller->depth <= stack->depth &&
	    stack->frames[stack->depth - caller->depth] == caller->frames[0])
		return true;
	return has_function(stack, call->function->name);
}

void spans_check_stack(struct spans *spans, struct thread *thread, const struct stack *stack)
{
	if (!stack || stack->end != STACK_ROOT)
		return;
	while (top_call(thread) && !is_inside(top_call(thread), stack))
		close_call(spans, thread, UNWOUND);
}

/* A tail call keeps its caller's return address, and so its stack. */
static bool is_tail_call(const struct call *top, const struct event *event)
{
	return top && top->frame == event->value && top->function->name != event->name &&
	       (top->stack == event->stack || !top->stack || !event->stack);
}

static void enter(struct spans *spans, struct thread *thread, const struct event *event)
{
	if (event->value)
		close_from(spans, thread, event->value - 1, UNWOUND);
	if (!is_tail_call(top_call(thread), event)) {
		close_from(spans, thread, event->value, UNWOUND);
		spans_check_stack(spans, thread, event->stack);
	}
	if (thread->spans->calls->len < MAX_DEPTH)
		open_call(spans, thread, event->name,
			  (struct call){ .stack = event->stack,
					 .frame = event->value,
					 .start_ns = spans->replay->now_ns });
}

static void leave(struct spans *spans, struct thread *thread, const struct event *event)
{
	const struct call *top, *own;

	if (event->value)
		close_from(spans, thread, event->value - 1, UNWOUND);
	top = top_call(thread);
	if (top && top->frame == event->value) {
		close_from(spans, thread, event->value, RETURNED);
		return;
	}
	own = top && top->frame == FRAME_UNKNOWN ? find_call(thread, event->name) : NULL;
	if (own) {
		while (top_call(thread) != own)
			close_call(spans, thread, UNWOUND);
	} else {
		/* Its entry was not seen. It is drawn from the last time that it cannot overlap. */
		open_call(spans, thread, event->name,
			  (struct call){
				  .stack = event->stack,
				  .start_ns = MAX(thread->seen_since_ns,
						  top ? thread->spans->last_event_ns : 0),
				  .in_flight = true,
			  });
	}
	close_call(spans, thread, RETURNED);
}

static bool is_span(struct spans *spans, const struct thread *thread, const struct frame *frame)
{
	const struct config *config = spans->replay->options->config;

	if (!frame->function || frame->type == FRAME_INLINED)
		return false;
	for (size_t i = 0; config && i < config->span_count; i++) {
		if (config_pattern_matches(&config->spans[i], frame->function))
			return true;
	}
	return find_function(spans, thread, frame->function);
}

static void open_in_flight(struct spans *spans, struct thread *thread, const struct stack *stack,
			   uint64_t start_ns)
{
	if (top_call(thread))
		return; /* the probes were quicker, and an exit will tell of the rest */
	for (uint32_t i = stack ? stack->depth : 0; i--;) {
		if (is_span(spans, thread, stack->frames[i]))
			open_call(spans, thread, stack->frames[i]->function,
				  (struct call){
					  .frame = FRAME_UNKNOWN,
					  .start_ns = start_ns,
					  .in_flight = true,
				  });
	}
}

static void follow_thread(struct thread *thread)
{
	if (thread->spans)
		return;
	thread->spans = g_new0(struct thread_spans, 1);
	thread->spans->calls = g_array_new(false, false, sizeof(struct call));
}

void spans_waits_at(struct spans *spans, struct thread *thread, const struct stack *stack)
{
	const struct config *config = spans->replay->options->config;

	if (!thread->process->probed || thread->process->from_start ||
	    !((config && config->span_count) || g_hash_table_size(spans->functions)))
		return;
	follow_thread(thread);
	if (thread->spans->last_event_ns <= thread->seen_since_ns)
		open_in_flight(spans, thread, stack, thread->seen_since_ns);
}

void spans_event(struct spans *spans, struct thread *thread, const struct event *event)
{
	follow_thread(thread);
	if (event->type == EVENT_THREAD_STACK)
		open_in_flight(spans, thread, event->stack, spans->replay->now_ns);
	else if (!event->name)
		close_from(spans, thread, event->value, UNWOUND);
	else if (event->type == EVENT_SPAN_ENTER)
		enter(spans, thread, event);
	else
		leave(spans, thread, event);
}

void spans_add_wait(struct spans *spans, const struct thread *thread, const struct class_state *cls,
		    uint64_t start_ns, uint64_t end_ns, uint64_t weight)
{
	const GArray *calls = thread->spans->calls;

	for (guint i = 0; weight && i < calls->len; i++) {
		const struct call *call = &g_array_index(calls, struct call, i);
		uint64_t from_ns = MAX(start_ns, call->start_ns), to_ns = end_ns;
		struct span_wait *sum;

		if (!call->outermost || !coverage_clip(spans->replay, &from_ns, &to_ns))
			continue;
		sum = g_hash_table_lookup(call->function->waits, cls);
		if (!sum) {
			sum = g_new0(struct span_wait, 1);
			sum->lock = &cls->public;
			g_hash_table_insert(call->function->waits, (void *)cls, sum);
		}
		sum->wait_ns += (to_ns - from_ns) * weight;
	}
}

void spans_interrupt(struct spans *spans, struct thread *thread)
{
	if (thread->spans)
		close_from(spans, thread, FRAME_UNKNOWN, CUT_OFF);
}

void spans_thread_end(struct spans *spans, struct thread *thread, bool dying)
{
	if (!thread->spans)
		return;
	close_from(spans, thread, FRAME_UNKNOWN, dying ? CUT_OFF : UNWOUND);
	g_array_unref(thread->spans->calls);
	g_free(g_steal_pointer(&thread->spans));
}

static int compare_waits(const void *left, const void *right)
{
	const struct span_wait *a = left, *b = right;

	return SORT_DESCENDING(a->wait_ns, b->wait_ns) ?: SORT_ASCENDING(a->lock->id, b->lock->id);
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return SORT_DESCENDING(a->calls.total_ns, b->calls.total_ns) ?: g_strcmp0(a->function, b->function) ?: SORT_ASCENDING(a->pid, b->pid);
}

static struct span summarize(struct function *function)
{
	struct span span = { .function = function->name,
			     .pid = function->pid,
			     .unwound = function->unwound,
			     .in_flight = function->in_flight };
	GArray *waits = g_array_set_size(function->result_waits, 0);
	GHashTableIter iter;
	void *sum;

	histogram_summarize(function->calls, &span.calls);
	span.calls.total_ns = function->total_ns;
	g_hash_table_iter_init(&iter, function->waits);
	while (g_hash_table_iter_next(&iter, NULL, &sum)) {
		g_array_append_vals(waits, sum, 1);
		span.wait_ns += ((struct span_wait *)sum)->wait_ns;
	}
	g_array_sort(waits, compare_waits);
	span.waits = (struct span_wait *)waits->data;
	span.wait_count = waits->len;
	return span;
}

void spans_fill(struct spans *spans, struct result *result)
{
	GHashTableIter iter;
	void *function;

	g_array_set_size(spans->result, 0);
	g_hash_table_iter_init(&iter, spans->functions);
	while (g_hash_table_iter_next(&iter, &function, NULL)) {
		struct span span = summarize(function);

		if (span.calls.count)
			g_array_append_val(spans->result, span);
	}
	g_array_sort(spans->result, compare_spans);
	result->spans = (const struct span *)spans->result->data;
	result->span_count = spans->result->len;
}
