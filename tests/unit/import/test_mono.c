/* Mono's lines as events. tests/e2e/test_mono.py has the binaries and the verdicts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "import/mono.h"
#include "import/mono_line.h"

#define OPENING "process-start 0 mono\nprobes-on 0\n"
#define ENDING "end 0\n"
#define GOOD_LINE "a,4,1,0x10,f,g,h,i,j\n"

static int ignore_info(void *context, const struct trace_info *info, struct error *err)
{
	(void)context, (void)err;
	assert_int_equal(info->source, TRACE_MONO);
	return 0;
}

static int describe(void *text, const struct event *events, size_t count, struct error *err)
{
	(void)err;
	for (const struct event *event = events; event < events + count; event++) {
		g_string_append_printf(text, "%s %u", event_type_name(event->type), event->tid);
		if (event->type == EVENT_ASSERT)
			g_string_append_printf(text, " #%" PRIu64, event->value);
		if (event->name)
			g_string_append_printf(text, " %s", event->name);
		if (event->kind == LOCK_MONO)
			g_string_append_printf(text, "@%" PRIx64, event->lock);
		for (uint32_t i = 0; event->stack && i < event->stack->depth; i++)
			g_string_append_printf(text, " %s", event->stack->frames[i]->function);
		g_string_append_c(text, '\n');
	}
	return 0;
}

/* The events, one a line; or the error. */
static char *import(const char *trace, size_t size)
{
	struct catalog *catalog = catalog_new();
	GString *text = g_string_new(NULL);
	struct event_sink sink = { ignore_info, describe, text };
	int fd = memfd_create("trace", 0);
	struct input input;
	struct error err;

	assert_int_equal(pwrite(fd, trace, size, 0), size);
	assert_false(input_open_fd(&input, fd, "locks.1", NULL));
	assert_true(mono_trace_has_magic(input.head, input.head_size));
	if (mono_trace_read(&input, NULL, NULL, catalog, &sink, &err))
		g_string_assign(text, err.message);
	input_close(&input);
	catalog_free(catalog);
	return g_string_free(text, false);
}

static void assert_imports(const char *trace, const char *expected)
{
	g_autofree char *events = import(trace, strlen(trace));

	assert_string_equal(events, expected);
}

static void every_record_becomes_its_events(void **state)
{
	(void)state;
	assert_imports("7f3a00000001,3,11,0x7ffff7dd1b20,0xffffffffffffffff,run,(nil),(nil),(nil)\n"
		       "7f3b00000001,4,2,(nil),(nil),(nil),(nil),(nil),(nil)\n"
		       "7f3a00000001,0,0,(nil),a,b,c,d,e\n"
		       "7f3a00000001,1,3,0x30,a,b,c,d,e\n"
		       "7f3a00000001,2,8,0x80,a,b,c,d,e\n",
		       OPENING "thread-start 1 7f3a00000001\n"
			       "acquire 1 ThreadsLock@7ffff7dd1b20 [ffffffffffffffff] run\n"
			       "acquired 1 ThreadsLock@7ffff7dd1b20 [ffffffffffffffff] run\n"
			       "thread-start 2 7f3b00000001\n"
			       "release 2 ImageDataLock@4000000000000002\n"
			       "assert 1 #0 a b c d e\n"
			       "assert 1 #1 DomainLock@30 a b c d e\n"
			       "assert 1 #2 MarshalLock@80 a b c d e\n" ENDING);
}

static void the_way_a_file_was_saved_changes_nothing(void **state)
{
	static const char *const traces[] = {
		"ab,4,1,0x1f,f,0xc0,(nil),(nil),(nil)",
		"\357\273\277ab,4,1,0x1f,f,0xc0,(nil),(nil),(nil)\r\n",
		"\n \r\nab,4,1,0x1f,f,0xc0,(nil),(nil),(nil)\n\n",
		" AB, 4, 01, 0X1F ,\tf, 00000000000000C0, (NIL), 0x0, 0 \n",
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(traces); i++)
		assert_imports(traces[i], OPENING "thread-start 1 ab\n"
						  "release 1 LoaderLock@1f f [c0]\n" ENDING);
}

static void assert_malformed(const char *trace, size_t size, const char *place, const char *words)
{
	g_autofree char *message = import(trace, size);

	if (!g_str_has_prefix(message, place) || !strstr(message, words))
		fail_msg("wanted '%s ... %s', got: %.200s", place, words, message);
}

static void a_malformed_line_is_reported_with_its_number(void **state)
{
	static const char *const cases[][2] = {
		{ "a,3,1,0x10,f,g,h,i", "fewer than 9" },
		{ "a,3,1,0x10,f,g,h,i,j,k", "more than 9" },
		{ "x,3,1,0x10,f,g,h,i,j", "THREAD is not" },
		{ "10000000000000000,3,1,0x10,f,g,h,i,j", "THREAD is not" },
		{ "a,5,1,0x10,f,g,h,i,j", "RECORD is not" },
		{ "a,,1,0x10,f,g,h,i,j", "RECORD is not" },
		{ "a,3,12,0x10,f,g,h,i,j", "KIND is not" },
		{ "a,3,4294967297,0x10,f,g,h,i,j", "KIND is not" },
		{ "a,3,1,0x,f,g,h,i,j", "LOCK is not" },
		{ "a,3,1,(ni,f,g,h,i,j", "LOCK is not" },
		{ "a,3,1,0x10,f,0x4g,h,i,j", "a FRAME is not" },
		{ "a,3,1,0x10,f,g,h,i,", "a FRAME is not" },
	};
	static const char nul[] = GOOD_LINE "a,3,1,0x10,f,g,h,i,j\0k\n";
	g_autofree char *endless = g_strdup_printf(GOOD_LINE "%300000s", "x");

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *first = g_strconcat(cases[i][0], "\n" GOOD_LINE, NULL);
		g_autofree char *last = g_strconcat(GOOD_LINE "\n", cases[i][0], NULL);

		assert_malformed(first, strlen(first), "locks.1:1: ", cases[i][1]);
		assert_malformed(last, strlen(last), "locks.1:3: ", cases[i][1]);
	}
	assert_malformed(nul, sizeof(nul) - 1, "locks.1:2: ", "a FRAME is not");
	assert_malformed(endless, strlen(endless), "locks.1:2: ", "over 256 kB");
}

static void lines_survive_the_ends_of_buffers(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	g_autoptr(GString) trace = g_string_new(NULL);
	g_autoptr(GString) expected = g_string_new(OPENING "thread-start 1 a\n");

	(void)state;
	for (int i = 0; i < 40000; i++) {
		unsigned int kind = g_rand_int_range(rand, 0, MONO_KIND_COUNT);
		uint32_t lock = g_rand_int(rand) >> i % 32 | 1;

		g_string_append_printf(trace, "a,4,%u,%#x,f%d,0,0,0,%#x\n", kind, lock, i % 99,
				       lock);
		g_string_append_printf(expected, "release 1 %s@%x f%d [%x]\n", mono_kind_name(kind),
				       lock, i % 99, lock);
	}
	assert_imports(trace->str, g_string_append(expected, ENDING)->str);
	g_string_append(trace, "oops\n");
	assert_malformed(trace->str, trace->len, "locks.1:40001: ", "fewer than 9");
}

static void other_files_are_not_taken_for_traces(void **state)
{
	static const char *const others[] = { "", "\211LOCKBPF", "id,name,age\n", "face\n",
					      "1,2\n" };

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
		assert_false(mono_trace_has_magic(others[i], strlen(others[i])));
}

static void the_hierarchy_has_every_kind_once(void **state)
{
	struct config *config = mono_config_new();

	(void)state;
	for (unsigned int kind = 0; kind < MONO_KIND_COUNT; kind++) {
		int matches = 0;

		for (size_t i = 0; i < config->lock_count; i++)
			matches += config_pattern_matches(&config->locks[i].variable,
							  mono_kind_name(kind));
		assert_int_equal(matches, 1);
	}
	config_free(config);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_record_becomes_its_events),
		cmocka_unit_test(the_way_a_file_was_saved_changes_nothing),
		cmocka_unit_test(a_malformed_line_is_reported_with_its_number),
		cmocka_unit_test(lines_survive_the_ends_of_buffers),
		cmocka_unit_test(other_files_are_not_taken_for_traces),
		cmocka_unit_test(the_hierarchy_has_every_kind_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
