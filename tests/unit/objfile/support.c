#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

char *shapes_path(const char *suffix)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *directory = g_path_get_dirname(self);

	return g_strdup_printf("%s/shapes.%s", directory, suffix);
}

struct objfile *open_path(const char *path)
{
	struct objfile *file = NULL;
	struct error err;

	if (objfile_open(file_open_regular(AT_FDCWD, path), path, &file, &err))
		fail_msg("%s", err.message);
	return file;
}

struct objfile *open_shapes(const char *suffix)
{
	g_autofree char *path = shapes_path(suffix);

	return open_path(path);
}

char *library_path(const char *soname)
{
	g_autofree char *command = g_strconcat("cc -print-file-name=", soname, NULL);
	char *path = NULL;

	assert_true(g_spawn_command_line_sync(command, &path, NULL, NULL, NULL));
	return g_strchomp(path);
}

int shapes_setup(void **state)
{
	*state = open_shapes("so");
	return 0;
}

int shapes_teardown(void **state)
{
	objfile_unref(*state);
	return 0;
}

static const struct symbol *find(const struct symbol *symbols, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(symbols[i].name, name))
			return &symbols[i];
	fail_msg("no symbol %s", name);
	abort();
}

const struct symbol *function_named(struct objfile *file, const char *name)
{
	size_t count;
	const struct symbol *functions = objfile_functions(file, &count);

	return find(functions, count, name);
}

uint64_t mark_named(struct objfile *file, const char *name)
{
	size_t count;
	const struct symbol *variables = objfile_variables(file, &count);

	return find(variables, count, name)->vaddr;
}

GHashTable *objdump(const char *path)
{
	const char *argv[] = { "objdump", "-d", "--no-show-raw-insn", path, NULL };
	GHashTable *insns = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autofree char *listing = NULL;
	char *rest;

	assert_true(g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL,
				 &listing, NULL, NULL, NULL));
	for (char *line = strtok_r(listing, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		uint64_t vaddr = strtoull(line, &line, 16);

		if (line[0] == ':' && line[1] == '\t')
			g_hash_table_insert(insns, GSIZE_TO_POINTER(vaddr), g_strdup(line + 2));
	}
	assert_true(g_hash_table_size(insns) > 0);
	return insns;
}
