#include "fixture.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"

#define HANG_SECONDS 300

int fixture_set_up(void **state)
{
	struct fixture *fixture = *state = g_new0(struct fixture, 1);

	alarm(HANG_SECONDS);
	g_unsetenv("DEBUGINFOD_URLS");
	fixture->directory = g_dir_make_tmp("lockbpf-symbols-XXXXXX", NULL);
	fixture->root_fd = open(fixture->directory, O_PATH | O_CLOEXEC);
	fixture->catalog = catalog_new();
	return fixture->root_fd < 0;
}

static void close_file(struct fixture *fixture)
{
	g_clear_pointer(&fixture->symbolizer, symbolizer_free);
	g_clear_pointer(&fixture->file, objfile_unref);
}

int fixture_tear_down(void **state)
{
	struct fixture *fixture = *state;

	close_file(fixture);
	fixture_run(fixture, "rm -r \"$PWD\"");
	catalog_free(fixture->catalog);
	close(fixture->root_fd);
	g_free(fixture->directory);
	g_free(fixture);
	return 0;
}

char *fixture_output(struct fixture *fixture, const char *format, ...)
{
	g_autofree char *sources = g_canonicalize_filename("tests/programs/symbols", NULL);
	g_auto(GStrv) env = g_environ_setenv(g_get_environ(), "SOURCES", sources, true);
	char *output;
	va_list arguments;
	int status;

	va_start(arguments, format);
	g_autofree char *script = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	assert_true(g_spawn_sync(fixture->directory, (char *[]){ "/bin/sh", "-ec", script, NULL },
				 env, G_SPAWN_DEFAULT, NULL, NULL, &output, NULL, &status, NULL));
	if (status)
		fail_msg("%s", script);
	return output;
}

void fixture_open(struct fixture *fixture, const char *name)
{
	g_autofree char *path = g_strconcat("/", name, NULL);

	close_file(fixture);
	assert_int_equal(
		objfile_open(file_open_regular(fixture->root_fd, path), path, &fixture->file, NULL),
		0);
	fixture->symbolizer = symbolizer_new(fixture->catalog, &(struct symbolizer_options){ 0 });
	symbolizer_prepare(fixture->symbolizer, fixture->file, fixture->root_fd);
}

static uint64_t take_address(char *text)
{
	uint64_t vaddr = g_ascii_strtoull(text, NULL, 16);

	g_free(text);
	assert_int_not_equal(vaddr, 0);
	return vaddr;
}

uint64_t fixture_symbol(struct fixture *fixture, const char *name, const char *symbol)
{
	return take_address(fixture_output(fixture, "nm %s | grep ' %s$'", name, symbol));
}

uint64_t fixture_lock_call(struct fixture *fixture, const char *name, const char *function)
{
	return take_address(fixture_output(
		fixture,
		"objdump -dC --no-show-raw-insn %s | awk '/^[0-9a-f]+ </ { inside = /%s/ } "
		"after { print $1; exit } inside && /call.*pthread_mutex_lock/ { after = 1 }'",
		name, function));
}

char *fixture_functions(struct fixture *fixture, uint64_t vaddr)
{
	GString *text = g_string_new(NULL);
	size_t count;
	const struct frame *const *frames =
		symbolizer_frames(fixture->symbolizer, fixture->file, vaddr, true, &count);

	for (size_t i = 0; i < count; i++) {
		assert_int_equal(frames[i]->type, i + 1 < count ? FRAME_INLINED : FRAME_NATIVE);
		assert_int_equal(frames[i]->offset, vaddr);
		assert_string_equal(frames[i]->module->path, objfile_path(fixture->file));
		g_string_append_printf(text, "%s%s", i ? " < " : "", frames[i]->function ?: "?");
	}
	return g_string_free(text, false);
}
