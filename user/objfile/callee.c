/* What a call calls, told from its return address. */
#include "objfile/disasm.h"
#include "objfile/internal.h"
#include "objfile/placement.h"

enum {
	DIRECT_CALL_BYTES = 5,
	GOT_CALL_BYTES = 6
};

static bool read_call(struct disasm *disasm, uint64_t end, size_t size, enum via via,
		      struct insn *call)
{
	return disasm_read(disasm, end - size, call) && call->size == size &&
	       call->flow == FLOW_CALL && call->via == via;
}

/*
 * Code cannot be decoded backwards with certainty. But the tail of another instruction would have
 * to spell both a call and a displacement that lands on code or on an import's GOT slot.
 */
bool placement_call_target(struct objfile *file, uint64_t return_vaddr, struct call_target *target)
{
	struct disasm *disasm = disasm_new(file);
	struct insn call;

	*target = (struct call_target){ 0 };
	if (read_call(disasm, return_vaddr, DIRECT_CALL_BYTES, VIA_DIRECT, &call) &&
	    objfile_is_code(file, call.target)) {
		uint64_t slot = disasm_stub_slot(disasm, call.target);

		target->import = slot ? objfile_import_at(file, slot) : NULL;
		target->vaddr = target->import ? 0 : call.target;
	} else if (read_call(disasm, return_vaddr, GOT_CALL_BYTES, VIA_SLOT, &call)) {
		target->import = objfile_import_at(file, call.target);
	}
	disasm_free(disasm);
	return target->import || target->vaddr;
}
