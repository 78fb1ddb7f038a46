# `make lint`: the formatter and the linters, on all code. clang-tidy also stands in for a second
# compiler, since it reports clang's warnings.

C_FILES = $(shell find bpf include user tests scripts docs -name '*.[ch]' -o -name '*.cc')
SHELL_SCRIPTS = $(shell grep -rlE '^\#!.*(ba)?sh$$' scripts tests .ci)
TIDY = $(patsubst %,$(BUILD)/%.tidy,$(filter-out %.h,$(C_FILES)))

.PHONY: lint format

lint: $(TIDY)
	$(Q)clang-format --dry-run --Werror $(C_FILES)
	$(Q)flake8 scripts tests
	$(Q)mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy scripts
	$(Q)shellcheck $(SHELL_SCRIPTS)

format:
	$(Q)clang-format -i $(C_FILES)

TIDY_FLAGS = -std=gnu11 $(ALL_CPPFLAGS) -Itests/programs $(WARNINGS)
$(BUILD)/bpf/%.tidy: TIDY_FLAGS = $(BPF_CFLAGS)
$(BUILD)/%.cc.tidy: TIDY_FLAGS = -std=c++20 -Itests/programs $(WARNINGS)

$(BUILD)/%.tidy: % .clang-tidy $(wildcard bpf/*.h include/*.h user/*/*.h) \
		$(BUILD)/lockbpf.skel.h $(BUILD)/syscall_names.h
	$(call say,TIDY,$<)
	@mkdir -p $(@D)
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) > $@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@
