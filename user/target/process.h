/*
 * A target process and what it has mapped, now and in the recent past: events are named some time
 * after they happen, when a library may have been unloaded or the process may be gone.
 *
 * Pids are as lockbpf's own PID namespace numbers them, and times are clock_now_ns().
 */
#pragma once

#include <glib.h>

#include "objfile/objfile.h"
#include "target/file_cache.h"
#include "target/maps.h"

/* The pointers hold until process_forget() passes the mapping's end, or process_free(). */
struct location {
	struct objfile *file; /* NULL in anonymous memory, or a file that cannot be read as ELF */
	uint64_t vaddr;
	const char *path; /* NULL in anonymous memory */
};

struct process;

/*
 * Whether @pid can be traced. Explains a pid that does not exist, a thread id, a kernel thread, a
 * zombie, a 32-bit process and lockbpf itself.
 */
int process_check(uint32_t pid, struct error *err);

/* Knows no mappings yet. Works for a process that has gone. */
struct process *process_new(struct file_cache *cache, uint32_t pid);
/* Starts with what @parent had mapped at @time_ns. */
struct process *process_fork(const struct process *parent, uint32_t pid, uint64_t time_ns);
void process_free(struct process *process);

uint32_t process_pid(const struct process *process);
/* The pid that it knows itself by, and its real user. As last read. */
uint32_t process_inner_pid(const struct process *process);
uint32_t process_uid(const struct process *process);
/* A thread that still has the address space: the leader, unless it has exited. 0 if none. */
uint32_t process_live_tid(struct process *process);
/* An O_PATH descriptor of its root directory, owned by the process; -1 if it had gone. */
int process_root_fd(struct process *process);

/* Reads /proc/PID/maps. Mappings that are new count from the beginning, or the last exec. */
int process_refresh(struct process *process, struct error *err);
/* Adds a mapping made at @time_ns, and opens its file while that is still possible. */
void process_add_mapping(struct process *process, const struct mapping *mapping, uint64_t time_ns);
/* Ends every mapping made before @time_ns. */
void process_exec(struct process *process, uint64_t time_ns);
/* Drops the mappings that ended before @time_ns. */
void process_forget(struct process *process, uint64_t time_ns);

/*
 * Changes whenever a file's code is replaced by other code, by exec or at the same addresses. What
 * was learnt about an address holds while this stays the same. Quick.
 */
uint32_t process_epoch(const struct process *process, uint64_t time_ns);

/* False unless @address was executable at @time_ns. */
bool process_locate_code(struct process *process, uint64_t address, uint64_t time_ns,
			 struct location *location);
/* The same, but rereads the mappings, at a bounded rate, if it knows of no code there. */
bool process_find_code(struct process *process, uint64_t address, uint64_t time_ns,
		       struct location *location);
/* False unless @address was in the static storage of a mapped file at @time_ns. */
bool process_locate_data(struct process *process, uint64_t address, uint64_t time_ns,
			 struct location *location);
/*
 * If @address is in shared memory: an id for that byte which is the same in every process, and
 * the name of the object. Rereads the mappings, at a bounded rate, if it knows of none there.
 */
bool process_shared_id(struct process *process, uint64_t address, uint64_t *id, const char **path);

/* The distinct files with code mapped now, as struct objfile *. The caller frees the array alone.
 */
GPtrArray *process_files(struct process *process);

/* Reads its memory without stopping it. Returns how many bytes, from the start, could be read. */
size_t process_read(struct process *process, uint64_t address, void *buffer, size_t size);
