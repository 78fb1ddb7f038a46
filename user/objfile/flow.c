/* Only direct jumps are followed. What is learnt here is read from a target, never written to it.
 */
#include "objfile/flow.h"

#include "objfile/disasm.h"
#include "objfile/internal.h"

#define MAX_FUNCTION_BYTES 16384
#define MAX_REACHED 64
#define CALLEE_SAVED (GPR_BIT(GPR_BX) | GPR_BIT(GPR_BP) | 0xf000)
#define VISITED GPR_BIT(GPR_NONE + 1)

struct tracking {
	const struct symbol *function;
	uint32_t *holders; /* before the instruction at each offset, on every path so far */
	GArray *pending;   /* offsets whose holders have changed */
};

static void arrive(struct tracking *tracking, uint64_t vaddr, uint32_t holders)
{
	uint64_t offset = vaddr - tracking->function->vaddr;
	uint32_t *known;

	if (offset >= tracking->function->size)
		return;
	known = &tracking->holders[offset];
	holders = *known ? *known & (holders | VISITED) : holders | VISITED;
	if (holders != *known)
		g_array_append_val(tracking->pending, offset);
	*known = holders;
}

static uint32_t holders_after(const struct insn *insn, uint32_t holders)
{
	if (insn->flow == FLOW_CALL)
		return holders & CALLEE_SAVED;
	if (insn->is_move && holders & GPR_BIT(insn->source))
		return holders | insn->written;
	return holders & ~insn->written;
}

uint32_t flow_argument_holders(struct objfile *file, const struct symbol *function,
			       uint64_t return_vaddr)
{
	if (!function->size || function->size > MAX_FUNCTION_BYTES)
		return 0;

	uint32_t *holders = g_new0(uint32_t, function->size);
	g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint64_t));
	struct tracking tracking = { function, holders, pending };
	struct disasm *disasm = disasm_new(file);
	uint32_t found = 0;

	arrive(&tracking, function->vaddr, GPR_BIT(GPR_DI));
	while (pending->len) {
		uint64_t offset = g_array_index(pending, uint64_t, pending->len - 1);
		struct insn insn;
		uint32_t after;

		g_array_set_size(pending, pending->len - 1);
		if (!disasm_read(disasm, function->vaddr + offset, &insn))
			continue;
		after = holders_after(&insn, holders[offset]);
		if (insn.flow == FLOW_CALL && insn.vaddr + insn.size == return_vaddr)
			found = after; /* the last visit knows the most paths */
		if ((insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH) && insn.via == VIA_DIRECT)
			arrive(&tracking, insn.target, after);
		if (insn.flow == FLOW_NEXT || insn.flow == FLOW_CALL || insn.flow == FLOW_BRANCH)
			arrive(&tracking, insn.vaddr + insn.size, after);
	}
	disasm_free(disasm);
	g_free(holders);
	return found;
}

static bool contains(const GArray *starts, uint64_t start)
{
	for (guint i = 0; i < starts->len; i++) {
		if (g_array_index(starts, uint64_t, i) == start)
			return true;
	}
	return false;
}

static void reach(struct objfile *file, struct disasm *disasm, uint64_t vaddr, unsigned int calls,
		  GArray *starts)
{
	uint64_t start, end;
	struct insn insn;

	if (starts->len >= MAX_REACHED || !objfile_code_range(file, vaddr, &start, &end) ||
	    end - start > MAX_FUNCTION_BYTES || contains(starts, start) ||
	    disasm_stub_slot(disasm, vaddr))
		return;
	g_array_append_val(starts, start);
	for (uint64_t at = start; at < end && disasm_read(disasm, at, &insn); at += insn.size) {
		if (insn.flow == FLOW_NEXT || insn.via != VIA_DIRECT ||
		    insn.target - start < end - start)
			continue;
		if (insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH)
			reach(file, disasm, insn.target, calls, starts);
		else if (insn.flow == FLOW_CALL && calls)
			reach(file, disasm, insn.target, calls - 1, starts);
	}
}

void flow_reach(struct objfile *file, uint64_t vaddr, unsigned int calls, GArray *starts)
{
	struct disasm *disasm = disasm_new(file);

	reach(file, disasm, vaddr, calls, starts);
	disasm_free(disasm);
}
