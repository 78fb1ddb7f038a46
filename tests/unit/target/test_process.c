/* Real processes. A forked child has this program's addresses, which gives the known answers. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "support.h"
#include "target/process.h"
#include "target/procfs.h"

#define PAGE 4096
#define ODD_NAME "a lib\nrary.so"

static char big_array[1 << 20];

static struct file_cache *cache;
static pid_t child;
static uint64_t child_result;
static struct process *process;

static void start(uint64_t (*prepare)(void))
{
	child = child_start(prepare, &child_result);
	process = process_new(cache, child);
}

static void refresh(void)
{
	struct error err;

	if (process_refresh(process, &err))
		fail_msg("%s", err.message);
}

static void end_child(void)
{
	child_end(child);
	child = 0;
}

static int setup(void **state)
{
	cache = file_cache_new();
	return scratch_setup(state);
}

static int teardown(void **state)
{
	if (child)
		end_child();
	g_clear_pointer(&process, process_free);
	file_cache_free(cache);
	return scratch_teardown(state);
}

static struct location code_at(struct process *target, uint64_t address)
{
	struct location location;

	assert_true(process_locate_code(target, address, clock_now_ns(), &location));
	return location;
}

static const char *function_at(struct process *target, uint64_t address)
{
	struct location location = code_at(target, address);

	assert_non_null(location.file);
	return objfile_function_at(location.file, location.vaddr)->name;
}

/* The code of shapes.S is its second page. */
static uint64_t map_code(const char *path)
{
	int fd = open(path, O_RDONLY);
	void *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, PAGE);

	close(fd);
	return code == MAP_FAILED ? 0 : (uintptr_t)code;
}

static uint64_t map_odd_name(void)
{
	return map_code(ODD_NAME);
}

static bool is_unstripped_shapes(uint64_t address)
{
	struct objfile *file = code_at(process, address).file;

	assert_non_null(file);
	assert_string_equal(objfile_build_id(file), "0123abcd");
	return objfile_has_section(file, ".symtab");
}

static void test_code_and_data(void **state)
{
	uint64_t last_byte = (uintptr_t)&big_array[sizeof(big_array) - 1];
	g_autofree char *heap = g_malloc(1);
	struct location location;

	(void)state;
	start(NULL);
	refresh();
	assert_string_equal(function_at(process, (uintptr_t)end_child), "end_child");
	assert_true(process_locate_data(process, last_byte, 0, &location));
	assert_string_equal(objfile_variable_at(location.file, location.vaddr)->name, "big_array");
	assert_false(process_locate_code(process, last_byte, 0, &location));
	assert_false(process_locate_data(process, (uintptr_t)heap, 0, &location));
	assert_false(process_locate_data(process, (uintptr_t)end_child, 0, &location));
	assert_int_equal(process_uid(process), getuid());

	location = code_at(process, getauxval(AT_SYSINFO_EHDR));
	assert_string_equal(objfile_soname(location.file), "linux-vdso.so.1");
}

static void test_unknown_code_is_looked_for(void **state)
{
	struct location location;

	(void)state;
	start(NULL);
	assert_false(process_locate_code(process, (uintptr_t)end_child, 1, &location));
	assert_true(process_find_code(process, (uintptr_t)end_child, 1, &location));
	assert_false(process_find_code(process, 8, 1, &location));
}

static void test_upgraded_library(void **state)
{
	g_autofree char *path = g_build_filename(*state, ODD_NAME, NULL);

	require(!geteuid(), "root, to open map_files");
	copy_shapes("so", ODD_NAME);
	start(map_odd_name);
	assert_int_equal(unlink(ODD_NAME), 0);
	copy_shapes("stripped", ODD_NAME);
	refresh();
	assert_true(is_unstripped_shapes(child_result));
	assert_string_equal(code_at(process, child_result).path, path);
}

static struct mapping mapping_of(const char *path, uint64_t address)
{
	struct stat st;

	assert_int_equal(stat(path, &st), 0);
	return (struct mapping){ address, address + PAGE, PAGE, st.st_dev, st.st_ino, path };
}

static void test_process_that_has_gone(void **state)
{
	g_autofree char *path = g_build_filename(*state, "lib.so", NULL);
	struct mapping mapping;
	struct error err;

	start(NULL);
	end_child();
	assert_int_equal(process_refresh(process, &err), -ESRCH);
	copy_shapes("so", path);
	mapping = mapping_of(path, 0x100000);
	process_add_mapping(process, &mapping, 1);
	assert_true(is_unstripped_shapes(mapping.start));

	/* Rewritten in place, it keeps its inode. */
	copy_shapes("stripped", path);
	process_add_mapping(process, &mapping, 2);
	assert_false(is_unstripped_shapes(mapping.start));
	assert_int_not_equal(process_epoch(process, 1), process_epoch(process, 2));
}

static void test_impostors_are_not_read(void **state)
{
	g_autofree char *path = g_build_filename(*state, "lib.so", NULL);
	struct mapping mapping;

	start(NULL);
	copy_shapes("so", path);
	mapping = mapping_of(path, 0x100000);
	assert_int_equal(rename(path, "moved"), 0);
	copy_shapes("so", path);
	process_add_mapping(process, &mapping, 1);
	assert_null(code_at(process, mapping.start).file);

	assert_int_equal(unlink(path), 0);
	assert_int_equal(mkfifo(path, 0600), 0);
	mapping = mapping_of(path, 0x200000);
	process_add_mapping(process, &mapping, 1);
	assert_null(code_at(process, mapping.start).file);
	assert_string_equal(code_at(process, mapping.start).path, path);
}

static void test_heap_where_a_library_was(void **state)
{
	void *library;
	struct link_map *map;
	struct location location;
	uint64_t base, lock;
	size_t size;

	(void)state;
	copy_shapes("so", "lib.so");
	library = dlopen("./lib.so", RTLD_LAZY);
	assert_non_null(library);
	assert_int_equal(dlinfo(library, RTLD_DI_LINKMAP, &map), 0);
	base = map->l_addr;
	process = process_new(cache, getpid());
	refresh();
	size = objfile_end_vaddr(code_at(process, base + PAGE).file);
	lock = base + size - 1;
	assert_true(process_locate_data(process, lock, clock_now_ns(), &location));

	/* An event may be named after its library has gone. */
	dlclose(library);
	assert_true(process_locate_data(process, lock, clock_now_ns(), &location));

	assert_ptr_equal(mmap((void *)base, size, PROT_READ,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
			 base);
	assert_false(process_locate_data(process, lock, clock_now_ns(), &location));
}

static uint64_t map_in_container(void)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "upper", "tmpfs", 0, NULL) ||
	    mount("none", "root", "overlay", 0, "lowerdir=upper:lower") || chroot("root"))
		return 0;
	return map_code("/lib.so");
}

static void test_container_on_overlayfs(void **state)
{
	struct maps_reader reader;
	struct maps_entry entry;
	struct process *gone;

	(void)state;
	assert_false(mkdir("lower", 0700) || mkdir("upper", 0700) || mkdir("root", 0700));
	copy_shapes("so", "lower/lib.so");
	start(map_in_container);
	require(child_result != 0, "to mount overlayfs in a new namespace");
	gone = process_new(cache, child);
	refresh();
	assert_true(is_unstripped_shapes(child_result));

	assert_int_equal(maps_open(&reader, child), 0);
	while (maps_next(&reader, &entry) && entry.mapping.start != child_result)
		continue;
	maps_close(&reader);
	process_free(process);
	process = gone;
	entry.mapping.path = "/lib.so";
	end_child();
	process_add_mapping(process, &entry.mapping, 1);
	assert_true(is_unstripped_shapes(child_result));
}

static size_t open_descriptors(void)
{
	g_autoptr(GArray) fds = procfs_list_ids("/proc/self/fd");

	return fds->len;
}

static void test_files_are_shared_and_released(void **state)
{
	uint64_t address = (uintptr_t)end_child, exec_ns;
	g_autoptr(GPtrArray) files = NULL;
	struct location location;
	struct process *copy;
	size_t before;

	(void)state;
	start(NULL);
	before = open_descriptors();
	refresh();
	files = process_files(process);
	assert_true(g_ptr_array_find(files, code_at(process, address).file, NULL));
	assert_int_equal(open_descriptors(), before + files->len);

	copy = process_fork(process, getpid(), clock_now_ns());
	assert_ptr_equal(code_at(copy, address).file, code_at(process, address).file);
	assert_int_equal(process_refresh(copy, NULL), 0);
	assert_int_equal(open_descriptors(), before + files->len + 1);
	process_free(copy);

	exec_ns = clock_now_ns();
	process_exec(process, exec_ns);
	assert_true(process_locate_code(process, address, exec_ns - 1, &location));
	assert_false(process_locate_code(process, address, exec_ns, &location));
	process_forget(process, exec_ns + 1);
	assert_int_equal(open_descriptors(), before);
}

static void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void exit_thread(int signal)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): no listed call ends just one thread */
	syscall(SYS_exit, signal);
}

static uint64_t start_thread(void)
{
	pthread_t thread;

	signal(SIGUSR1, exit_thread);
	strcpy(big_array, "child");
	return pthread_create(&thread, NULL, sleep_forever, NULL);
}

static void test_leader_that_has_exited(void **state)
{
	char text[6];

	(void)state;
	start(start_thread);
	assert_int_equal(tgkill(child, child, SIGUSR1), 0);
	while (process_live_tid(process) == (uint32_t)child)
		g_usleep(1000);
	assert_int_not_equal(process_live_tid(process), 0);
	assert_int_equal(process_check(child, NULL), 0);
	refresh();
	assert_string_equal(function_at(process, (uintptr_t)end_child), "end_child");
	assert_int_equal(process_read(process, (uintptr_t)big_array, text, 6), 6);
	assert_string_equal(text, "child");
}

static uint64_t map_jit_page_before_a_hole(void)
{
	char *pages =
		mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	munmap(pages + PAGE, PAGE);
	return (uintptr_t)pages;
}

static void test_anonymous_code_and_partial_reads(void **state)
{
	char buffer[100];

	(void)state;
	start(map_jit_page_before_a_hole);
	refresh();
	assert_null(code_at(process, child_result).path);
	assert_int_equal(process_read(process, child_result + PAGE - 10, buffer, 100), 10);
	assert_int_equal(process_read(process, child_result + PAGE, buffer, 100), 0);
}

static uint64_t map_shared(size_t size, off_t file_off)
{
	int fd = open("shared", O_RDWR | O_CREAT, 0600);
	void *memory = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, file_off);

	close(fd);
	return (uintptr_t)memory;
}

static uint64_t map_second_shared_page(void)
{
	return map_shared(PAGE, PAGE);
}

static void test_shared_memory(void **state)
{
	struct process *self = process_new(cache, getpid());
	uint64_t ours, id, same, other;
	const char *path;

	(void)state;
	start(map_second_shared_page);
	ours = map_shared(2 * PAGE, 0);
	assert_true(process_shared_id(process, child_result + 8, &id, &path));
	assert_true(g_str_has_suffix(path, "/shared"));
	assert_true(process_shared_id(self, ours + PAGE + 8, &same, &path));
	assert_true(process_shared_id(self, ours + 8, &other, &path));
	assert_int_equal(id, same);
	assert_int_not_equal(id, other);
	assert_false(process_shared_id(process, (uintptr_t)big_array, &id, &path));
	process_free(self);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_code_and_data),	   TEST(test_unknown_code_is_looked_for),
		TEST(test_upgraded_library),	   TEST(test_process_that_has_gone),
		TEST(test_impostors_are_not_read), TEST(test_heap_where_a_library_was),
		TEST(test_container_on_overlayfs), TEST(test_files_are_shared_and_released),
		TEST(test_leader_that_has_exited), TEST(test_anonymous_code_and_partial_reads),
		TEST(test_shared_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
