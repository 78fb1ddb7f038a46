#include "fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "symbolize/jit_name.h"

#define MAP "tmp/perf-7.map"

static struct perf_map *new_map(struct fixture *fixture)
{
	fixture_run(fixture, "mkdir -p tmp");
	return perf_map_new(fixture->catalog, fixture->root_fd, 7, getuid());
}

static const char *name_at(struct perf_map *map, uint64_t address)
{
	const struct frame *frame = perf_map_frame(map, address);

	return frame ? frame->function : "?";
}

/* The map looks for a new file only so often. The fixture's alarm ends a wait that is in vain. */
static void await_name(struct perf_map *map, uint64_t address, const char *name)
{
	while (strcmp(name_at(map, address), name) != 0)
		g_usleep(10000);
}

static void an_entry_covers_the_returns_from_its_calls(void **state)
{
	struct perf_map *map = new_map(*state);

	fixture_run(*state, "printf '1000 10 a b\\nnot an entry\\n\\n0x1010 0x10 c\\r\\n' > " MAP);
	assert_string_equal(name_at(map, 0x1000), "?");
	assert_string_equal(name_at(map, 0x1001), "a b");
	assert_string_equal(name_at(map, 0x1010), "a b");
	assert_string_equal(name_at(map, 0x1011), "c");
	assert_string_equal(name_at(map, 0x1021), "?");
	perf_map_free(map);
}

static void a_line_counts_once_it_is_whole(void **state)
{
	struct perf_map *map = new_map(*state);

	fixture_run(*state, "printf '1000 10 ha' > " MAP);
	assert_string_equal(name_at(map, 0x1008), "?");
	fixture_run(*state, "echo lves >> " MAP);
	assert_string_equal(name_at(map, 0x1008), "halves");
	perf_map_free(map);
}

static void the_file_may_appear_and_be_rewritten_replaced_or_deleted(void **state)
{
	struct perf_map *map = new_map(*state);

	assert_string_equal(name_at(map, 0x1008), "?");
	fixture_run(*state, "echo 1000 10 first > " MAP);
	await_name(map, 0x1008, "first");
	fixture_run(*state, "echo 2000 10 rewritten > " MAP);
	assert_string_equal(name_at(map, 0x1008), "?");
	assert_string_equal(name_at(map, 0x2008), "rewritten");
	fixture_run(*state, "echo 2000 10 replaced > new; mv new " MAP);
	await_name(map, 0x2008, "replaced");
	fixture_run(*state, "rm " MAP);
	assert_string_equal(name_at(map, 0x2009), "replaced");
	perf_map_free(map);
}

static void the_last_entry_for_an_address_wins(void **state)
{
	struct fixture *fixture = *state;
	struct perf_map *map = new_map(fixture);
	int fd = openat(fixture->root_fd, MAP, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int owners[1100] = { 0 };

	for (int entry = 1; entry <= 2000; entry++) {
		int start = g_rand_int_range(random, 0, 1000),
		    size = g_rand_int_range(random, 0, 50);

		dprintf(fd, "%x %x %d\n", start, size, entry);
		for (int i = 0; i < size; i++)
			owners[start + i] = entry;

		int call = g_rand_int_range(random, 0, G_N_ELEMENTS(owners));
		assert_int_equal(strtol(name_at(map, call + 1), NULL, 10), owners[call]);
	}
	close(fd);
	perf_map_free(map);
}

static void of_a_huge_file_the_newest_entries_are_kept(void **state)
{
	struct perf_map *map = new_map(*state);

	fixture_run(*state, "echo 1000 10 oldest > " MAP "; truncate -s 1T " MAP "\n"
			    "{ echo; echo 2000 10 old; yes 3000 10 new | head -600000; } >> " MAP);
	assert_string_equal(name_at(map, 0x3008), "new");
	assert_string_equal(name_at(map, 0x2008), "?");
	assert_string_equal(name_at(map, 0x1008), "?");
	perf_map_free(map);
}

static void a_long_name_is_cut_and_the_next_line_read(void **state)
{
	struct perf_map *map = new_map(*state);

	fixture_run(*state,
		    "printf '1000 10 %%0200000d 3000 10 inside\\n2000 10 next\\n' 0 > " MAP);
	assert_in_range(strlen(name_at(map, 0x1008)), 4000, 4096);
	assert_string_equal(name_at(map, 0x2008), "next");
	assert_string_equal(name_at(map, 0x3008), "?");
	perf_map_free(map);
}

static void links_fifos_and_strangers_files_are_refused(void **state)
{
	static const char *const impostors[] = {
		"ln -s ../secret " MAP,
		"ln secret " MAP,
		"mkfifo " MAP,
		"cp secret " MAP "; chown 12345 " MAP " || rm " MAP,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(impostors); i++) {
		struct perf_map *map = new_map(*state);

		fixture_run(*state, "rm -f " MAP "; echo 1000 10 secret > secret; %s",
			    impostors[i]);
		assert_string_equal(name_at(map, 0x1008), "?");
		perf_map_free(map);
	}
}

static void names_give_the_type_and_position(void **state)
{
	static const struct {
		const char *name, *expected;
	} cases[] = {
		{ "Interpreter", "interpreted Interpreter" },
		{ "void app.Bank.pay(int)", "jit void app.Bank.pay(int)" },
		{ "Script:Run (int)", "jit Script:Run (int)" },
		{ "BytecodeHandler:CallProperty1", "interpreted BytecodeHandler:CallProperty1" },
		{ "Builtin:ArrayForEach", "jit Builtin:ArrayForEach" },
		{ "JS:~pay /srv/my app/a.js:10:5", "interpreted pay at /srv/my app/a.js 10" },
		{ "JS:^get size node:internal/util:7:1", "jit get size at node:internal/util 7" },
		{ "LazyCompile:* file:///a.mjs:3", "jit (anonymous) at file:///a.mjs 3" },
	};
	struct fixture *fixture = *state;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		const struct frame *frame = jit_name_frame(fixture->catalog, cases[i].name, 1);
		g_autoptr(GString) text = g_string_new(frame_type_name(frame->type));

		g_string_append_printf(text, " %s", frame->function);
		if (frame->file)
			g_string_append_printf(text, " at %s %u", frame->file, frame->line);
		assert_string_equal(text->str, cases[i].expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(an_entry_covers_the_returns_from_its_calls),
		fixture_test(a_line_counts_once_it_is_whole),
		fixture_test(the_file_may_appear_and_be_rewritten_replaced_or_deleted),
		fixture_test(the_last_entry_for_an_address_wins),
		fixture_test(of_a_huge_file_the_newest_entries_are_kept),
		fixture_test(a_long_name_is_cut_and_the_next_line_read),
		fixture_test(links_fifos_and_strangers_files_are_refused),
		fixture_test(names_give_the_type_and_position),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
