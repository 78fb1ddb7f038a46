#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/spelling.h"

static void slips_find_their_word_and_strangers_do_not(void **state)
{
	static const char *const names[] = { "level", "locks", "release", "release_shared" };

	(void)state;
	assert_string_equal(spelling_nearest("levle", names, 4), "level");
	assert_string_equal(spelling_nearest("LOCKS", names, 4), "locks");
	assert_string_equal(spelling_nearest("lock", names, 4), "locks");
	assert_string_equal(spelling_nearest("release-share", names, 4), "release_shared");
	assert_null(spelling_nearest("colour", names, 4));
	assert_null(spelling_nearest("", names, 4));
	assert_null(spelling_nearest("level", names, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slips_find_their_word_and_strangers_do_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
