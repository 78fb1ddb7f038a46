/* Every key is read, and every mistake is named with its line. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "config/config.h"

static const char every_key[] =
	"allow:\n"
	"  - {acquire: domain, holding: loader, at: reserve_code}\n"
	"locks:\n"
	"  - {name: loader, variable: loader_mutex, level: 0, global: true}\n"
	"  - {name: domain, init: domain_create, level: 010}\n"
	"  - name: cache  # a leaf\n"
	"    variable: &caches \"cache_*\"\n"
	"assert:\n"
	"  - {at: cache_evict, holds: cache}\n"
	"  - {at: run_callback, not_holds: loader}\n"
	"  - {at: write_log, holds_none: True}\n"
	"functions:\n"
	"  - {acquire: take, try_acquire: try, release: drop, arg: 5, try_success: -0}\n"
	"  - {acquire_shared: A::in, try_acquire_shared: A::try, release_shared: A::out,\n"
	"     init: A::A, destroy: A::~A, name: gate, recursive: yes}\n"
	"spans: [handle_request, *caches]\n"
	"skip_frames: [\"my_lock*\"]\n";

static struct config *parse(const char *text, size_t size)
{
	struct config *config;
	struct error err;

	if (config_parse("c.yaml", text, size, &config, &err))
		fail_msg("%s", err.message);
	return config;
}

static void assert_hierarchy(const struct config *config)
{
	assert_int_equal(config->lock_count, 3);
	assert_string_equal(config->locks[0].variable.glob, "loader_mutex");
	assert_true(config->locks[0].global && config->locks[0].level == 0);
	assert_string_equal(config->locks[1].init.glob, "domain_create");
	assert_true(!config->locks[1].global && config->locks[1].level == 10);
	assert_string_equal(config->locks[2].name, "cache");
	assert_int_equal(config->locks[2].level, CONFIG_LEVEL_LEAF);
	assert_true(config->locks[2].line == 6 && config->locks[2].variable.line == 7);

	assert_int_equal(config->allow_count, 1);
	assert_ptr_equal(config->allows[0].acquire, &config->locks[1]);
	assert_ptr_equal(config->allows[0].holding, &config->locks[0]);
	assert_string_equal(config->allows[0].at.glob, "reserve_code");

	assert_int_equal(config->assert_count, 3);
	assert_int_equal(config->asserts[0].check, CONFIG_HOLDS);
	assert_ptr_equal(config->asserts[0].lock, &config->locks[2]);
	assert_int_equal(config->asserts[1].check, CONFIG_NOT_HOLDS);
	assert_int_equal(config->asserts[2].check, CONFIG_HOLDS_NONE);
	assert_null(config->asserts[2].lock);
}

static void assert_every_key(const char *text, size_t size)
{
	struct config *config = parse(text, size);
	const struct config_function *spin = &config->functions[0], *gate = &config->functions[1];

	assert_hierarchy(config);
	assert_int_equal(config->function_count, 2);
	assert_string_equal(spin->roles[CONFIG_ACQUIRE].glob, "take");
	assert_string_equal(spin->roles[CONFIG_TRY_ACQUIRE].glob, "try");
	assert_string_equal(spin->roles[CONFIG_RELEASE].glob, "drop");
	assert_true(spin->arg == 5 && spin->try_success == 0 && !spin->recursive && !spin->name);
	assert_string_equal(gate->roles[CONFIG_ACQUIRE_SHARED].glob, "A::in");
	assert_string_equal(gate->roles[CONFIG_TRY_ACQUIRE_SHARED].glob, "A::try");
	assert_string_equal(gate->roles[CONFIG_RELEASE_SHARED].glob, "A::out");
	assert_string_equal(gate->roles[CONFIG_INIT].glob, "A::A");
	assert_string_equal(gate->roles[CONFIG_DESTROY].glob, "A::~A");
	assert_string_equal(gate->name, "gate");
	assert_true(gate->arg == CONFIG_ARG_IMPLIED && gate->try_success == 1 && gate->recursive);
	assert_true(config->span_count == 2 && config->skip_frame_count == 1);
	assert_string_equal(config->spans[1].glob, "cache_*");
	assert_string_equal(config->skip_frames[0].glob, "my_lock*");
	config_free(config);
}

static void every_key_is_read_however_the_file_was_saved(void **state)
{
	g_autoptr(GString) windows = g_string_new(every_key);
	g_autofree char *utf16 = NULL;
	gsize size;

	(void)state;
	assert_every_key(every_key, strlen(every_key));
	g_string_append(windows, "\n\n---\n");
	g_string_replace(windows, "\n", "  \r\n", 0);
	g_string_prepend(windows, "\xef\xbb\xbf");
	assert_every_key(windows->str, windows->len);
	utf16 = g_convert(windows->str, windows->len, "UTF-16LE", "UTF-8", NULL, &size, NULL);
	assert_every_key(utf16, size);
}

static void nothing_is_an_empty_config(void **state)
{
	static const char *const texts[] = { "", "# none\n", "---\n",
					     "locks:\nallow: []\nspans: ~" };

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		struct config *config = parse(texts[i], strlen(texts[i]));

		assert_int_equal(config->lock_count + config->allow_count + config->span_count, 0);
		config_free(config);
	}
}

static void assert_refused(const char *text, const char *start, const char *words)
{
	struct config *config;
	struct error err;

	assert_true(config_parse("c.yaml", text, strlen(text), &config, &err) < 0);
	assert_null(config);
	if (!g_str_has_prefix(err.message, start) || !strstr(err.message, words))
		fail_msg("wanted '%s ... %s', got: %s", start, words, err.message);
}

static void a_long_template_name_fits(void **state)
{
	g_autofree char *name = g_strnfill(20000, 'T');
	g_autofree char *text = g_strdup_printf("locks: [{name: %s, variable: %s}]", name, name);
	struct config *config = parse(text, strlen(text));

	(void)state;
	assert_string_equal(config->locks[0].variable.glob, name);
	config_free(config);
}

static void mistakes_name_their_line_and_remedy(void **state)
{
	/* Each follows a good first line. */
	static const char *const cases[][2] = {
		{ "Spans: []", "unknown key 'Spans'; did you mean 'spans'?" },
		{ "colour: red", "the keys here are locks, allow, assert," },
		{ "locks: []", "locks is on line 1 already" },
		{ "spans: f", "spans is a list" },
		{ "spans: [[f]]", "takes one value" },
		{ "spans: [\"\"]", "has no value" },
		{ "spans: [\"a\\0b\"]", "holds a NUL" },
		{ "spans: [*lock*]", "put quotes around a pattern" },
		{ "spans: [*lock]", "put quotes around a pattern" },
		{ "spans: [\"f\xe9\"]", "save the config as UTF-8" },
		{ "\tspans: []", "not tabs" },
		{ "spans:\xc2\xa0[f]\nallow: []", "no-break space" },
		{ "spans:\xc2\xa0[f]: g: h", "bad YAML in 'spans:\\302\\240[f]: g: h'" },
		{ "--- {spans: []}", "a second YAML document" },
		{ "allow: [a]", "has keys; write it like" },
		{ "allow: [{acquire: cache}]", "add holding" },
		{ "allow: [{acquire: cahce}]", "unknown lock 'cahce'; did you mean 'cache'?" },
		{ "allow: [{acquire: \"\\e[2J\"}]", "unknown lock '\\033[2J'; add an entry" },
		{ "allow: [{acquire:cache}]", "put a space after the colon" },
		{ "allow: [{at: f, at: g}]", "at is on line 2 already" },
		{ "assert: [{holds: cache}]", "add at" },
		{ "assert: [{at: f}]", "checks nothing" },
		{ "assert: [{at: f, holds_none: false}]", "it must be true" },
		{ "assert: [{at: f, holds: cache, holds_none: true}]", "has one check" },
		{ "functions: [{release: r}]", "add acquire" },
		{ "functions: [{acquire: a}]", "add release" },
		{ "functions: [{aquire: a}]", "did you mean 'acquire'?" },
		{ "functions: [{arg: 6}]", "arg is '6'; it must be a whole number from 0 to 5" },
		{ "functions: [{arg: 1.5}]", "a whole number" },
		{ "functions: [{try_success: ok}]", "a whole number, true or false" },
		{ "functions: [{recursive: 2}]", "true or false" },
		{ "functions: [{acquire: a, release: r, arg: 0, name: n}]", "remove one" },
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text =
			g_strconcat("locks: [{name: cache, variable: c}]\n", cases[i][0], NULL);

		assert_refused(text, "c.yaml:2: ", cases[i][1]);
	}
	assert_refused("locks:\n- {variable: v}", "c.yaml:2: ", "has no name");
	assert_refused("locks:\n- {name: n}", "c.yaml:2: ", "add variable or init");
	assert_refused("locks:\n- name: n\n  level: -1", "c.yaml:3: ", "a whole number from 0");
	assert_refused("locks:\n- {name: n, init: a}\n- {name: n, init: b}",
		       "c.yaml:3: ", "line 2");
	assert_refused("locks:\n- {name: n\n- {name: m}", "c.yaml:3: ", "from line 2");
	assert_refused("just words", "c.yaml:1: ", "not a lockbpf config");
}

static void assert_repeats_refused(const char *start, const char *unit, size_t count,
				   const char *end, const char *words)
{
	g_autoptr(GString) text = g_string_new(start);

	while (count--)
		g_string_append(text, unit);
	assert_refused(g_string_append(text, end)->str, "c.yaml", words);
}

static void limits_are_enforced(void **state)
{
	(void)state;
	assert_repeats_refused("spans: ", "[", 1000000, "", "nested more than 16 deep");
	assert_repeats_refused("spans: [&a f", ", *a", 1000, "]", "more than 1000 anchors");
	assert_repeats_refused("spans: [", "f", 65537, "]", "over 65536 bytes");
	assert_repeats_refused("", "# padding\n", 500000, "", "over 4 MB");
}

static void a_missing_file_or_a_directory_is_named(void **state)
{
	struct config *config;
	struct error err;

	(void)state;
	assert_true(config_load("/nonexistent.yaml", &config, &err) < 0);
	assert_non_null(strstr(err.message, "/nonexistent.yaml: No such file"));
	assert_true(config_load("/", &config, &err) < 0);
	assert_non_null(strstr(err.message, "Is a directory"));
}

static bool matches(const char *glob, const char *name)
{
	return config_pattern_matches(&(struct config_pattern){ (char *)glob, 1 }, name);
}

static void patterns_match_with_or_without_parameters(void **state)
{
	(void)state;
	assert_true(matches("cache_*", "cache_lock"));
	assert_false(matches("cache", "cache_lock"));
	assert_true(matches("ns::f", "ns::f(int (*)(char)) const"));
	assert_true(matches("ns::f(int)", "ns::f(int)"));
	assert_false(matches("ns::f(int)", "ns::f(long)"));
	assert_true(matches("F::operator()", "F::operator()(int)"));
	assert_false(matches("f::", "f::(anonymous namespace)::g"));
	assert_true(matches("Table::operator[]", "Table::operator[](int)"));
	assert_true(matches("locks[3]", "locks[3]"));
	assert_false(matches(NULL, "f"));
	assert_false(matches("*", NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_is_read_however_the_file_was_saved),
		cmocka_unit_test(nothing_is_an_empty_config),
		cmocka_unit_test(a_long_template_name_fits),
		cmocka_unit_test(mistakes_name_their_line_and_remedy),
		cmocka_unit_test(limits_are_enforced),
		cmocka_unit_test(a_missing_file_or_a_directory_is_named),
		cmocka_unit_test(patterns_match_with_or_without_parameters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
