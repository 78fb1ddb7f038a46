/* Headers and symbols, of sound files and of hostile ones. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "objfile/placement.h"
#include "support.h"

static void test_identity(void **state)
{
	struct objfile *stripped = open_shapes("stripped");
	uint32_t crc;

	assert_string_equal(objfile_build_id(*state), "0123abcd");
	assert_string_equal(objfile_soname(*state), "libshapes.so.1");
	assert_null(objfile_debuglink(*state, &crc));
	assert_string_equal(objfile_debuglink(stripped, &crc), "shapes.debug");
	assert_true(objfile_has_section(*state, ".symtab"));
	assert_false(objfile_has_section(stripped, ".symtab"));
	objfile_unref(stripped);
}

static void test_addresses(void **state)
{
	const struct symbol *data = function_named(*state, "in_data");
	uint64_t lock = mark_named(*state, "big_lock"), file_off, vaddr;
	uint8_t byte;

	assert_true(objfile_file_off_of(*state, data->vaddr, &file_off));
	assert_int_equal(pread(objfile_fd(*state), &byte, 1, file_off), 1);
	assert_int_equal(byte, 0xc3);
	assert_true(objfile_vaddr_of(*state, file_off, &vaddr));
	assert_int_equal(vaddr, data->vaddr);

	assert_false(objfile_file_off_of(*state, lock + 65535, &file_off));
	assert_true(objfile_is_data(*state, lock + 65535));
	assert_false(objfile_is_data(*state, objfile_end_vaddr(*state)));
	assert_false(objfile_is_data(*state, function_named(*state, "spins")->vaddr));
}

static void test_symbols_cover_and_never_guess(void **state)
{
	const struct symbol *inner = function_named(*state, "side_door");
	uint64_t lock = mark_named(*state, "big_lock"), gap = mark_named(*state, "gap");

	assert_string_equal(objfile_function_at(*state, inner->vaddr - 1)->name, "has_side_door");
	assert_string_equal(objfile_function_at(*state, inner->vaddr)->name, "side_door");
	assert_string_equal(objfile_function_at(*state, gap - 1)->name, "aliased");
	assert_null(objfile_function_at(*state, gap));
	assert_null(objfile_function_at(*state, function_named(*state, "sizeless")->vaddr));
	assert_string_equal(objfile_variable_at(*state, lock + 65535)->name, "big_lock");
	assert_null(objfile_variable_at(*state, lock + 65536));
}

static void test_each_function_is_listed_once(void **state)
{
	size_t count, found = 0;
	const struct symbol *functions = objfile_functions(*state, &count);

	for (size_t i = 0; i < count; i++) {
		assert_string_not_equal(functions[i].name, "imported");
		found += !strcmp(functions[i].name, "spins");
	}
	assert_int_equal(found, 1);
}

static void test_stripped_and_debug_files(void **state)
{
	const struct symbol *cold = function_named(*state, "with_cold.cold");
	struct objfile *stripped = open_shapes("stripped"), *debug = open_shapes("debug");
	uint64_t start, end;

	assert_null(objfile_function_at(stripped, cold->vaddr));
	assert_true(objfile_code_range(stripped, cold->vaddr + 1, &start, &end));
	assert_int_equal(start, cold->vaddr);
	assert_int_equal(end, cold->vaddr + cold->size);
	assert_false(objfile_code_range(stripped, mark_named(*state, "gap"), &start, &end));

	assert_string_equal(objfile_build_id(debug), "0123abcd");
	assert_string_equal(objfile_function_at(debug, cold->vaddr)->name, cold->name);
	assert_int_equal(mark_named(debug, "big_lock"), mark_named(*state, "big_lock"));
	objfile_unref(stripped);
	objfile_unref(debug);
}

static GBytes *shapes_bytes(void)
{
	g_autofree char *path = shapes_path("so");
	char *contents;
	size_t size;

	assert_true(g_file_get_contents(path, &contents, &size, NULL));
	return g_bytes_new_take(contents, size);
}

static int file_holding(const void *contents, size_t size)
{
	int fd = memfd_create("elf", MFD_CLOEXEC);

	assert_int_equal(write(fd, contents, size), size);
	return fd;
}

static void test_other_files_are_refused(void **state)
{
	g_autoptr(GBytes) bytes = shapes_bytes();
	Elf64_Ehdr header = *(const Elf64_Ehdr *)g_bytes_get_data(bytes, NULL);
	struct objfile *file;
	struct error err;

	(void)state;
	assert_int_equal(objfile_open(file_holding("#!/bin/sh\n", 10), "x", &file, &err), -ENOEXEC);
	assert_string_equal(err.message, "cannot read x: it is not an ELF file");
	assert_int_equal(objfile_open(open("/", O_RDONLY), "x", &file, &err), -EINVAL);
	header.e_machine = EM_AARCH64;
	assert_int_equal(objfile_open_memory(&header, sizeof(header), "x", &file, &err), -ENOEXEC);
	assert_string_equal(err.message, "cannot read x: it is not for x86-64");
}

/* Asks everything of @file. Returns how many of its functions can be probed. */
static size_t exercise(struct objfile *file)
{
	size_t count, exit_count, placed = 0;
	const struct symbol *functions = objfile_functions(file, &count);

	for (size_t i = 0; i < count; i++) {
		struct placement entry, *exits;
		struct call_target target;

		objfile_variable_at(file, functions[i].vaddr);
		objfile_unwind_rule(file, functions[i].vaddr + 5);
		placement_call_target(file, functions[i].vaddr + 11, &target);
		if (!placement_exits(file, &functions[i], &exits, &exit_count, NULL))
			g_free(exits);
		if (placement_entry(file, &functions[i], 0, &entry, NULL))
			continue;
		assert_true(entry.vaddr - functions[i].vaddr < functions[i].size);
		placed++;
	}
	return placed;
}

static void test_file_that_shrinks_while_open(void **state)
{
	g_autoptr(GBytes) bytes = shapes_bytes();

	assert_true(exercise(*state) > 0);
	for (int symbols_first = 0; symbols_first < 2; symbols_first++) {
		int fd = file_holding(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
		struct objfile *file;

		assert_int_equal(objfile_open(fd, "x", &file, NULL), 0);
		if (symbols_first)
			function_named(file, "spins");
		assert_int_equal(ftruncate(fd, 0), 0);
		assert_int_equal(exercise(file), 0);
		objfile_unref(file);
	}
}

static void test_tables_of_a_terabyte_are_not_read(void **state)
{
	const uint64_t terabyte = UINT64_C(1) << 40;
	size_t size;
	g_autofree char *image = g_bytes_unref_to_data(shapes_bytes(), &size);
	Elf64_Ehdr *header = (Elf64_Ehdr *)image;
	Elf64_Shdr *sections = (Elf64_Shdr *)(image + header->e_shoff);
	struct objfile *file;
	int fd;

	for (size_t i = 0; i < header->e_shnum; i++)
		if (i != header->e_shstrndx)
			sections[i].sh_size = terabyte / 2;
	fd = file_holding(image, size);
	assert_int_equal(ftruncate(fd, terabyte), 0);
	assert_int_equal(objfile_open(dup(fd), "x", &file, NULL), 0);
	assert_int_equal(exercise(file), 0);
	assert_int_equal(objfile_unwind_rule(file, mark_named(*state, "framed.based")).type,
			 UNWIND_NO_CFI);
	objfile_unref(file);

	/* A count of 0 means that the true one is the size of section 0. */
	header->e_shnum = 0;
	sections[0].sh_size = UINT32_MAX;
	assert_int_equal(pwrite(fd, image, size, 0), size);
	assert_int_equal(objfile_open(fd, "x", &file, NULL), -ENOEXEC);
}

static void test_damaged_files(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GBytes) bytes = shapes_bytes();
	size_t size = g_bytes_get_size(bytes), placed = 0;

	(void)state;
	for (int round = 0; round < 300; round++) {
		g_autofree uint8_t *image = g_memdup2(g_bytes_get_data(bytes, NULL), size);
		struct objfile *file;

		for (int i = 0; i < 40; i++)
			image[g_rand_int_range(random, 0, size)] = g_rand_int(random);
		if (objfile_open(file_holding(image, size), "x", &file, NULL))
			continue;
		placed += exercise(file);
		objfile_unref(file);
	}
	assert_true(placed > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_identity),
		cmocka_unit_test(test_addresses),
		cmocka_unit_test(test_symbols_cover_and_never_guess),
		cmocka_unit_test(test_each_function_is_listed_once),
		cmocka_unit_test(test_stripped_and_debug_files),
		cmocka_unit_test(test_other_files_are_refused),
		cmocka_unit_test(test_file_that_shrinks_while_open),
		cmocka_unit_test(test_tables_of_a_terabyte_are_not_read),
		cmocka_unit_test(test_damaged_files),
	};

	return cmocka_run_group_tests(tests, shapes_setup, shapes_teardown);
}
