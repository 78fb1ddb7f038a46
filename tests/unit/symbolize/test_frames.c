/* Functions, lines and inlined calls, from each compiler. */
#include "fixture.h"

#include <inttypes.h>

/* One line of "FILE:LINE" for each frame of each address, as addr2line prints them. */
static char *positions(struct fixture *fixture, char **addresses)
{
	GString *text = g_string_new(NULL);

	for (; *addresses; addresses++) {
		size_t count;
		const struct frame *const *frames =
			symbolizer_frames(fixture->symbolizer, fixture->file,
					  strtoull(*addresses, NULL, 16), false, &count);

		for (size_t i = 0; i < count; i++)
			g_string_append_printf(text, "%s:%u\n",
					       frames[i]->line ? basename(frames[i]->file) : "",
					       frames[i]->line);
	}
	return g_string_free(text, false);
}

/* Every call in the functions that match @functions. */
static void compare_with_addr2line(struct fixture *fixture, const char *functions)
{
	g_autofree char *calls =
		fixture_output(fixture,
			       "objdump -dC program | awk '/^[0-9a-f]+ </ { inside = /%s/ } "
			       "inside && /\\tcall/ { print \"0x\" $1 }' | tr -d : | tee calls",
			       functions);
	g_autofree char *expected =
		fixture_output(fixture, "llvm-addr2line -i -e program < calls | "
					"sed -E 's|.*/||; s/^([^:]*:[0-9]+).*/\\1/; s/.*:0$/:0/'");
	g_auto(GStrv) addresses = g_strsplit(g_strchomp(calls), "\n", -1);
	g_autofree char *actual = positions(fixture, addresses);

	assert_true(g_strv_length(addresses) >= 2);
	assert_string_equal(actual, expected);
}

static void check_lock_call(struct fixture *fixture, const char *compile, const char *function,
			    const char *pattern)
{
	fixture_run(fixture, "%s -o program", compile);
	fixture_open(fixture, "program");

	g_autofree char *functions =
		fixture_functions(fixture, fixture_lock_call(fixture, "program", function));
	if (!g_pattern_match_simple(pattern, functions))
		fail_msg("%s: %s", compile, functions);
}

static void c_frames_agree_with_addr2line(void **state)
{
	static const char *const compilers[] = {
		"gcc -gdwarf-5",   "gcc -gdwarf-4",
		"gcc -g -gz",	   "gcc -g -flto",
		"gcc -g -no-pie",  "clang -gdwarf-5",
		"clang -gdwarf-4", "clang -g -ffunction-sections",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(compilers); i++) {
		g_autofree char *compile =
			g_strconcat(compilers[i], " -O2 $SOURCES/inlined.c", NULL);

		check_lock_call(*state, compile, "serve", "count_hit < look_up < serve");
		compare_with_addr2line(*state, "<(serve|main)");
	}
}

static void inlined_cxx_frames_are_qualified(void **state)
{
	static const char *const compilers[] = { "g++", "g++ -flto", "clang++" };

	for (size_t i = 0; i < G_N_ELEMENTS(compilers); i++) {
		g_autofree char *compile =
			g_strconcat(compilers[i], " -O2 -g $SOURCES/inlined.cc", NULL);

		check_lock_call(
			*state, compile, "db::commit",
			"__gthread_mutex_lock < std::mutex::lock < "
			"std::lock_guard<std::mutex>::lock_guard < db::Table<int>::insert < "
			"db::(anonymous namespace)::Writer::write < "
			"db::commit()::*::operator() < db::commit");
		compare_with_addr2line(*state, "db::commit");
	}
}

static void rust_frames_have_no_hashes(void **state)
{
	check_lock_call(*state, "rustc -O -g $SOURCES/inlined.rs", "store::commit",
			"*inlined::store::Table*::insert < inlined::store::commit");
	check_lock_call(*state, "rustc -O -g -Csymbol-mangling-version=v0 $SOURCES/inlined.rs",
			"store::commit",
			"<inlined::store::Table>::insert < inlined::store::commit");
	compare_with_addr2line(*state, "store::commit");
}

static void stripped_code_gets_no_name_from_a_neighbour(void **state)
{
	struct fixture *fixture = *state;

	fixture_run(fixture, "gcc -O2 -rdynamic $SOURCES/inlined.c -o program\n"
			     "strip program -o stripped");
	fixture_open(fixture, "stripped");

	g_autofree char *local =
		fixture_functions(fixture, fixture_lock_call(fixture, "program", "serve"));
	g_autofree char *exported =
		fixture_functions(fixture, fixture_lock_call(fixture, "program", "<main"));
	assert_string_equal(local, "?");
	assert_string_equal(exported, "main");
}

/* The debug info of the large function is moved to address 0, and reaches over the real code. */
static void discarded_code_lends_no_name_or_line(void **state)
{
	struct fixture *fixture = *state;
	size_t count;

	fixture_run(fixture, "{ cat $SOURCES/inlined.c; echo 'void unused(void) {'\n"
			     "yes 'puts(\"\");' | head -2000; echo '}'; } > large.c");
	check_lock_call(fixture, "gcc -O0 -g -ffunction-sections -Wl,--gc-sections large.c",
			"serve", "count_hit < look_up < serve");

	uint64_t serve = fixture_symbol(fixture, "program", "serve");
	for (uint64_t vaddr = serve; vaddr < serve + 64; vaddr++)
		assert_in_range(symbolizer_frames(fixture->symbolizer, fixture->file, vaddr, false,
						  &count)[0]
					->line,
				0, 45);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(c_frames_agree_with_addr2line),
		fixture_test(inlined_cxx_frames_are_qualified),
		fixture_test(rust_frames_have_no_hashes),
		fixture_test(stripped_code_gets_no_name_from_a_neighbour),
		fixture_test(discarded_code_lends_no_name_or_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
