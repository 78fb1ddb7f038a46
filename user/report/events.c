/* -f events: every event on a line, with its stack under it. */
#include <glib.h>
#include <inttypes.h>

#include "base/clock.h"
#include "report/format.h"
#include "report/names.h"

/* By bit of enum event_flag. */
static const char *const flag_names[] = {
	"shared",      "try",	    "timed",	  "recursive", "prefer-writer",
	"static",      "no-effect", "maybe-init", "robust",    "owner-dead",
	"interrupted", "preempted", "after-gap",  "existing",  "exec",
	"forked",      "dying",	    "from-start", "unwatched",
};

struct dump {
	FILE *out;
	/* Catalog pointers to their text: each is made once, however many events have it. */
	GHashTable *names, *stacks;
};

static void *events_start(const struct format_options *options)
{
	struct dump *dump = g_new(struct dump, 1);

	dump->out = options->out;
	dump->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	dump->stacks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return dump;
}

static void events_free(void *state)
{
	struct dump *dump = state;

	g_hash_table_unref(dump->names);
	g_hash_table_unref(dump->stacks);
	g_free(dump);
}

static const char *name_text(struct dump *dump, const char *name)
{
	char *text = g_hash_table_lookup(dump->names, name);

	if (!text) {
		text = name_safe(name);
		g_hash_table_insert(dump->names, (void *)name, text);
	}
	return text;
}

static const char *stack_text(struct dump *dump, const struct stack *stack)
{
	const char *known = g_hash_table_lookup(dump->stacks, stack);
	GString *text;

	if (known)
		return known;
	text = g_string_new(NULL);
	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];
		g_autofree char *label = frame_label(frame);
		g_autofree char *location = frame_location(frame);

		g_string_append_printf(text, "\t%s", label);
		if (location)
			g_string_append_printf(text, "  %s", location);
		if (frame->type != FRAME_NATIVE)
			g_string_append_printf(text, "  (%s)", frame_type_name(frame->type));
		g_string_append_c(text, '\n');
	}
	if (stack->end == STACK_TRUNCATED || stack->end == STACK_BROKEN)
		g_string_append(text,
				stack->end == STACK_BROKEN ? "\t[broken]\n" : "\t[truncated]\n");
	g_hash_table_insert(dump->stacks, (void *)stack, text->str);
	return g_string_free(text, FALSE);
}

static void events_trace(void *state, const struct trace_info *info)
{
	struct dump *dump = state;

	fprintf(dump->out, "# seconds pid/tid event fields; host %s, kernel %s, overhead %g%%\n",
		name_text(dump, info->host), name_text(dump, info->kernel), info->overhead_percent);
}

static void print_event(struct dump *dump, const struct event *event)
{
	FILE *out = dump->out;

	fprintf(out, "%" PRIu64 ".%09" PRIu64 " %u/%u %s", event->time_ns / NS_PER_S,
		event->time_ns % NS_PER_S, event->pid, event->tid, event_type_name(event->type));
	if (event->kind != LOCK_NONE || event->lock)
		fprintf(out, " %s 0x%" PRIx64, lock_kind_name(event->kind), event->lock);
	for (size_t bit = 0; bit < G_N_ELEMENTS(flag_names) && event->flags >> bit; bit++)
		if (event->flags >> bit & 1)
			fprintf(out, " +%s", flag_names[bit]);
	if (event->other_tid)
		fprintf(out, " other=%u", event->other_tid);
	if (event->value || event->type == EVENT_ASSERT)
		fprintf(out, " value=%" PRIu64, event->value);
	if (event->ago_ns)
		fprintf(out, " ago_ns=%" PRIu64, event->ago_ns);
	if (event->weight && event->weight != EVENT_WEIGHT_ONE)
		fprintf(out, " weight=%g", (double)event->weight / EVENT_WEIGHT_ONE);
	if (event->name)
		fprintf(out, " name=%s", name_text(dump, event->name));
	fputc('\n', out);
	if (event->stack)
		fputs(stack_text(dump, event->stack), out);
}

static void events_events(void *state, const struct event *events, size_t count)
{
	for (size_t i = 0; i < count; i++)
		print_event(state, &events[i]);
}

const struct format events_format = {
	.name = "events",
	.summary = "every event with its stack",
	.start = events_start,
	.trace = events_trace,
	.events = events_events,
	.free = events_free,
};
