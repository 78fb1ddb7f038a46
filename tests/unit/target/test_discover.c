/* Finding processes, and telling those that cannot be traced. */
#include <errno.h>
#include <mntent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"
#include "target/discover.h"
#include "target/process.h"
#include "target/procfs.h"

#define ODD_COMM "a) 1\nTgid:\t1"

static void check_refused(uint32_t pid, const char *reason)
{
	struct error err;

	assert_true(process_check(pid, &err) < 0);
	if (!strstr(err.message, reason))
		fail_msg("wanted \"%s\" in: %s", reason, err.message);
}

static void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static uint64_t start_thread_with_odd_name(void)
{
	pthread_t thread;

	prctl(PR_SET_NAME, ODD_COMM);
	return pthread_create(&thread, NULL, sleep_forever, NULL);
}

static void test_a_process_through_its_life(void **state)
{
	pid_t pid = child_start(start_thread_with_odd_name, NULL);
	g_autoptr(GArray) tids = procfs_list_ids(procfs_path(pid, "task").text);
	g_autofree char *remedy = g_strdup_printf("use -p %d", pid);
	g_autofree char *comm = discover_comm(pid);
	siginfo_t info;

	(void)state;
	assert_int_equal(process_check(pid, NULL), 0);
	assert_string_equal(comm, ODD_COMM);
	check_refused(g_array_index(tids, uint32_t, 1), remedy);
	check_refused(getpid(), "lockbpf itself");

	kill(pid, SIGKILL);
	assert_int_equal(waitid(P_PID, pid, &info, WEXITED | WNOWAIT), 0);
	check_refused(pid, "zombie");
	child_end(pid);
	check_refused(pid, "no process");
	assert_null(discover_comm(pid));
}

static void test_kernel_thread(void **state)
{
	g_autofree char *comm = discover_comm(2);

	(void)state;
	require(!g_strcmp0(comm, "kthreadd"), "the host's PID namespace");
	check_refused(2, "kernel thread");
}

static void test_32_bit_process(void **state)
{
	/* It calls pause(). */
	static const char source[] = ".globl _start; _start: mov $29, %eax; int $0x80\n";
	char *argv[] = { "./pause32", NULL };
	int status;
	GPid pid;

	(void)state;
	assert_true(g_file_set_contents("pause32.s", source, -1, NULL));
	assert_true(g_spawn_command_line_sync("cc -m32 -nostdlib -static -o pause32 pause32.s",
					      NULL, NULL, &status, NULL));
	assert_int_equal(status, 0);
	require(g_spawn_async(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid, NULL),
		"a kernel that runs 32-bit programs");
	check_refused(pid, "32-bit");
	child_end(pid);
}

static bool has_pid(const GArray *pids, uint32_t pid)
{
	for (size_t i = 0; i < pids->len; i++)
		if (g_array_index(pids, uint32_t, i) == pid)
			return true;
	return false;
}

static void test_all_processes(void **state)
{
	pid_t pid = child_start(NULL, NULL);
	g_autoptr(GArray) pids = discover_all();

	(void)state;
	assert_true(has_pid(pids, pid));
	assert_false(has_pid(pids, getpid()));
	assert_false(procfs_is_kernel_thread(2) && has_pid(pids, 2));
	child_end(pid);
}

static void move_to_cgroup(pid_t pid, const char *directory)
{
	g_autofree char *path = g_build_filename(directory, "cgroup.procs", NULL);
	FILE *procs = fopen(path, "w");

	assert_non_null(procs);
	fprintf(procs, "%d\n", pid);
	assert_int_equal(fclose(procs), 0);
}

/* Returns false if no cgroup can be made under @mount. */
static bool check_cgroup(const char *mount)
{
	g_autofree char *top = g_strdup_printf("%s/lockbpf-test-%d", mount, getpid());
	g_autofree char *below = g_build_filename(top, "below", NULL);
	g_autoptr(GArray) pids = NULL;
	pid_t first, second;
	int ret;

	if (mkdir(top, 0700))
		return false;
	assert_int_equal(mkdir(below, 0700), 0);
	move_to_cgroup(first = child_start(NULL, NULL), top);
	move_to_cgroup(second = child_start(NULL, NULL), below);
	ret = discover_cgroup(top, &pids, NULL);
	child_end(first);
	child_end(second);
	assert_false(rmdir(below) || rmdir(top));

	assert_int_equal(ret, 0);
	assert_int_equal(pids->len, 2);
	assert_true(has_pid(pids, first) && has_pid(pids, second));
	return true;
}

static void test_cgroups(void **state)
{
	FILE *mounts = setmntent("/proc/self/mounts", "r");
	const struct mntent *mount;
	int checked = 0;

	(void)state;
	while ((mount = getmntent(mounts)))
		if (!strcmp(mount->mnt_type, "cgroup2") ||
		    (!strcmp(mount->mnt_type, "cgroup") && hasmntopt(mount, "cpuacct")))
			checked += check_cgroup(mount->mnt_dir);
	endmntent(mounts);
	require(checked, "to make a cgroup");
}

static void test_not_a_cgroup(void **state)
{
	struct error err;
	GArray *pids;

	(void)state;
	assert_int_equal(discover_cgroup("/", &pids, &err), -ENOTDIR);
	assert_string_equal(err.message,
			    "/ is not a cgroup; give a directory under /sys/fs/cgroup");
	assert_int_equal(discover_cgroup("/no/such", &pids, &err), -ENOENT);
	assert_non_null(strstr(err.message, "/no/such: No such file"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_process_through_its_life),
		cmocka_unit_test(test_kernel_thread),
		cmocka_unit_test_setup_teardown(test_32_bit_process, scratch_setup,
						scratch_teardown),
		cmocka_unit_test(test_all_processes),
		cmocka_unit_test(test_cgroups),
		cmocka_unit_test(test_not_a_cgroup),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
