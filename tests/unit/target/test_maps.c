/* Lines of /proc/PID/maps. */
#include <sys/sysmacros.h>

#include "support.h"
#include "target/maps.h"

static void test_fields(void **state)
{
	char line[] = "7f00-ffffffffff601000 r-xs 0002a000 103:1f 4294967299     /lib/a.so\n";
	struct maps_entry entry;

	(void)state;
	assert_true(maps_parse_line(line, &entry));
	assert_int_equal(entry.mapping.start, 0x7f00);
	assert_int_equal(entry.mapping.end, 0xffffffffff601000);
	assert_int_equal(entry.mapping.file_off, 0x2a000);
	assert_int_equal(entry.mapping.device, makedev(0x103, 0x1f));
	assert_int_equal(entry.mapping.inode, 4294967299);
	assert_true(entry.executable && entry.shared);
	assert_string_equal(entry.mapping.path, "/lib/a.so");
}

static void test_paths(void **state)
{
	static const char *const cases[][2] = {
		{ "", "" },
		{ " ", "" },
		{ "   [vdso]", "[vdso]" },
		{ "   /my libs/a b ", "/my libs/a b " },
		{ "   /a\\012b (deleted)", "/a\nb" },
		{ "   /a (deleted)/b\\01", "/a (deleted)/b\\01" },
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *line = g_strdup_printf("1-2 rw-p 0 00:00 0%s\n", cases[i][0]);
		struct maps_entry entry;

		assert_true(maps_parse_line(line, &entry));
		assert_false(entry.executable || entry.shared);
		assert_string_equal(entry.mapping.path, cases[i][1]);
	}
}

static void test_malformed_lines(void **state)
{
	static const char *const cases[] = {
		"",
		"1-2",
		"1-2 r-xp",
		"1-2 r-xp 0 00:00",
		"2-1 r-xp 0 00:00 0",
		"1-2 rx 0 00:00 0",
		"1--2 r-xp 0 00:00 0",
		"1-2 r-xp 0 00:00 a",
		"1-10000000000000000 r-xp 0 00:00 0",
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *line = g_strdup(cases[i]);
		struct maps_entry entry;

		assert_false(maps_parse_line(line, &entry));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_fields),
		cmocka_unit_test(test_paths),
		cmocka_unit_test(test_malformed_lines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
