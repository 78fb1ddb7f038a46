# The compiler's dependency files do not list what the assembler includes.
$(BUILD)/user/report/html.o: $(wildcard user/report/html/*)
