/* Names must be the same with debug info and without, so only exported symbols are relied on. */
#include "capture/runtime_variables.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "glibc_locks.h"

#define GLIBC_MUTEX_BYTES 40
#define GLIBC_FILE_LOCK_OFFSET 0x88 /* of FILE's _lock, a pointer */
#define OMP_CRITICAL_PREFIX ".gomp_critical_user_"

/* In the order of their places in _rtld_global. A static program has a variable for each. */
static const char *const loader_locks[] = { "_dl_load_lock", "_dl_load_write_lock",
					    "_dl_load_tls_lock" };

static bool read_initial(const struct objfile *file, uint64_t vaddr, void *value, size_t size)
{
	uint64_t file_off;

	return objfile_file_off_of(file, vaddr, &file_off) &&
	       file_read_at(objfile_fd(file), value, size, file_off) == size;
}

static bool is_recursive_mutex(const struct objfile *file, uint64_t vaddr)
{
	const struct glibc_mutex fresh = { .kind = MUTEX_RECURSIVE };
	struct glibc_mutex mutex;

	return read_initial(file, vaddr, &mutex, sizeof(mutex)) &&
	       !memcmp(&mutex, &fresh, sizeof(mutex));
}

/* The layout of _rtld_global changes with each glibc, but these mutexes are always in a row. */
static const char *rtld_lock_name(const struct location *at)
{
	size_t before = 0;

	if (!is_recursive_mutex(at->file, at->vaddr))
		return NULL;
	while (before < G_N_ELEMENTS(loader_locks) &&
	       is_recursive_mutex(at->file, at->vaddr - (before + 1) * GLIBC_MUTEX_BYTES))
		before++;
	if (before == G_N_ELEMENTS(loader_locks) ||
	    (!before && !is_recursive_mutex(at->file, at->vaddr + GLIBC_MUTEX_BYTES)))
		return NULL;
	return loader_locks[before];
}

static const char *loader_lock_name(const struct location *at, const struct symbol *variable)
{
	if (!strcmp(variable->name, "_rtld_global") || !strcmp(variable->name, "_rtld_local"))
		return rtld_lock_name(at);
	for (size_t i = 0; i < G_N_ELEMENTS(loader_locks); i++) {
		if (!strcmp(variable->name, loader_locks[i]))
			return loader_locks[i];
	}
	return NULL;
}

/* "stdout", if that FILE of glibc's points at this lock. */
static char *stream_name(const struct location *at)
{
	const struct symbol *variables;
	size_t count;

	variables = objfile_variables(at->file, &count);
	for (size_t i = 0; i < count; i++) {
		char stream[sizeof("stdout")];
		uint64_t lock;

		if (sscanf(variables[i].name, "_IO_2_1_%6[a-z]_", stream) == 1 &&
		    read_initial(at->file, variables[i].vaddr + GLIBC_FILE_LOCK_OFFSET, &lock,
				 sizeof(lock)) &&
		    lock == at->vaddr)
			return g_strdup(stream);
	}
	return NULL;
}

bool runtime_variables_describe(struct catalog *catalog, const struct location *at,
				const struct symbol *variable, struct lock_ref *lock)
{
	g_autofree char *name = NULL;
	const char *loader;

	if (variable ? g_str_has_prefix(variable->name, "_IO_stdfile_") : is_libc_path(at->path)) {
		name = stream_name(at);
		lock->kind = name ? LOCK_STDIO : LOCK_NONE;
	} else if (!variable) {
		return false;
	} else if (!strcmp(variable->name, "_PyRuntime")) {
		/* Its only mutexes and conditions are the GIL's. */
		name = g_strdup("GIL");
		lock->kind = LOCK_PYTHON_GIL;
		lock->id -= at->vaddr - variable->vaddr;
	} else if (g_str_has_prefix(variable->name, OMP_CRITICAL_PREFIX)) {
		name = g_strdup_printf("omp critical(%s)",
				       variable->name + strlen(OMP_CRITICAL_PREFIX));
		lock->kind = LOCK_OMP_CRITICAL;
	} else if ((loader = loader_lock_name(at, variable))) {
		name = g_strdup(loader + strlen("_"));
		lock->kind = LOCK_LOADER;
	}
	if (name)
		lock->name = catalog_string(catalog, name);
	return name;
}
