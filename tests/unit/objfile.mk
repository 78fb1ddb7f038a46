# The library that the objfile and target tests read: whole, stripped, as a debug file, and with
# the section that marks a Go program.

SHAPES := $(BUILD)/tests/unit/objfile/shapes

$(SHAPES).so: tests/unit/objfile/shapes.S
	$(call say,AS,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) -shared -nostdlib -Wl,-soname,libshapes.so.1,--build-id=0x0123abcd,-e,start -o $@ $<

$(SHAPES).debug: $(SHAPES).so
	$(Q)objcopy --only-keep-debug $< $@

$(SHAPES).stripped: $(SHAPES).so $(SHAPES).debug
	$(Q)objcopy --strip-all --add-gnu-debuglink=$(SHAPES).debug $< $@

$(SHAPES).go: $(SHAPES).so
	$(Q)objcopy --add-section .gopclntab=$< $< $@

$(filter $(BUILD)/tests/unit/objfile/% $(BUILD)/tests/unit/target/%,$(UNIT_TESTS)): \
	| $(SHAPES).stripped $(SHAPES).go
