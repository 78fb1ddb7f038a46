/* Reads a Mono trace a buffer of whole lines at a time, and turns each line into events. */
#include "import/mono.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/dict.h"
#include "import/mono_stacks.h"

#define BUFFER_SIZE (256 << 10) /* also the longest line */
#define MAX_EVENTS_PER_LINE 3
#define MONO_PID 1
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A lock given as (nil) has only its kind to go by. No real address has this bit. */
#define NIL_LOCK (UINT64_C(1) << 62)

struct importer {
	struct input *input;
	struct catalog *catalog;
	const struct event_sink *sink;
	struct error *err;
	struct mono_stacks *stacks;
	struct dict tids; /* Mono's 64-bit thread id -> tid */
	const char *kind_names[MONO_KIND_COUNT];
	uint64_t line_number;
	size_t event_count;
	struct event events[EVENT_BATCH_SIZE + MAX_EVENTS_PER_LINE];
	size_t lines_size; /* of the whole lines at the start of the buffer */
	size_t buffer_size;
	char buffer[BUFFER_SIZE + 1];
};

bool mono_trace_has_magic(const void *start, size_t size)
{
	/* Any line will do, so that a malformed first one is reported as such. */
	g_autofree char *text = g_strndup(start, size);

	return g_regex_match_simple("^(" BYTE_ORDER_MARK
				    ")?[ \t]*(0x)?[0-9a-f]+ *, *[0-9]+ *, *[0-9]+ *,",
				    text, G_REGEX_MULTILINE | G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static int fail(struct importer *importer, const char *problem)
{
	return error_set(importer->err, EINVAL,
			 "%s:%" PRIu64 ": malformed Mono trace line: %s; correct it to "
			 "THREAD,RECORD,KIND,LOCK and 5 FRAMEs, or remove it",
			 importer->input->path, importer->line_number, problem);
}

/* Drops the lines that were in the buffer and reads more. lines_size is 0 at the end. */
static int refill(struct importer *importer)
{
	size_t kept = importer->buffer_size - importer->lines_size;
	char *buffer = importer->buffer;
	const char *last;
	ssize_t got;

	memmove(buffer, buffer + importer->lines_size, kept);
	got = input_read(importer->input, buffer + kept, BUFFER_SIZE - kept, importer->err);
	if (got < 0)
		return got;
	importer->buffer_size = kept + got;
	if (importer->buffer_size % BUFFER_SIZE && buffer[importer->buffer_size - 1] != '\n')
		buffer[importer->buffer_size++] = '\n';
	last = memrchr(buffer, '\n', importer->buffer_size);
	importer->lines_size = last ? last + 1 - buffer : 0;
	if (last || !importer->buffer_size)
		return 0;
	importer->line_number++;
	return fail(importer, "it is over 256 kB long");
}

static const char *next_line(const char *text)
{
	return (const char *)rawmemchr(text, '\n') + 1;
}

static struct event *add_event(struct importer *importer, enum event_type type, uint32_t tid)
{
	struct event *event = &importer->events[importer->event_count++];

	*event = (struct event){ .type = type, .pid = MONO_PID, .tid = tid };
	return event;
}

static int send_events(struct importer *importer)
{
	size_t count = importer->event_count;

	importer->event_count = 0;
	return importer->sink->events(importer->sink->context, importer->events, count,
				      importer->err);
}

/* Starts the thread if it is new. It is named by its id in the trace. */
static uint32_t tid_of(struct importer *importer, uint64_t thread)
{
	uint32_t tid = GPOINTER_TO_UINT(dict_find(&importer->tids, thread));
	char name[sizeof("ffffffffffffffff")];

	if (tid)
		return tid;
	tid = importer->tids.count + 1;
	dict_add(&importer->tids, thread, GUINT_TO_POINTER(tid));
	snprintf(name, sizeof(name), "%" PRIx64, thread);
	add_event(importer, EVENT_THREAD_START, tid)->name =
		catalog_string(importer->catalog, name);
	return tid;
}

static void add_line(struct importer *importer, const struct mono_line *line)
{
	static const struct {
		enum event_type type;
		enum assertion assertion;
	} meanings[] = {
		[MONO_MUST_HOLD_NONE] = { EVENT_ASSERT, ASSERT_HOLDS_NONE },
		[MONO_MUST_NOT_HOLD] = { EVENT_ASSERT, ASSERT_NOT_HOLDS },
		[MONO_MUST_HOLD] = { EVENT_ASSERT, ASSERT_HOLDS },
		[MONO_ACQUIRED] = { .type = EVENT_ACQUIRE },
		[MONO_RELEASED] = { .type = EVENT_RELEASE },
	};
	uint32_t tid = tid_of(importer, line->thread);
	struct event *event = add_event(importer, meanings[line->record].type, tid);

	event->value = meanings[line->record].assertion;
	event->stack = mono_stacks_get(importer->stacks, line);
	if (line->record == MONO_MUST_HOLD_NONE)
		return;
	event->kind = LOCK_MONO;
	event->name = importer->kind_names[line->kind];
	event->lock = line->lock ? line->lock : NIL_LOCK | line->kind;
	/* Mono writes the line once it has the lock. */
	if (line->record == MONO_ACQUIRED) {
		struct event *acquired = &importer->events[importer->event_count++];

		*acquired = *event;
		acquired->type = EVENT_ACQUIRED;
	}
}

static int import_lines(struct importer *importer)
{
	const char *end = importer->buffer + importer->lines_size;
	int result = 0;

	for (const char *text = importer->buffer; text < end && !result; text = next_line(text)) {
		struct mono_line line;
		const char *problem;

		importer->line_number++;
		if (mono_line_is_blank(text))
			continue;
		problem = mono_line_parse(text, &line);
		if (problem)
			return fail(importer, problem);
		add_line(importer, &line);
		if (importer->event_count >= EVENT_BATCH_SIZE)
			result = send_events(importer);
	}
	return result;
}

/* Reads the first lines, finds the binary's place by them, and starts the process. */
static int begin(struct importer *importer)
{
	const struct trace_info info = { .source = TRACE_MONO, .overhead_percent = 100 };
	int result = refill(importer);
	const char *end = importer->buffer + importer->lines_size;
	struct mono_line line;

	if (result)
		return result;
	if (!memcmp(importer->buffer, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		memset(importer->buffer, ' ', strlen(BYTE_ORDER_MARK));
	for (const char *text = importer->buffer; text < end; text = next_line(text))
		if (!mono_line_parse(text, &line))
			mono_stacks_sample(importer->stacks, &line);
	result = mono_stacks_place(importer->stacks, importer->err);
	if (result)
		return result;

	for (unsigned int kind = 0; kind < MONO_KIND_COUNT; kind++)
		importer->kind_names[kind] =
			catalog_string(importer->catalog, mono_kind_name(kind));
	add_event(importer, EVENT_PROCESS_START, 0)->name =
		catalog_string(importer->catalog, "mono");
	add_event(importer, EVENT_PROBES_ON, 0)->flags = EVENT_FROM_START;
	return importer->sink->begin(importer->sink->context, &info, importer->err);
}

int mono_trace_read(struct input *input, const char *binary, const char *const *debug_dirs,
		    struct catalog *catalog, const struct event_sink *sink, struct error *err)
{
	g_autofree struct importer *importer = g_new0(struct importer, 1);
	int result = mono_stacks_new(catalog, binary, debug_dirs, &importer->stacks, err);

	if (result)
		return result;
	importer->input = input;
	importer->catalog = catalog;
	importer->sink = sink;
	importer->err = err;

	result = begin(importer);
	while (!result && importer->lines_size) {
		result = import_lines(importer);
		if (!result)
			result = refill(importer);
	}
	if (!result) {
		add_event(importer, EVENT_END, 0)->pid = 0;
		result = send_events(importer);
	}
	dict_clear(&importer->tids, NULL);
	mono_stacks_free(importer->stacks);
	return result;
}
