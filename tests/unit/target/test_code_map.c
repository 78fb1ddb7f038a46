/* The history of an address space, on made-up mappings. */
#include <malloc.h>

#include "support.h"
#include "target/code_map.h"

#define PAGE UINT64_C(4096)

static struct mapping pages(uint64_t first, uint64_t count, uint64_t inode)
{
	return (struct mapping){ first * PAGE, (first + count) * PAGE, .inode = inode,
				 .path = "f" };
}

static void add(struct code_map *map, struct mapping mapping, uint64_t time_ns)
{
	code_map_add_file(map, &mapping, NULL, time_ns);
}

/* Takes in a reading of the maps file that has one line. */
static void read_only(struct code_map *map, struct mapping mapping, uint64_t time_ns)
{
	if (!code_map_confirm(map, &mapping, time_ns))
		code_map_add_found(map, &mapping, NULL, time_ns);
	code_map_sweep(map, time_ns);
}

static uint64_t inode_at(const struct code_map *map, uint64_t page, uint64_t time_ns)
{
	const struct region *region = code_map_find_code(map, page * PAGE, time_ns);

	return region ? region->mapping.inode : 0;
}

static int map_setup(void **state)
{
	*state = code_map_new();
	return 0;
}

static int map_teardown(void **state)
{
	code_map_free(*state);
	return 0;
}

static void test_only_replacement_starts_an_epoch(void **state)
{
	struct code_map *map = *state;
	uint32_t first = code_map_epoch(map, 0), second;
	size_t count;

	add(map, pages(10, 4, 1), 100);
	add(map, pages(14, 4, 2), 110);
	add(map, pages(10, 4, 1), 120);
	assert_int_equal(code_map_epoch(map, 150), first);

	add(map, pages(12, 1, 3), 200);
	second = code_map_epoch(map, 200);
	assert_int_not_equal(second, first);
	assert_int_equal(code_map_epoch(map, 199), first);
	assert_int_equal(inode_at(map, 12, 199), 1);
	assert_int_equal(inode_at(map, 12, 200), 3);

	code_map_forget(map, 201);
	code_map_regions(map, &count);
	assert_int_equal(count, 2);
	assert_int_equal(code_map_epoch(map, 300), second);
}

static void test_reading_overtakes_a_mapping(void **state)
{
	struct code_map *map = *state;

	read_only(map, pages(10, 4, 1), 100);
	assert_int_equal(inode_at(map, 10, 0), 1);
	read_only(map, pages(10, 4, 2), 300);
	add(map, pages(10, 4, 2), 200);
	assert_int_equal(inode_at(map, 10, 199), 1);
	assert_int_equal(inode_at(map, 10, 200), 2);
	assert_int_equal(inode_at(map, 10, 400), 2);
	assert_int_not_equal(code_map_epoch(map, 199), code_map_epoch(map, 200));
}

static void test_reading_overtakes_an_exec(void **state)
{
	struct code_map *map = *state;

	read_only(map, pages(10, 4, 1), 100);
	read_only(map, pages(20, 4, 2), 300);
	code_map_exec(map, 200);
	assert_int_equal(inode_at(map, 10, 199), 1);
	assert_int_equal(inode_at(map, 10, 200), 0);
	assert_int_equal(inode_at(map, 20, 400), 2);
}

static void test_anonymous_code_over_part_of_a_file(void **state)
{
	struct code_map *map = *state;

	add(map, pages(10, 4, 1), 100);
	code_map_add_anonymous(map, 11 * PAGE, 12 * PAGE, 200);
	assert_int_equal(inode_at(map, 11, 199), 1);
	assert_int_equal(inode_at(map, 10, 200), 1);
	assert_int_equal(inode_at(map, 11, 200), 0);
	assert_int_equal(code_map_find_code(map, 12 * PAGE, 200)->bias, 10 * PAGE);
	assert_true(code_map_is_anonymous(map, 11 * PAGE, 200));
	assert_int_not_equal(code_map_epoch(map, 199), code_map_epoch(map, 200));
}

static void test_a_jit_costs_neither_memory_nor_epochs(void **state)
{
	struct code_map *map = *state;
	uint32_t epoch = code_map_epoch(map, 0);
	size_t used = mallinfo2().uordblks + mallinfo2().hblkhd;
	const uint64_t count = 20000;

	add(map, pages(1001, 1, 1), 0);
	for (uint64_t i = 1; i <= count; i++)
		code_map_add_anonymous(map, 2 * i * PAGE, (2 * i + 1) * PAGE, i);
	assert_true(mallinfo2().uordblks + mallinfo2().hblkhd < used + 100000);
	assert_int_equal(code_map_epoch(map, count), epoch);
	assert_int_equal(inode_at(map, 1001, count), 1);
	for (uint64_t i = 1; i <= count; i++)
		assert_true(code_map_is_anonymous(map, 2 * i * PAGE, count));
	code_map_exec(map, count + 1);
	assert_false(code_map_is_anonymous(map, 2 * PAGE, count + 1));
}

enum {
	SLOTS = 4,
	STEPS = 24
};

/* At each time one file is mapped in one slot, or, for an inode of 0, the process execs. */
struct step {
	uint64_t time_ns, slot, inode;
};

static void check_history(const struct code_map *map, uint64_t truth[STEPS + 1][SLOTS])
{
	for (int time = 1; time <= STEPS; time++) {
		for (int slot = 0; slot < SLOTS; slot++) {
			uint64_t before = truth[time - 1][slot];

			assert_int_equal(inode_at(map, slot, time), truth[time][slot]);
			if (before && before != truth[time][slot])
				assert_int_not_equal(code_map_epoch(map, time - 1),
						     code_map_epoch(map, time));
		}
	}
}

static void test_any_order_of_arrival_gives_the_true_history(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	(void)state;
	for (int round = 0; round < 2000; round++) {
		uint64_t truth[STEPS + 1][SLOTS] = { 0 };
		struct code_map *map = code_map_new();
		struct step steps[STEPS] = { 0 };

		for (int i = 0; i < STEPS; i++) {
			struct step step = { i + 1, g_rand_int_range(random, 0, SLOTS),
					     g_rand_int_range(random, 0, 5) };
			int place = g_rand_int_range(random, 0, i + 1);

			for (int slot = 0; step.inode && slot < SLOTS; slot++)
				truth[i + 1][slot] = truth[i][slot];
			truth[i + 1][step.slot] = step.inode;
			steps[i] = steps[place];
			steps[place] = step;
		}
		for (int i = 0; i < STEPS; i++) {
			if (steps[i].inode)
				add(map, pages(steps[i].slot, 1, steps[i].inode), steps[i].time_ns);
			else
				code_map_exec(map, steps[i].time_ns);
		}
		check_history(map, truth);
		code_map_free(map);
	}
}

#define MAP_TEST(test) cmocka_unit_test_setup_teardown(test, map_setup, map_teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		MAP_TEST(test_only_replacement_starts_an_epoch),
		MAP_TEST(test_reading_overtakes_a_mapping),
		MAP_TEST(test_reading_overtakes_an_exec),
		MAP_TEST(test_anonymous_code_over_part_of_a_file),
		MAP_TEST(test_a_jit_costs_neither_memory_nor_epochs),
		cmocka_unit_test(test_any_order_of_arrival_gives_the_true_history),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
