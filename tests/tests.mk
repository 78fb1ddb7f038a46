# The tests: `make test` runs them all.
#
#   tests/unit/LAYER/test_*.c   cmocka; linked with LAYER, what it may use, and the other .c
#                               files of that directory
#   tests/e2e/test_*.py         pytest; the real program on the programs of tests/programs
#   tests/fuzz/                 libFuzzer targets

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c))
unit_support = $(patsubst %.c,$(BUILD)/%.o, \
	$(filter-out tests/unit/$1/test_%,$(wildcard tests/unit/$1/*.c)))

.PHONY: test test-programs test-unit test-e2e

$(UNIT_TESTS): $(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o \
		$$(call unit_support,$$(*D)) $$(call layer_objects,$$(*D))
	$(call say,LINK,$@)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

test-programs: $(UNIT_TESTS)

test: test-unit test-e2e

test-unit: $(UNIT_TESTS)
	$(Q)status=0; for t in $^; do $$t || status=1; done; exit $$status

test-e2e: $(BUILD)/lockbpf
	$(Q)LOCKBPF=$(abspath $<) /usr/bin/python3 -B -m pytest -q -rs -p no:cacheprovider tests/e2e
