/* A process as /proc shows it. The history of its code is kept by code_map.c. */
#include "target/process.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/code_map.h"
#include "target/procfs.h"

/* Reading the maps file holds up the target's mmap(), so a kind of rereading gets 1% of the time.
 */
#define REREAD_PAUSE_FACTOR 100
/* An unmapping is not reported, so shared mappings are trusted for only so long. */
#define SHARED_LIFETIME_NS NS_PER_S

struct process {
	struct file_cache *cache;
	uint32_t pid, inner_pid, uid;
	uint32_t tid; /* the thread that was last found alive */
	int root_fd;
	struct code_map *code;

	GArray *shared; /* struct mapping, by address, with GRefString paths; never changed */
	uint64_t shared_read_ns;
	uint64_t code_due_ns, shared_due_ns; /* when each may be reread */
};

static void clear_shared(void *element)
{
	g_ref_string_release((char *)((struct mapping *)element)->path);
}

static GArray *shared_new(void)
{
	GArray *shared = g_array_new(false, false, sizeof(struct mapping));

	g_array_set_clear_func(shared, clear_shared);
	return shared;
}

uint32_t process_live_tid(struct process *process)
{
	if (!procfs_is_live_thread(process->pid, process->tid))
		process->tid = procfs_live_tid(process->pid);
	return process->tid;
}

/* Rereads what a process can change about itself. If it has gone, the last values stay. */
static void update_identity(struct process *process)
{
	struct task_status status;
	int root_fd;

	if (!process_live_tid(process))
		return;
	if (procfs_status(process->tid, &status)) {
		process->inner_pid = status.inner_pid;
		process->uid = status.uid;
	}
	root_fd = open(procfs_path(process->tid, "root").text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return;
	if (process->root_fd < 0) {
		process->root_fd = root_fd;
		return;
	}
	/* The descriptor keeps its number, since callers may have noted it. */
	dup3(root_fd, process->root_fd, O_CLOEXEC);
	close(root_fd);
}

struct process *process_new(struct file_cache *cache, uint32_t pid)
{
	struct process *process = g_new(struct process, 1);

	*process = (struct process){
		.cache = cache,
		.pid = pid,
		.inner_pid = pid,
		.tid = pid,
		.root_fd = -1,
		.code = code_map_new(),
		.shared = shared_new(),
	};
	update_identity(process);
	return process;
}

struct process *process_fork(const struct process *parent, uint32_t pid, uint64_t time_ns)
{
	struct process *child = g_new(struct process, 1);

	*child = (struct process){
		.cache = parent->cache,
		.pid = pid,
		.inner_pid = pid,
		.tid = pid,
		.uid = parent->uid,
		.root_fd = fcntl(parent->root_fd, F_DUPFD_CLOEXEC, 0),
		.code = code_map_copy(parent->code, time_ns),
		.shared = g_array_ref(parent->shared),
	};
	update_identity(child);
	return child;
}

void process_free(struct process *process)
{
	if (!process)
		return;
	if (process->root_fd >= 0)
		close(process->root_fd);
	code_map_free(process->code);
	g_array_unref(process->shared);
	g_free(process);
}

uint32_t process_pid(const struct process *process)
{
	return process->pid;
}

uint32_t process_inner_pid(const struct process *process)
{
	return process->inner_pid;
}

uint32_t process_uid(const struct process *process)
{
	return process->uid;
}

int process_root_fd(struct process *process)
{
	return process->root_fd;
}

/* Memory that has an inode, but that a JIT uses as it would anonymous memory. */
static bool is_memory(const struct mapping *mapping)
{
	static const char *const prefixes[] = { "/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage",
						"[anon_shmem:" };

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(mapping->path, prefixes[i]))
			return true;
	return !mapping->inode;
}

/* @found: it was made at some time before @time_ns. */
static void add_code(struct process *process, const struct mapping *mapping, uint64_t time_ns,
		     bool found)
{
	struct cached_file *file =
		file_cache_open(process->cache, mapping, process->tid, process->root_fd);

	if (!file && is_memory(mapping))
		code_map_add_anonymous(process->code, mapping->start, mapping->end, time_ns);
	else if (found)
		code_map_add_found(process->code, mapping, file, time_ns);
	else
		code_map_add_file(process->code, mapping, file, time_ns);
}

void process_add_mapping(struct process *process, const struct mapping *mapping, uint64_t time_ns)
{
	g_autofree char *path = g_strdup(mapping->path ?: "");
	struct mapping trimmed = *mapping;

	if (mapping->start >= mapping->end)
		return;
	maps_trim_deleted(path);
	trimmed.path = path;
	if (mapping->inode)
		process_live_tid(process);
	else
		trimmed.file_off = 0; /* a perf record may have the address there */
	add_code(process, &trimmed, time_ns, false);
}

/* Takes in the shared mappings and, @with_code, the executable ones. */
static int read_maps(struct process *process, bool with_code)
{
	g_autoptr(GArray) shared = shared_new();
	uint64_t start_ns = clock_now_ns();
	struct maps_reader reader;
	struct maps_entry entry;
	bool is_empty = true;
	int ret = process->tid ? maps_open(&reader, process->tid) : -ESRCH;

	if (ret)
		return ret;
	for (; maps_next(&reader, &entry); is_empty = false) {
		if (with_code && entry.executable &&
		    !code_map_confirm(process->code, &entry.mapping, start_ns))
			add_code(process, &entry.mapping, start_ns, true);
		if (entry.shared) {
			entry.mapping.path = g_ref_string_new_intern(entry.mapping.path);
			g_array_append_val(shared, entry.mapping);
		}
	}
	maps_close(&reader);
	/* The list stops short, with no error, if the process exits meanwhile. */
	if (is_empty || !process_live_tid(process))
		return -ESRCH;
	if (with_code)
		code_map_sweep(process->code, start_ns);
	g_array_unref(process->shared);
	process->shared = g_steal_pointer(&shared);
	process->shared_read_ns = start_ns;
	return 0;
}

static void reread_if_due(struct process *process, bool with_code, uint64_t *due_ns)
{
	uint64_t now_ns = clock_now_ns(), cpu_ns;

	if (now_ns < *due_ns)
		return;
	cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	process_live_tid(process);
	read_maps(process, with_code);
	cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	*due_ns = now_ns + cpu_ns * REREAD_PAUSE_FACTOR;
}

int process_refresh(struct process *process, struct error *err)
{
	int ret;

	update_identity(process);
	ret = read_maps(process, true);
	if (ret == -ESRCH || ret == -ENOENT)
		return error_set(err, ESRCH, "process %u has exited", process->pid);
	if (ret)
		return error_set(err, -ret, "cannot read the mappings of process %u: %s%s",
				 process->pid, g_strerror(-ret),
				 ret == -EACCES ? "; run as root, or with CAP_SYS_PTRACE" : "");
	return 0;
}

void process_exec(struct process *process, uint64_t time_ns)
{
	code_map_exec(process->code, time_ns);
	process->shared_read_ns = process->code_due_ns = process->shared_due_ns = 0;
	update_identity(process);
}

void process_forget(struct process *process, uint64_t time_ns)
{
	code_map_forget(process->code, time_ns);
}

uint32_t process_epoch(const struct process *process, uint64_t time_ns)
{
	return code_map_epoch(process->code, time_ns);
}

static bool locate(const struct region *region, uint64_t address, struct location *location)
{
	if (!region)
		return false;
	*location = (struct location){
		.file = cached_file_objfile(region->file),
		.vaddr = address - region->bias,
		.path = region->mapping.path,
	};
	return true;
}

bool process_locate_code(struct process *process, uint64_t address, uint64_t time_ns,
			 struct location *location)
{
	if (locate(code_map_find_code(process->code, address, time_ns), address, location))
		return true;
	*location = (struct location){ .vaddr = address };
	return code_map_is_anonymous(process->code, address, time_ns);
}

bool process_find_code(struct process *process, uint64_t address, uint64_t time_ns,
		       struct location *location)
{
	if (process_locate_code(process, address, time_ns, location))
		return true;
	reread_if_due(process, true, &process->code_due_ns);
	return process_locate_code(process, address, time_ns, location);
}

/*
 * Nothing reports that a library was unloaded and a heap or a stack took its place. It shows in
 * that the library's ELF header has gone while @address can still be read.
 */
static bool is_built_over(struct process *process, const struct region *region, uint64_t address)
{
	char magic[SELFMAG] = "";
	uint64_t header;

	if (!objfile_vaddr_of(cached_file_objfile(region->file), 0, &header))
		return false;
	process_read(process, region->bias + header, magic, SELFMAG);
	return memcmp(magic, ELFMAG, SELFMAG) != 0 && process_read(process, address, magic, 1);
}

bool process_locate_data(struct process *process, uint64_t address, uint64_t time_ns,
			 struct location *location)
{
	const struct region *region = code_map_find_data(process->code, address, time_ns);

	if (region && region->ended_ns == STILL_MAPPED && time_ns > region->seen_ns &&
	    is_built_over(process, region, address))
		return false;
	return locate(region, address, location);
}

static int compare_address_to_mapping(const void *key, const void *element)
{
	const struct mapping *mapping = element;
	uint64_t address = *(const uint64_t *)key;

	return (address >= mapping->end) - (address < mapping->start);
}

static const struct mapping *find_shared(const struct process *process, uint64_t address)
{
	if (!process->shared->len)
		return NULL;
	return bsearch(&address, process->shared->data, process->shared->len,
		       sizeof(struct mapping), compare_address_to_mapping);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 32);
}

bool process_shared_id(struct process *process, uint64_t address, uint64_t *id, const char **path)
{
	const struct mapping *mapping = find_shared(process, address);

	if (!mapping || clock_now_ns() - process->shared_read_ns > SHARED_LIFETIME_NS) {
		reread_if_due(process, false, &process->shared_due_ns);
		mapping = find_shared(process, address);
	}
	if (!mapping)
		return false;
	/* A System V segment shows its id as its inode, on the device of other shared memory. */
	*id = mix(g_str_has_prefix(mapping->path, "/SYSV"), mapping->device << 1);
	*id = mix(mix(*id, mapping->inode), address - mapping->start + mapping->file_off);
	*path = mapping->path;
	return true;
}

GPtrArray *process_files(struct process *process)
{
	GPtrArray *files = g_ptr_array_new();
	size_t count;
	const struct region *regions = code_map_regions(process->code, &count);

	for (size_t i = 0; i < count; i++) {
		struct objfile *file = cached_file_objfile(regions[i].file);

		if (file && regions[i].mapping.inode && regions[i].ended_ns == STILL_MAPPED &&
		    !g_ptr_array_find(files, file, NULL))
			g_ptr_array_add(files, file);
	}
	return files;
}

size_t process_read(struct process *process, uint64_t address, void *buffer, size_t size)
{
	struct iovec local = { buffer, size }, remote = { (void *)address, size };
	ssize_t got = process_vm_readv(process->pid, &local, 1, &remote, 1, 0);

	if (got < 0 && errno == ESRCH && process_live_tid(process))
		got = process_vm_readv(process->tid, &local, 1, &remote, 1, 0);
	return MAX(got, 0);
}
