/* Whether a pid names a process that can be traced, and if not, what it does name. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "target/process.h"
#include "target/procfs.h"

static bool is_32_bit(uint32_t tid)
{
	int fd = file_open_regular(AT_FDCWD, procfs_path(tid, "exe").text);
	unsigned char ident[EI_NIDENT] = { 0 };

	if (fd < 0)
		return false;
	file_read_at(fd, ident, sizeof(ident), 0);
	close(fd);
	return ident[EI_CLASS] == ELFCLASS32;
}

int process_check(uint32_t pid, struct error *err)
{
	struct task_status status;
	uint32_t tid;

	if (!procfs_status(pid, &status))
		return error_set(err, ESRCH,
				 "there is no process %u; find the pid with ps or pidof", pid);
	if (status.pid == (uint32_t)getpid())
		return error_set(err, EINVAL,
				 "%u is lockbpf itself; give the pid of another process", pid);
	if (status.pid != pid)
		return error_set(err, EINVAL, "%u is a thread of process %u; use -p %u", pid,
				 status.pid, status.pid);
	if (procfs_is_kernel_thread(pid))
		return error_set(err, EINVAL,
				 "%u is a kernel thread; give the pid of a user process", pid);
	tid = procfs_live_tid(pid);
	if (!tid)
		return error_set(
			err, ESRCH,
			"process %u has exited and is a zombie; give the pid of a running one",
			pid);
	if (is_32_bit(tid))
		return error_set(err, ENOEXEC,
				 "process %u is 32-bit; lockbpf traces only x86-64 programs", pid);
	return 0;
}
