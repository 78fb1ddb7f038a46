/* Opening what a target has put in a file's place. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "support.h"

static void test_only_regular_files_open(void **state)
{
	(void)state;
	assert_int_equal(mkfifo("fifo", 0600), 0);
	assert_int_equal(symlink("/dev/zero", "device"), 0);
	assert_int_equal(file_open_regular(AT_FDCWD, "fifo"), -EINVAL);
	assert_int_equal(file_open_regular(AT_FDCWD, "device"), -EINVAL);
	assert_int_equal(file_open_regular(AT_FDCWD, "."), -EINVAL);
	assert_int_equal(file_open_regular(AT_FDCWD, "/proc/self/status"), -EINVAL);
	assert_int_equal(file_open_regular(AT_FDCWD, "missing"), -ENOENT);
}

static void check_contents(int root_fd, const char *path, const char *wanted)
{
	int fd = file_open_regular(root_fd, path);
	char text[16] = "";

	assert_true(fd >= 0);
	file_read_at(fd, text, sizeof(text) - 1, 0);
	assert_string_equal(text, wanted);
	close(fd);
}

static void test_paths_stay_under_the_root(void **state)
{
	g_autofree char *outside = g_build_filename(*state, "file", NULL);
	int root_fd;

	assert_int_equal(mkdir("root", 0700), 0);
	assert_true(g_file_set_contents("file", "outside", -1, NULL));
	assert_true(g_file_set_contents("root/file", "inside", -1, NULL));
	assert_int_equal(symlink("../file", "root/up"), 0);
	assert_int_equal(symlink(outside, "root/out"), 0);
	root_fd = open("root", O_PATH);

	check_contents(AT_FDCWD, "root/up", "outside");
	check_contents(root_fd, "/up", "inside");
	check_contents(root_fd, "../file", "inside");
	assert_int_equal(file_open_regular(root_fd, "/out"), -ENOENT);
	assert_int_equal(file_open_regular(-1, outside), -EBADF);
	close(root_fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_only_regular_files_open, scratch_setup,
						scratch_teardown),
		cmocka_unit_test_setup_teardown(test_paths_stay_under_the_root, scratch_setup,
						scratch_teardown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
