/* -f events: every event on a line, with its stack under it. */
#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "report/names.h"
#include "report/spool.h"

/* By bit of enum event_flag. */
static const char *const flag_names[] = {
	"shared",    "try",	   "timed",    "recursive",  "prefer-writer", "static",
	"no-effect", "maybe-init", "robust",   "owner-dead", "interrupted",   "preempted",
	"after-gap", "existing",   "exec",     "forked",     "dying",	      "from-start",
	"unwatched", "partial",	   "mid-call",
};

/* Starts a line that gives the class of the lines after it. No safe text has it. */
#define MARK '\1'

struct dump {
	FILE *out;
	FILE *final_out; /* with --top, when out is a temporary file; else NULL */
	int error;	 /* the errno of making that file */
	/* Catalog pointers to their text: each is made once, however many events have it. */
	GHashTable *names, *frames;
};

static void *events_start(const struct format_options *options)
{
	struct dump *dump = g_new0(struct dump, 1);

	dump->out = options->out;
	if (options->filter.top) {
		int fd = file_open_temporary();

		dump->final_out = options->out;
		dump->out = fd < 0 ? NULL : fdopen(fd, "w+");
		if (!dump->out)
			dump->error = fd < 0 ? -fd : errno;
	}
	dump->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	dump->frames = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return dump;
}

static void events_free(void *state)
{
	struct dump *dump = state;

	if (dump->final_out && dump->out)
		fclose(dump->out);
	g_hash_table_unref(dump->names);
	g_hash_table_unref(dump->frames);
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

static const char *frame_text(struct dump *dump, const struct frame *frame)
{
	const char *known = g_hash_table_lookup(dump->frames, frame);
	g_autofree char *label = NULL, *location = NULL;
	GString *text;

	if (known)
		return known;
	label = frame_label(frame);
	location = frame_location(frame);
	text = g_string_new(NULL);
	g_string_append_printf(text, "\t%s", label);
	if (location)
		g_string_append_printf(text, "  %s", location);
	if (frame->type != FRAME_NATIVE)
		g_string_append_printf(text, "  (%s)", frame_type_name(frame->type));
	g_string_append_c(text, '\n');
	g_hash_table_insert(dump->frames, (void *)frame, text->str);
	return g_string_free(text, FALSE);
}

static void print_stack(struct dump *dump, const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		fputs(frame_text(dump, stack->frames[i]), dump->out);
	if (stack->end == STACK_TRUNCATED || stack->end == STACK_BROKEN)
		fputs(stack->end == STACK_BROKEN ? "\t[broken]\n" : "\t[truncated]\n", dump->out);
}

static void mark_lines(struct dump *dump, const struct lock_class *lock)
{
	if (dump->final_out)
		fprintf(dump->out, "%c%u\n", MARK, lock ? lock->id + 1 : 0);
}

static void events_trace(void *state, const struct trace_info *info)
{
	struct dump *dump = state;

	if (dump->error)
		return;
	mark_lines(dump, NULL);
	fprintf(dump->out, "# seconds pid/tid event fields; host %s, kernel %s, overhead %g%%\n",
		name_text(dump, info->host), name_text(dump, info->kernel), info->overhead_percent);
}

static void events_event(void *state, const struct event *event, const struct lock_class *lock)
{
	struct dump *dump = state;
	const char *name = !event->name && lock ? lock->base_name : event->name;
	FILE *out = dump->out;

	if (dump->error)
		return;
	mark_lines(dump, lock);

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
	if (name)
		fprintf(out, " name=%s", name_text(dump, name));
	fputc('\n', out);
	if (event->stack)
		print_stack(dump, event->stack);
}

static void copy_top_locks(struct dump *dump, const struct result *result)
{
	g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
	char *line = NULL;
	size_t size = 0;
	bool keep = true;

	g_hash_table_add(kept, GUINT_TO_POINTER(0));
	for (size_t i = 0; i < result->lock_count; i++)
		g_hash_table_add(kept, GUINT_TO_POINTER(result->locks[i]->id + 1));
	while (getline(&line, &size, dump->out) > 0) {
		if (*line == MARK)
			keep = g_hash_table_contains(kept,
						     GSIZE_TO_POINTER(strtoul(line + 1, NULL, 10)));
		else if (keep)
			fputs(line, dump->final_out);
	}
	free(line);
}

static int events_finish(void *state, const struct result *result, struct error *err)
{
	struct dump *dump = state;

	if (!dump->final_out)
		return 0;
	if (!dump->error && (fseek(dump->out, 0, SEEK_SET) || ferror(dump->out)))
		dump->error = errno ? errno : EIO;
	if (dump->error)
		return spool_fail(dump->error, err);
	copy_top_locks(dump, result);
	return 0;
}

const struct format events_format = {
	.name = "events",
	.summary = "every event with its stack",
	.start = events_start,
	.trace = events_trace,
	.event = events_event,
	.finish = events_finish,
	.free = events_free,
};
