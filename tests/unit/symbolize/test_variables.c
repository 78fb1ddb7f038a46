/* The names of static locks, against what the programs themselves say they should be. */
#include "fixture.h"

#include <inttypes.h>
#include <stdio.h>

#define STATICS_C "$SOURCES/statics.c $SOURCES/twin.c"

static const char *name_at(struct fixture *fixture, uint64_t vaddr)
{
	return symbolizer_variable(fixture->symbolizer, fixture->file, vaddr);
}

static void check_program(struct fixture *fixture, const char *compile)
{
	g_autofree char *output = fixture_output(fixture, "%s -o program && ./program", compile);
	g_auto(GStrv) lines = g_strsplit(g_strchomp(output), "\n", -1);

	assert_true(g_strv_length(lines) > 5);
	fixture_open(fixture, "program");
	for (char **line = lines; *line; line++) {
		char *rest;
		uint64_t vaddr = strtoull(*line, &rest, 16), size = strtoull(rest, &rest, 10);

		for (uint64_t i = 0; i < size; i += sizeof(int))
			if (strcmp(name_at(fixture, vaddr + i), rest + 1) != 0)
				fail_msg("%s: \"%s\" at %s + %" PRIu64, compile,
					 name_at(fixture, vaddr + i), rest + 1, i);
	}
}

static void c_locks_are_named_by_variable_and_member(void **state)
{
	check_program(*state, "gcc -O2 -g " STATICS_C);
	check_program(*state, "gcc -O2 -gdwarf-4 -fdebug-types-section -gz " STATICS_C);
	check_program(*state, "gcc -O2 -g -flto " STATICS_C);
	check_program(*state, "clang -O2 -gdwarf-5 " STATICS_C);
	check_program(*state, "clang -O0 -gdwarf-4 " STATICS_C);
}

static void cxx_locks_leave_out_the_library_s_members(void **state)
{
	check_program(*state, "g++ -std=c++17 -O2 -g $SOURCES/statics.cc");
	check_program(*state, "clang++ -std=c++17 -O2 -gdwarf-5 $SOURCES/statics.cc");
}

static void rust_locks_leave_out_the_library_s_members(void **state)
{
	check_program(*state, "RUSTC_BOOTSTRAP=1 rustc -O -g $SOURCES/statics.rs");
}

static void without_dwarf_a_variable_is_one_class(void **state)
{
	struct fixture *fixture = *state;

	fixture_run(fixture, "gcc -O2 " STATICS_C " -o program");
	fixture_open(fixture, "program");

	uint64_t shards = fixture_symbol(fixture, "program", "shards");
	assert_string_equal(name_at(fixture, shards + 8), "shards");
	assert_string_equal(name_at(fixture, shards + 56), "shards");
}

static void without_dwarf_namesakes_differ_by_address(void **state)
{
	struct fixture *fixture = *state;

	fixture_run(fixture, "gcc -O2 " STATICS_C " -o program");
	fixture_open(fixture, "program");

	uint64_t twin = fixture_symbol(fixture, "program", "twin");
	uint64_t guard = fixture_symbol(fixture, "program", "guard.0");
	g_autofree char *twin_name = g_strdup_printf("twin@0x%" PRIx64, twin);
	g_autofree char *guard_name = g_strdup_printf("guard@0x%" PRIx64, guard);
	assert_string_equal(name_at(fixture, twin + 8), twin_name);
	assert_string_equal(name_at(fixture, guard), guard_name);
}

static void namesakes_from_files_of_one_name_differ_by_address(void **state)
{
	struct fixture *fixture = *state;

	fixture_run(fixture, "gcc -O2 -g -c $SOURCES/twin.c -Dexpect_twins=main -o other.o\n"
			     "gcc -O2 -g $SOURCES/twin.c other.o -o program");
	fixture_open(fixture, "program");

	uint64_t twin = fixture_symbol(fixture, "program", "twin");
	g_autofree char *name = g_strdup_printf("twin@0x%" PRIx64, twin);
	assert_string_equal(name_at(fixture, twin), name);
}

static void a_stripped_lock_is_named_by_module_and_address(void **state)
{
	struct fixture *fixture = *state;

	fixture_run(fixture, "gcc -O2 " STATICS_C " -o program && strip program -o stripped");
	fixture_open(fixture, "stripped");

	uint64_t plain = fixture_symbol(fixture, "program", "plain");
	g_autofree char *name = g_strdup_printf("stripped+0x%" PRIx64, plain);
	assert_string_equal(name_at(fixture, plain), name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(c_locks_are_named_by_variable_and_member),
		fixture_test(cxx_locks_leave_out_the_library_s_members),
		fixture_test(rust_locks_leave_out_the_library_s_members),
		fixture_test(without_dwarf_a_variable_is_one_class),
		fixture_test(without_dwarf_namesakes_differ_by_address),
		fixture_test(namesakes_from_files_of_one_name_differ_by_address),
		fixture_test(a_stripped_lock_is_named_by_module_and_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
