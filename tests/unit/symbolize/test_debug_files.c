/* Separate debug files: where they are found, and what is refused in their place. */
#include "fixture.h"

#include <fcntl.h>
#include <unistd.h>

#define WITH_DWARF "count_hit < look_up < serve"
#define SYMBOLS_ONLY "serve"
#define UNKNOWN "?"

/* Sets $by_id to the place for the debug file of "program". */
#define BY_ID                                                                                      \
	"by_id=usr/lib/debug/.build-id/$(readelf -n program | "                                    \
	"sed -En 's|.*Build ID: (..)(.*)|\\1/\\2|p').debug; mkdir -p ${by_id%%/*}\n"

/* Leaves "program", and its halves "stripped" and "saved". Returns the address of its lock call. */
static uint64_t build_and_split(struct fixture *fixture, const char *flags)
{
	fixture_run(fixture,
		    "gcc -O2 -g %s $SOURCES/inlined.c -o program\n"
		    "objcopy --only-keep-debug program linked.debug\n"
		    "objcopy --strip-all --add-gnu-debuglink=linked.debug program stripped\n"
		    "mv linked.debug saved",
		    flags);
	return fixture_lock_call(fixture, "program", "serve");
}

static void assert_functions(struct fixture *fixture, uint64_t vaddr, const char *expected)
{
	g_autofree char *functions = fixture_functions(fixture, vaddr);

	assert_string_equal(functions, expected);
}

static void check(struct fixture *fixture, const char *name, uint64_t vaddr, const char *expected)
{
	fixture_open(fixture, name);
	assert_functions(fixture, vaddr, expected);
}

static void found_by_build_id_under_the_target_s_root(void **state)
{
	struct fixture *fixture = *state;
	uint64_t call = build_and_split(fixture, "-gz");

	check(fixture, "stripped", call, UNKNOWN);
	assert_null(symbolizer_debug_file(fixture->symbolizer, fixture->file));

	fixture_run(fixture, BY_ID "ln -s /saved $by_id");
	check(fixture, "stripped", call, WITH_DWARF);
	assert_non_null(symbolizer_debug_file(fixture->symbolizer, fixture->file));
	assert_string_equal(symbolizer_variable(fixture->symbolizer, fixture->file,
						fixture_symbol(fixture, "program", "cache") + 8),
			    "cache.lock");
}

static void found_by_debuglink_in_each_place(void **state)
{
	static const char *const places[] = { "bin", "bin/.debug", "usr/lib/debug/bin" };
	uint64_t call = build_and_split(*state, "");

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		fixture_run(*state,
			    "rm -rf bin usr; mkdir -p bin %1$s\n"
			    "cp stripped bin; cp saved %1$s/linked.debug",
			    places[i]);
		check(*state, "bin/stripped", call, WITH_DWARF);
	}
}

static void without_a_build_id_the_checksum_must_match(void **state)
{
	uint64_t call = build_and_split(*state, "-Wl,--build-id=none");

	fixture_run(*state, "cp saved linked.debug");
	check(*state, "stripped", call, WITH_DWARF);
	fixture_run(*state, "echo >> linked.debug");
	check(*state, "stripped", call, UNKNOWN);
	fixture_run(*state, "truncate -s 1T linked.debug");
	check(*state, "stripped", call, UNKNOWN);
}

static void impostors_are_refused(void **state)
{
	static const char *const impostors[] = {
		"gcc -O2 -g -Wl,--build-id=0x12345678 $SOURCES/inlined.c -o",
		"mkfifo",
		"mkdir",
		"truncate -s 1T",
		"ln -s /dev/zero",
		"ln -s $PWD/saved", /* outside the target's root */
		"head -c 2000 saved >",
	};
	uint64_t call = build_and_split(*state, "");

	for (size_t i = 0; i < G_N_ELEMENTS(impostors); i++) {
		fixture_run(*state, BY_ID "for f in $by_id linked.debug; do rm -rf $f; %s $f; done",
			    impostors[i]);
		check(*state, "stripped", call, UNKNOWN);
	}
}

static void an_alt_file_is_followed_unless_it_is_a_fifo(void **state)
{
	struct fixture *fixture = *state;
	uint64_t call = build_and_split(fixture, "");

	/* The path is valid under both roots, and so is one that libdw itself would open. */
	fixture_run(fixture, "cp program copy; dwz -m alt -M $PWD/alt program copy");
	check(fixture, "program", call, WITH_DWARF);
	assert_string_equal(symbolizer_variable(fixture->symbolizer, fixture->file,
						fixture_symbol(fixture, "program", "cache") + 8),
			    "cache.lock");
	fixture_run(fixture, "rm alt; mkfifo alt");
	check(fixture, "program", call, "? < ? < serve");
}

static void a_split_unit_s_file_is_never_opened(void **state)
{
	uint64_t call = build_and_split(*state, "-gsplit-dwarf");

	fixture_run(*state, "for f in *.dwo; do rm $f; mkfifo $f; done");
	check(*state, "program", call, SYMBOLS_ONLY);
}

static void a_file_truncated_while_open_loses_only_its_dwarf(void **state)
{
	struct fixture *fixture = *state;
	uint64_t call = build_and_split(fixture, "");

	fixture_run(fixture, "cp saved linked.debug");
	fixture_open(fixture, "stripped");
	assert_non_null(symbolizer_debug_file(fixture->symbolizer, fixture->file));
	fixture_run(fixture, "truncate -s 0 linked.debug");
	assert_functions(fixture, call, SYMBOLS_ONLY);
}

static void damaged_dwarf_never_costs_the_symbol(void **state)
{
	struct fixture *fixture = *state;
	uint64_t call = build_and_split(fixture, "");
	uint64_t cache = fixture_symbol(fixture, "program", "cache");
	g_autofree char *sections = fixture_output(
		fixture, "objdump -h program | awk '/\\.debug_/ { print $6 }' | sed -n '1p;$p'");
	char *rest;
	uint64_t start = strtoull(sections, &rest, 16), end = strtoull(rest, NULL, 16);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int fd = openat(fixture->root_fd, "program", O_RDWR | O_CLOEXEC);

	for (int round = 0; round < 500; round++) {
		off_t at = g_rand_int_range(random, start, end);
		uint8_t saved[2];
		uint32_t noise = g_rand_int(random);

		assert_int_equal(pread(fd, saved, sizeof(saved), at), sizeof(saved));
		assert_int_equal(pwrite(fd, &noise, sizeof(saved), at), sizeof(saved));
		fixture_open(fixture, "program");

		g_autofree char *functions = fixture_functions(fixture, call);
		assert_true(g_str_has_suffix(functions, SYMBOLS_ONLY));
		assert_non_null(symbolizer_variable(fixture->symbolizer, fixture->file, cache + 8));
		assert_int_equal(pwrite(fd, saved, sizeof(saved), at), sizeof(saved));
	}
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(found_by_build_id_under_the_target_s_root),
		fixture_test(found_by_debuglink_in_each_place),
		fixture_test(without_a_build_id_the_checksum_must_match),
		fixture_test(impostors_are_refused),
		fixture_test(an_alt_file_is_followed_unless_it_is_a_fifo),
		fixture_test(a_split_unit_s_file_is_never_opened),
		fixture_test(a_file_truncated_while_open_loses_only_its_dwarf),
		fixture_test(damaged_dwarf_never_costs_the_symbol),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
