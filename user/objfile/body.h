/*
 * A function's whole code, cold parts included, decoded from end to end: where it jumps to within
 * itself, and where it leaves.
 */
#pragma once

#include <glib.h>

#include "objfile/disasm.h"

struct body {
	GArray *exits; /* struct insn: returns, and jumps into other functions */
	GArray *calls; /* struct insn */
	/* The lowest address from the entry on that one of its own jumps names, or UINT64_MAX. */
	uint64_t first_label;
	uint32_t mentioned; /* as in struct insn */
	bool has_jump_table;
	bool loads_sp; /* from anywhere but rbp, as a switch of fibers does */
	/* Why the above may be wrong or incomplete, or NULL. */
	const char *doubt;
};

void body_scan(struct body *body, struct objfile *file, struct disasm *disasm,
	       const struct symbol *function);
void body_clear(struct body *body);

/* Where a call or a jump leads, as far as that can be told. */
struct call_target body_target(struct objfile *file, struct disasm *disasm,
			       const struct insn *insn);

/* The function around @vaddr, by its symbol or else its FDE, in which case its name is empty. */
bool body_find(struct objfile *file, uint64_t vaddr, struct symbol *function);

/* Why @function is not one that is called and can be read, or NULL. */
const char *body_fault(struct objfile *file, const struct symbol *function);
