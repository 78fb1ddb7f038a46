#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "report/names.h"

static void check(char *actual, const char *expected)
{
	assert_string_equal(actual, expected);
	g_free(actual);
}

static void unprintable_bytes_become_escapes(void **state G_GNUC_UNUSED)
{
	check(name_safe("a\033[2J\n\177"), "a\\x1b[2J\\x0a\\x7f");
	check(name_safe("caf\xc3\xa9 \xff \xc3"), "caf\xc3\xa9 \\xff \\xc3");
	check(name_safe("\xc2\x9b \xe2\x80\xae \xe2\x80\xa8"),
	      "\\xc2\\x9b \\xe2\\x80\\xae \\xe2\\x80\\xa8");
	check(name_safe(NULL), "[unknown]");
}

static void brief_names_keep_what_identifies_them(void **state G_GNUC_UNUSED)
{
	check(name_brief("ns::Cache<int>::get(Key const&) const"), "ns::Cache<int>::get");
	check(name_brief("(anonymous namespace)::Job::operator()(int)"),
	      "(anonymous namespace)::Job::operator()");
	check(name_brief("std::sync::lock::h0123456789abcdef"), "std::sync::lock");
	check(name_brief("conn_new (conn.c:12)"), "conn_new (conn.c:12)");
	check(name_brief("broken(int"), "broken(int");
}

static void templates_go_first_then_scopes_then_the_middle(void **state G_GNUC_UNUSED)
{
	const char *name = "rocksdb::clock::Table<std::map<int, char>>::operator<<";

	check(name_shorten(name, 60), name);
	check(name_shorten(name, 40), "rocksdb::clock::Table<>::operator<<");
	check(name_shorten(name, 20), "Table<>::operator<<");
	check(name_shorten(name, 12), "Table..tor<<");
}

static void any_bytes_shorten_to_safe_text_that_fits(void **state G_GNUC_UNUSED)
{
	static const char *const pieces[] = {
		"a",	"::",		"<",	    ">",   "(", ")", "operator", " const", "\033",
		"\xff", "\xe4\xb8\xad", "\xcc\x81", "\xe4"
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 20000; round++) {
		g_autoptr(GString) name = g_string_new(NULL);
		g_autofree char *shortened = NULL;
		int columns = g_rand_int_range(random, 0, 30);

		for (int i = g_rand_int_range(random, 0, 20); i > 0; i--)
			g_string_append(name,
					pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
		shortened = name_shorten(name->str, columns);
		assert_true(name_width(shortened) <= columns);
		check(name_safe(shortened), shortened);
	}
}

static void frames_without_symbols_are_named_by_address(void **state G_GNUC_UNUSED)
{
	struct module module = { .name = "memcached" };

	check(frame_label(&(struct frame){ .module = &module, .offset = 0x1f00 }),
	      "memcached+0x1f00");
	check(frame_label(&(struct frame){ .offset = 0x7f00 }), "0x7f00");
	check(frame_location(&(struct frame){ .file = "src/cache.c", .line = 210 }), "cache.c:210");
	assert_null(frame_location(&(struct frame){ .function = "f" }));
}

static void numbers_round_without_misleading(void **state G_GNUC_UNUSED)
{
	assert_string_equal(human_duration(0).text, "0 ns");
	assert_string_equal(human_duration(1100000).text, "1.1 ms");
	assert_string_equal(human_duration(9960000).text, "10 ms");
	assert_string_equal(human_duration(999600).text, "1.0 ms");
	assert_string_equal(human_duration(12400000000).text, "12.4 s");
	assert_string_equal(human_count(999).text, "999");
	assert_string_equal(human_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(human_share(0, 0).text, "0%");
	assert_string_equal(human_share(1, 1000).text, "<1%");
	assert_string_equal(human_share(999, 1000).text, "99%");
	assert_string_equal(human_share(5, 5).text, "100%");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unprintable_bytes_become_escapes),
		cmocka_unit_test(brief_names_keep_what_identifies_them),
		cmocka_unit_test(templates_go_first_then_scopes_then_the_middle),
		cmocka_unit_test(any_bytes_shorten_to_safe_text_that_fits),
		cmocka_unit_test(frames_without_symbols_are_named_by_address),
		cmocka_unit_test(numbers_round_without_misleading),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
