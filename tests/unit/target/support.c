#include "support.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void require(int condition, const char *what)
{
	if (condition)
		return;
	if (getenv("CI"))
		fail_msg("this test needs %s", what);
	print_message("skipped: this test needs %s\n", what);
	skip();
}

pid_t child_start(uint64_t (*prepare)(void), uint64_t *result)
{
	uint64_t value;
	int ends[2];
	pid_t pid;

	assert_int_equal(pipe(ends), 0);
	pid = fork();
	assert_true(pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		value = prepare ? prepare() : 0;
		if (write(ends[1], &value, sizeof(value)) != sizeof(value))
			_exit(1);
		for (;;)
			pause();
	}
	close(ends[1]);
	assert_int_equal(read(ends[0], result ?: &value, sizeof(value)), sizeof(value));
	close(ends[0]);
	return pid;
}

void child_end(pid_t pid)
{
	kill(pid, SIGKILL);
	assert_int_equal(waitpid(pid, NULL, 0), pid);
}

int scratch_setup(void **state)
{
	*state = g_dir_make_tmp("lockbpf-test-XXXXXX", NULL);
	return *state ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	(void)st, (void)type, (void)place;
	return remove(path);
}

int scratch_teardown(void **state)
{
	g_autofree char *directory = *state;

	return chdir("/") || nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void copy_shapes(const char *suffix, const char *path)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *directory = g_path_get_dirname(self);
	g_autofree char *source = g_strdup_printf("%s/../objfile/shapes.%s", directory, suffix);
	g_autofree char *contents = NULL;
	size_t size;

	assert_true(g_file_get_contents(source, &contents, &size, NULL));
	assert_true(g_file_set_contents_full(path, contents, size, G_FILE_SET_CONTENTS_NONE, 0644,
					     NULL));
}
