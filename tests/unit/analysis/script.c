#include "script.h"

#include <stdlib.h>
#include <string.h>

static const char *const flag_names[] = {
	"shared",      "try",	    "timed",	  "recursive", "prefer-writer",
	"static",      "no-effect", "maybe-init", "robust",    "owner-dead",
	"interrupted", "preempted", "after-gap",  "existing",  "exec",
	"forked",      "dying",	    "from-start", "unwatched",
};

static void keep_interval(void *context, const struct interval *interval)
{
	g_array_append_vals(((struct script *)context)->intervals, interval, 1);
}

struct script *script_new(const struct analysis_options *options)
{
	struct script *script = g_new0(struct script, 1);
	struct analysis_options own = options ? *options : (struct analysis_options){ 0 };

	own.context = script;
	own.on_interval = keep_interval;
	script->catalog = catalog_new();
	script->intervals = g_array_new(false, false, sizeof(struct interval));
	script->analysis = analysis_new(script->catalog, &own);
	return script;
}

void script_free(struct script *script)
{
	analysis_free(script->analysis);
	catalog_free(script->catalog);
	g_array_unref(script->intervals);
	g_free(script);
}

void script_begin(struct script *script, enum trace_source source, double overhead_percent)
{
	struct event_sink sink = analysis_sink(script->analysis);
	struct trace_info info = { .source = source, .overhead_percent = overhead_percent };

	assert_int_equal(sink.begin(sink.context, &info, NULL), 0);
	script->now_ns = 0;
	script->begun = true;
}

void script_send(struct script *script, const struct event *event)
{
	struct event_sink sink = analysis_sink(script->analysis);

	if (!script->begun)
		script_begin(script, TRACE_LAUNCHED, 100);
	assert_int_equal(sink.events(sink.context, event, 1, NULL), 0);
}

static const struct frame *parse_frame(struct script *script, char *text)
{
	char *colon = strrchr(text, ':');
	struct frame frame = { .module = catalog_module(script->catalog, "/bin/app", NULL) };

	frame.offset = text[0] == '?' ? strtoull(text + 1, NULL, 16) : g_str_hash(text);
	if (colon && g_ascii_isdigit(colon[1])) {
		*colon = '\0';
		frame.file = "src/app.c";
		frame.line = strtoul(colon + 1, NULL, 10);
	}
	if (text[0] != '?')
		frame.function = g_strdelimit(g_strdelimit(text, "[", '<'), "]", '>');
	return catalog_frame(script->catalog, &frame);
}

const struct stack *script_stack(struct script *script, const char *text)
{
	g_auto(GStrv) names = g_strsplit(text, "<", 0);
	const struct frame *frames[STACK_MAX_DEPTH];
	size_t depth = 0;

	for (; names[depth] && !g_str_equal(names[depth], "..."); depth++)
		frames[depth] = parse_frame(script, names[depth]);
	return catalog_stack(script->catalog, frames, depth,
			     names[depth] ? STACK_BROKEN : STACK_ROOT);
}

static void parse_field(struct script *script, const char *key, const char *text,
			struct event *event)
{
	uint64_t number = strtoull(text, NULL, 0);

	if (g_str_has_prefix(key, "name="))
		event->name = catalog_string(script->catalog, text);
	else if (g_str_has_prefix(key, "other="))
		event->other_tid = number;
	else if (g_str_has_prefix(key, "value="))
		event->value = number;
	else if (g_str_has_prefix(key, "for="))
		event->value = number * NS_PER_US;
	else if (g_str_has_prefix(key, "ago="))
		event->ago_ns = number * NS_PER_US;
	else if (g_str_has_prefix(key, "weight="))
		event->weight = number;
	else
		fail_msg("unknown field %s", key);
}

static void parse_keyword(const char *word, struct event *event)
{
	for (size_t bit = 0; bit < G_N_ELEMENTS(flag_names); bit++) {
		if (g_str_equal(word, flag_names[bit])) {
			event->flags |= 1U << bit;
			return;
		}
	}
	for (event->kind = 0; !g_str_equal(word, lock_kind_name(event->kind));)
		assert_in_range(++event->kind, 0, LOCK_KIND_COUNT - 1);
}

static void parse_word(struct script *script, const char *word, struct event *event)
{
	const char *equals = strchr(word, '=');

	if (word[0] == '@') {
		event->stack = script_stack(script, word + 1);
	} else if (equals) {
		parse_field(script, word, equals + 1, event);
	} else if (word[0] == '0') {
		event->lock = strtoull(word, NULL, 16);
	} else if (g_ascii_isupper(word[0])) {
		event->lock = (uint64_t)g_str_hash(word) << 8;
		event->name = catalog_string(script->catalog, word);
		event->flags |= EVENT_STATIC;
	} else {
		parse_keyword(word, event);
	}
}

static void run_line(struct script *script, char *line)
{
	struct event event = { .pid = 1 };
	char *rest, *word = strtok_r(line, " \t", &rest), *end;

	if (!word)
		return;
	if (g_str_has_suffix(word, ":")) {
		script->now_ns = strtoull(word, NULL, 10) * NS_PER_US;
		word = strtok_r(NULL, " \t", &rest);
	}
	event.time_ns = script->now_ns;
	event.tid = strtoul(word, &end, 10);
	if (*end == '/') {
		event.pid = event.tid;
		event.tid = strtoul(end + 1, NULL, 10);
	}
	word = strtok_r(NULL, " \t", &rest);
	while (g_strcmp0(word, event_type_name(event.type)) != 0)
		assert_in_range(++event.type, 0, EVENT_TYPE_COUNT - 1);
	if (event.type == EVENT_WAIT)
		event.weight = EVENT_WEIGHT_ONE;
	while ((word = strtok_r(NULL, " \t", &rest)))
		parse_word(script, word, &event);
	if (event.lock && !event.kind)
		event.kind = LOCK_MUTEX;
	script_send(script, &event);
}

void script_run(struct script *script, const char *format, ...)
{
	g_autofree char *text = NULL;
	char *rest;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	if (!script->begun)
		script_begin(script, TRACE_LAUNCHED, 100);
	for (char *line = strtok_r(text, ";\n", &rest); line; line = strtok_r(NULL, ";\n", &rest))
		run_line(script, line);
}

const struct result *script_finish(struct script *script)
{
	analysis_finish(script->analysis);
	return analysis_result(script->analysis);
}

const struct lock_class *script_lock(const struct result *result, const char *name)
{
	for (size_t i = 0; i < result->lock_count; i++) {
		if (g_str_equal(result->locks[i]->name, name))
			return result->locks[i];
	}
	for (size_t i = 0; i < result->lock_count; i++)
		print_error("there is %s\n", result->locks[i]->name);
	fail_msg("there is no lock called %s", name);
	abort();
}

const char *script_function(struct site site)
{
	return site.stack ? site.stack->frames[site.frame]->function : NULL;
}
