#include "probe/features.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/uprobes.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

bool feature_has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

int feature_require_privilege(struct error *err)
{
	if (feature_has_capability(CAP_SYS_ADMIN) ||
	    (feature_has_capability(CAP_BPF) && feature_has_capability(CAP_PERFMON)))
		return 0;
	return error_set(
		err, EPERM,
		"cannot trace without privilege; run lockbpf with sudo, or give it the capabilities that lockbpf(1) lists");
}

int feature_require_btf(struct error *err)
{
	if (!access(KERNEL_BTF, R_OK))
		return 0;
	return error_set(err, errno,
			 "cannot read the kernel's BTF, " KERNEL_BTF
			 ": %m; mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF");
}

int feature_empty_program(void)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);

	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", return_zero,
			     G_N_ELEMENTS(return_zero), &options);
}

bool feature_uprobe_multi(void)
{
	int program = feature_empty_program();
	const uint64_t zero = 0;
	bool works;

	if (program < 0)
		return false;
	/*
	 * A directory cannot be probed, so neither call attaches anything. A kernel that knows the
	 * link gets as far as saying so. Before commit 46ba0e49b642 its pid filter matched only one
	 * thread; the same commit began to refuse a negative pid.
	 */
	works = uprobe_multi_link(program, "/", &zero, &zero, 1, getpid()) == -EBADF &&
		uprobe_multi_link(program, "/", &zero, &zero, 1, -1) == -EINVAL;
	close(program);
	return works;
}
