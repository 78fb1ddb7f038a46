# lockbpf. Variables: V=1, BUILD, DESTDIR, prefix, SANITIZE=1, WERROR=1, CFLAGS, LDFLAGS.

VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool /usr/sbin/bpftool) bpftool)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-6s %s\n' $1 $2)

PACKAGES := glib-2.0 libbpf libdw libelf zlib yaml-0.1 capstone yajl ncursesw
WARNINGS := -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
ALL_CPPFLAGS := -D_GNU_SOURCE -DLOCKBPF_VERSION='"$(VERSION)"' -Iuser -Iinclude -isystem $(BUILD) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(PACKAGES))) $(CPPFLAGS)
ALL_CFLAGS := -std=gnu11 -pthread $(WARNINGS) $(SANITIZERS) $(CFLAGS)
LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -liberty -lm
BPF_CFLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_x86 -Iinclude -Ivmlinux \
	$(WARNINGS) -Wno-unused-parameter

# What each directory of user/ may use. A layer's unit tests link only against these, so a
# dependency in the wrong direction does not build.
uses_objfile := base
uses_recording := base
uses_config := base
uses_target := objfile $(uses_objfile)
uses_unwind := target $(uses_target)
uses_symbolize := objfile recording base
uses_import := config symbolize $(uses_symbolize)
uses_analysis := recording config base
uses_report := analysis $(uses_analysis)
uses_probe := config target $(uses_target)
uses_capture := probe unwind symbolize target objfile recording config base
uses_cli := capture import report analysis $(uses_capture)

objects_of = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(patsubst %,user/%/*.c,$1)))
layer_objects = $(filter-out %/cli/main.o,$(call objects_of,$1 $(uses_$1)))

.PHONY: all example clean
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(BUILD)/lockbpf

$(BUILD)/lockbpf: $(call objects_of,cli $(uses_cli))
	$(call say,LINK,$@)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

example: $(BUILD)/shop

$(BUILD)/shop: docs/example/shop.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) -O2 -g -pthread $(WARNINGS) -o $@ $<

$(BUILD)/%.o: %.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/lockbpf.bpf.o: bpf/lockbpf.bpf.c
	$(call say,BPF,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/lockbpf.skel.h: $(BUILD)/lockbpf.bpf.o
	$(call say,SKEL,$@)
	$(Q)$(BPFTOOL) gen object $(BUILD)/lockbpf.linked.o $<
	$(Q)(echo '/* NOLINTBEGIN */' && \
		$(BPFTOOL) gen skeleton $(BUILD)/lockbpf.linked.o name lockbpf_bpf && \
		echo '/* NOLINTEND */') > $@

$(BUILD)/user/probe/tracer.o: $(BUILD)/lockbpf.skel.h

include tests/tests.mk $(wildcard user/*/*.mk tests/*/*.mk scripts/*.mk scripts/*/*.mk)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
