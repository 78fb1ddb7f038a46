#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/dict.h"

/* Each value is a flag that says whether it should be in the table. Its key is from its index. */
static uint64_t key_of(size_t index)
{
	return index * 4096;
}

static bool take_some(void *value, void *context G_GNUC_UNUSED)
{
	bool *present = value;

	*present = (uintptr_t)value % 3;
	return !*present;
}

static void assert_contents(const struct dict *dict, const bool *present, size_t size)
{
	size_t count = 0;

	for (size_t i = 0; i < size; i++) {
		assert_ptr_equal(dict_find(dict, key_of(i)), present[i] ? &present[i] : NULL);
		count += present[i];
	}
	assert_int_equal(dict->count, count);
}

static void random_changes_leave_what_they_should(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int size = 1; size < 200000; size += size / 2 + 1) {
		g_autofree bool *present = g_new0(bool, size);
		struct dict dict = { 0 };

		for (int step = 0; step < 4 * size; step++) {
			size_t i = g_rand_int_range(random, 0, size);

			if (present[i])
				dict_remove(&dict, key_of(i), &present[i]);
			else
				dict_add(&dict, key_of(i), &present[i]);
			present[i] = !present[i];
		}
		assert_contents(&dict, present, size);
		dict_remove_if(&dict, take_some, NULL);
		assert_contents(&dict, present, size);
		dict_clear(&dict, NULL);
		assert_null(dict_find(&dict, key_of(0)));
	}
}

static bool same_text(const void *value, const void *wanted)
{
	return g_str_equal(value, wanted);
}

static void values_of_one_key_are_told_apart(void **state G_GNUC_UNUSED)
{
	char first[] = "first", second[] = "second";
	struct dict dict = { 0 };

	dict_add(&dict, 7, first);
	dict_add(&dict, 7, second);
	assert_ptr_equal(dict_find_equal(&dict, 7, same_text, "second"), second);
	assert_null(dict_find_equal(&dict, 7, same_text, "third"));
	dict_remove(&dict, 7, second);
	assert_ptr_equal(dict_find(&dict, 7), first);
	dict_clear(&dict, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_changes_leave_what_they_should),
		cmocka_unit_test(values_of_one_key_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
