/* Two things in the catalog are equal exactly when their pointers are. */
#include "tape.h"

static void frames_differ_by_every_field(void **state)
{
	struct catalog *catalog = catalog_new();
	const struct module *module = catalog_module(catalog, "/lib/libc.so.6", "ab");
	const struct frame frames[] = {
		{ 0 },	       { .type = FRAME_JIT }, { .function = "f" }, { .file = "f" },
		{ .line = 1 }, { .module = module },  { .offset = 1 },
	};
	char copy[] = "f";

	(void)state;
	for (int round = 0; round < 2; round++)
		for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
			assert_int_equal(catalog_frame(catalog, &frames[i])->id, i + 1);
	assert_int_equal(catalog_frame(catalog, &(struct frame){ .id = 9, .file = copy })->id, 4);
	assert_string_equal(module->name, "libc.so.6");
	assert_ptr_equal(catalog_module(catalog, "/lib/libc.so.6", "ab"), module);
	assert_ptr_not_equal(catalog_module(catalog, "/lib/libc.so.6", NULL), module);
	catalog_free(catalog);
}

static void stacks_differ_by_frames_and_end(void **state)
{
	struct catalog *catalog = catalog_new();
	const struct frame *frames[STACK_MAX_DEPTH + 1];
	const struct stack *deep;

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
		frames[i] = catalog_frame(catalog, &(struct frame){ .offset = i });
	assert_int_equal(catalog_stack(catalog, frames, 2, STACK_ROOT)->id, 1);
	assert_int_equal(catalog_stack(catalog, frames, 2, STACK_BROKEN)->id, 2);
	assert_int_equal(catalog_stack(catalog, frames, 3, STACK_ROOT)->id, 3);
	assert_int_equal(catalog_stack(catalog, frames + 1, 2, STACK_ROOT)->id, 4);
	assert_int_equal(catalog_stack(catalog, frames, 2, STACK_ROOT)->id, 1);
	assert_null(catalog_stack(catalog, frames, 0, STACK_ROOT));

	deep = catalog_stack(catalog, frames, G_N_ELEMENTS(frames), STACK_ROOT);
	assert_int_equal(deep->depth, STACK_MAX_DEPTH);
	assert_int_equal(deep->end, STACK_TRUNCATED);
	catalog_free(catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_differ_by_every_field),
		cmocka_unit_test(stacks_differ_by_frames_and_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
