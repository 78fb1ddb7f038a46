#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/output_file.h"

/* Enters a new directory that holds "victim". */
static char *enter_scratch(void)
{
	char *directory = g_dir_make_tmp(NULL, NULL);

	assert_int_equal(chdir(directory), 0);
	assert_true(g_file_set_contents("victim", "precious", -1, NULL));
	return directory;
}

/* Fails if the victim changed, or if a draft was left behind. */
static void leave_scratch(char *directory)
{
	g_autofree char *text = NULL;

	assert_true(g_file_get_contents("victim", &text, NULL, NULL));
	assert_string_equal(text, "precious");
	unlink("victim");
	unlink("out");
	assert_int_equal(chdir("/") || rmdir(directory), 0);
	g_free(directory);
}

static void check_refused(const char *path, const char *cause)
{
	struct output_file file;
	struct error err;

	assert_true(output_file_open(&file, path, &err) < 0);
	assert_non_null(strstr(err.message, cause));
	output_file_close(&file, NULL);
}

static void nothing_changes_before_publishing(void **state G_GNUC_UNUSED)
{
	char *directory = enter_scratch();
	struct output_file file;

	assert_int_equal(output_file_open(&file, "victim", NULL), 0);
	assert_int_equal(write(file.fd, "new", 3), 3);
	assert_int_equal(output_file_close(&file, NULL), 0);
	leave_scratch(directory);
}

static void a_link_planted_late_is_replaced(void **state G_GNUC_UNUSED)
{
	char *directory = enter_scratch();
	struct output_file file;
	struct stat status;

	assert_int_equal(output_file_open(&file, "out", NULL), 0);
	assert_int_equal(symlink("victim", "out"), 0);
	assert_int_equal(output_file_publish(&file, NULL), 0);
	assert_int_equal(write(file.fd, "new", 3), 3);
	assert_int_equal(output_file_close(&file, NULL), 0);
	assert_int_equal(lstat("out", &status), 0);
	assert_int_equal(status.st_mode, S_IFREG | 0600);
	leave_scratch(directory);
}

static void links_and_directories_are_refused(void **state G_GNUC_UNUSED)
{
	char *directory = enter_scratch();

	assert_int_equal(symlink("victim", "out"), 0);
	check_refused("out", "symbolic link");
	assert_int_equal(unlink("out") || symlink("not-yet", "out"), 0);
	check_refused("out", "symbolic link");
	check_refused("./", "directory");
	check_refused("victim/", "Not a directory");
	leave_scratch(directory);
}

static void a_pipe_is_written_in_place_if_it_has_a_reader(void **state G_GNUC_UNUSED)
{
	char *directory = enter_scratch();
	struct output_file file;
	char byte;
	int reader;

	assert_int_equal(mkfifo("out", 0600), 0);
	check_refused("out", "nothing reads it");
	reader = open("out", O_RDONLY | O_NONBLOCK);
	assert_int_equal(output_file_open(&file, "out", NULL), 0);
	assert_int_equal(output_file_publish(&file, NULL), 0);
	assert_int_equal(write(file.fd, "x", 1), 1);
	assert_int_equal(read(reader, &byte, 1), 1);
	output_file_close(&file, NULL);
	close(reader);
	leave_scratch(directory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_changes_before_publishing),
		cmocka_unit_test(a_link_planted_late_is_replaced),
		cmocka_unit_test(links_and_directories_are_refused),
		cmocka_unit_test(a_pipe_is_written_in_place_if_it_has_a_reader),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
