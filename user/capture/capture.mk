# The names of the system calls, from the kernel's headers, as array initialisers.
$(BUILD)/syscall_names.h:
	$(call say,GEN,$@)
	@mkdir -p $(@D)
	$(Q)echo '#include <asm/unistd.h>' | $(CC) -dM -E - | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' | sort > $@

$(BUILD)/user/capture/waits.o: $(BUILD)/syscall_names.h
