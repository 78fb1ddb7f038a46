# Each event passes through a dozen small functions in as many files, so they are optimised as one.
# GCC's linker plug-in sees to the rest. `make LTO=` turns it off.
LTO ?= $(if $(SANITIZE)$(findstring clang,$(shell $(CC) --version)),,\
	-flto=auto -O3 --param max-inline-insns-auto=60)
$(call objects_of,analysis): ALL_CFLAGS += $(LTO)
