# `make fuzz` builds each tests/fuzz/fuzz_NAME.c with libFuzzer, ASan and UBSan, and runs it briefly
# with a fixed seed; `make fuzz-NAME` runs one. A target starts from the files of corpus/NAME/ and
# the words of NAME.dict, where it has them. What it finds is left in $(BUILD)/fuzz/.
#
# For a real search: make fuzz-recording FUZZ_SEED=0 FUZZ_RUNS=-1 FUZZ_FLAGS=-max_total_time=600

FUZZ_SEED ?= 1
FUZZ_RUNS ?= 3000
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_LAYERS := import report target $(uses_import) $(uses_report)
FUZZ_CFLAGS := -std=gnu11 -pthread -O1 -g -fno-omit-frame-pointer $(WARNINGS) \
	-fsanitize=address,undefined -fno-sanitize-recover=all

$(FUZZ_BUILD)/%.o: %.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(ALL_CPPFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

# An archive, so that a target gets only the code that it can reach.
$(FUZZ_BUILD)/layers.a: $(patsubst $(BUILD)/%,$(FUZZ_BUILD)/%,$(call objects_of,$(FUZZ_LAYERS))) \
		$(FUZZ_BUILD)/tests/fuzz/render.o
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(FUZZ_NAMES:%=$(FUZZ_BUILD)/fuzz_%): $(FUZZ_BUILD)/%: $(FUZZ_BUILD)/tests/fuzz/%.o \
		$(FUZZ_BUILD)/layers.a
	$(call say,LINK,$@)
	$(Q)$(CLANG) $(FUZZ_CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS)

.PHONY: fuzz $(FUZZ_NAMES:%=fuzz-%)

fuzz: $(FUZZ_NAMES:%=fuzz-%)

# GLib's own allocator would hide mistakes from ASan.
$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(FUZZ_BUILD)/fuzz_%
	$(call say,FUZZ,$*)
	$(Q)rm -rf $<.corpus && mkdir $<.corpus
	$(Q)G_SLICE=always-malloc G_DEBUG=fatal-criticals $< -seed=$(FUZZ_SEED) -runs=$(FUZZ_RUNS) \
		-timeout=30 -artifact_prefix=$<. $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$(FUZZ_FLAGS) $<.corpus $(wildcard tests/fuzz/corpus/$*) > $<.log 2>&1 \
		|| { tail -n 80 $<.log; exit 1; }
