/* What a function calls, and what one call calls, told from its return address. */
#include "objfile/body.h"
#include "objfile/internal.h"
#include "objfile/placement.h"

enum {
	DIRECT_CALL_BYTES = 5,
	GOT_CALL_BYTES = 6
};

struct call_target body_target(struct objfile *file, struct disasm *disasm, const struct insn *insn)
{
	struct call_target target = { 0 };

	if (insn->via == VIA_SLOT) {
		target.import = objfile_import_at(file, insn->target);
	} else if (insn->via == VIA_DIRECT && objfile_is_code(file, insn->target)) {
		uint64_t slot = disasm_stub_slot(disasm, insn->target);

		target.import = slot ? objfile_import_at(file, slot) : NULL;
		target.vaddr = target.import ? 0 : insn->target;
	}
	return target;
}

bool placement_callees(struct objfile *file, const struct symbol *function,
		       struct call_target **callees, size_t *count, size_t *tail_count)
{
	struct disasm *disasm;
	struct body body;

	if (body_fault(file, function))
		return false;
	disasm = disasm_new(file);
	body_scan(&body, file, disasm, function);
	*callees = g_new(struct call_target, body.calls->len + body.exits->len);
	*count = 0;
	for (guint i = 0; i < body.calls->len; i++)
		(*callees)[(*count)++] =
			body_target(file, disasm, &g_array_index(body.calls, struct insn, i));
	for (guint i = 0; i < body.exits->len; i++) {
		const struct insn *exit = &g_array_index(body.exits, struct insn, i);

		if (exit->flow != FLOW_RETURN)
			(*callees)[(*count)++] = body_target(file, disasm, exit);
	}
	*tail_count = *count - body.calls->len;
	body_clear(&body);
	disasm_free(disasm);
	if (body.doubt || body.loads_sp)
		g_clear_pointer(callees, g_free);
	return !body.doubt && !body.loads_sp;
}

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
	if (read_call(disasm, return_vaddr, DIRECT_CALL_BYTES, VIA_DIRECT, &call))
		*target = body_target(file, disasm, &call);
	if (!target->import && !target->vaddr &&
	    read_call(disasm, return_vaddr, GOT_CALL_BYTES, VIA_SLOT, &call))
		*target = body_target(file, disasm, &call);
	disasm_free(disasm);
	return target->import || target->vaddr;
}
