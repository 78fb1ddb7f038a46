#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "base/clock.h"
#include "cli/options.h"

/* The options point into the words, so both last until the next parse. */
static const struct options *parse(const char *line, struct error *err)
{
	static struct options options;
	static char **words;
	g_autofree char *whole = g_strconcat("lockbpf ", line, NULL);
	int count;

	if (words)
		options_clear(&options);
	g_strfreev(words);
	assert_true(g_shell_parse_argv(whole, &count, &words, NULL));
	return options_parse(&options, count, words, err) ? NULL : &options;
}

static const struct options *accepted(const char *line)
{
	struct error err;
	const struct options *options = parse(line, &err);

	if (!options)
		fail_msg("%s: %s", line, err.message);
	return options;
}

static void check_refused(const char *line, const char *expected)
{
	struct error err = { "accepted" };

	if (parse(line, &err) || !strstr(err.message, expected))
		fail_msg("%s: %s", line, err.message);
}

static void defaults_follow_the_target(void **state G_GNUC_UNUSED)
{
	assert_int_equal(accepted("-p 1")->duration_ns, 10 * NS_PER_S);
	assert_int_equal(accepted("-- ls")->duration_ns, 0);
	assert_int_equal(accepted("top -p 1")->duration_ns, 0);
	assert_int_equal(accepted("--cgroup /x")->overhead_percent, 5);
	assert_int_equal(accepted("-- ls")->overhead_percent, 100);
	assert_int_equal(accepted("-a")->overhead_percent, 0);
	assert_int_equal(accepted("--overhead 0 -- ls")->overhead_percent, 0);
	assert_int_equal(accepted("-p 1")->max_bytes, 1 << 30);
	assert_int_equal(accepted("-p 1")->filter.to_ns, 0);
}

static void values_take_their_units(void **state G_GNUC_UNUSED)
{
	assert_int_equal(accepted("-p 1 -d 3")->duration_ns, 3 * NS_PER_S);
	assert_int_equal(accepted("-p 1 -d 0")->duration_ns, 0);
	assert_int_equal(accepted("-p 1 -d500ms")->duration_ns, 500 * NS_PER_MS);
	assert_int_equal(accepted("-p 1 --duration=1.5m")->duration_ns, 90 * NS_PER_S);
	assert_int_equal(accepted("-p 1 --max-size 100M")->max_bytes, 100 << 20);
	assert_int_equal(accepted("-p 1 --max-size 4kib")->max_bytes, 4096);
	assert_true(accepted("-p 1 --overhead 2.5%")->overhead_percent == 2.5);
	assert_int_equal(accepted("-p 5,6 -p '6 7'")->pids->len, 3);
	assert_string_equal(accepted("-p 1 -f JSON")->format->name, "json");
}

static void bad_values_are_refused(void **state G_GNUC_UNUSED)
{
	static const char *const texts[] = { "",
					     "-1",
					     "+1",
					     " 1",
					     "1 s",
					     "1x",
					     "1e3",
					     "0x10",
					     "nan",
					     "inf",
					     "..5",
					     "1.2.3",
					     "99999999999999999999" };
	static const char *const names[] = { "duration", "max-size", "overhead", "top",	     "pid",
					     "format",	 "by",	     "fail-on",	 "debug-dir" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		for (size_t j = 0; j < G_N_ELEMENTS(texts); j++) {
			g_autofree char *line = g_strdup_printf("--%s '%s' -a", names[i], texts[j]);

			check_refused(line, names[i]);
		}
	}
	check_refused("-p 0", "--pid takes");
	check_refused("-p 1,", "--pid takes");
	check_refused("-p 4294967297", "--pid takes");
	check_refused("-a --overhead 101", "0 to 100");
	check_refused("-a -d 0.1ns", "a time");
	check_refused("-a --max-size 0", "a size");
}

static void a_launched_command_keeps_its_own_options(void **state G_GNUC_UNUSED)
{
	const struct options *options = accepted("-v -- report -p --help -- x");

	assert_null(options->command->name);
	assert_false(options->help);
	assert_int_equal(g_strv_length(options->launch), 5);
}

static void options_and_files_mix(void **state G_GNUC_UNUSED)
{
	const struct options *options = accepted("-f json report a -v - -- -b");

	assert_string_equal(options->command->name, "report");
	assert_int_equal(options->operands->len, 3);
	assert_string_equal(options->operands->pdata[2], "-b");
}

static void mistakes_name_their_remedy(void **state G_GNUC_UNUSED)
{
	check_refused("4121", "lockbpf -p 4121");
	check_refused("./server --port 80", "put -- before it");
	check_refused("--", "nothing to trace");
	check_refused("-p 1 -a", "more than one target");
	check_refused("-p 1 -- ls", "more than one target");
	check_refused("-p 1 2", "-p 1,2");
	check_refused("reprot a", "did you mean report?");
	check_refused("slow.lockbpf", "lockbpf report slow.lockbpf");
	check_refused("-p", "--pid needs a value");
	check_refused("--all=yes", "--all takes no value");
	check_refused("-Z", "unknown option -Z");
	check_refused("--overhaed=3", "did you mean --overhead?");
	check_refused("report", "usage: lockbpf report FILE...");
	check_refused("diff a", "usage: lockbpf diff BEFORE AFTER");
	check_refused("report a -o b", "--output does not apply to report");
	check_refused("report a --from 2 --to 1", "later than --from");
	check_refused("report a --to 0", "later than the start");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_follow_the_target),
		cmocka_unit_test(values_take_their_units),
		cmocka_unit_test(bad_values_are_refused),
		cmocka_unit_test(a_launched_command_keeps_its_own_options),
		cmocka_unit_test(options_and_files_mix),
		cmocka_unit_test(mistakes_name_their_remedy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
