# `make bench` measures everything in docs/performance.md; BENCH="pair servers" picks sections.

.PHONY: bench bench-programs

$(BUILD)/scripts/bench/floor: $(BUILD)/scripts/bench/floor.o $(call layer_objects,probe)
$(BUILD)/scripts/bench/pairs: $(BUILD)/scripts/bench/pairs.o
$(BUILD)/scripts/bench/floor $(BUILD)/scripts/bench/pairs:
	$(call say,LINK,$@)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

bench-programs: $(BUILD)/lockbpf $(BUILD)/scripts/bench/floor $(BUILD)/scripts/bench/pairs

bench: bench-programs
	$(Q)python3 -B scripts/bench/run.py --build $(BUILD) $(BENCH)
