/* Where to probe a function's exits, in place of a return probe, which rewrites the stack. */
#include <errno.h>

#include "objfile/body.h"
#include "objfile/internal.h"
#include "objfile/placement.h"

enum cpu_flag {
	FLAG_CARRY = 1 << 0,
	FLAG_PARITY = 1 << 2,
	FLAG_ZERO = 1 << 6,
	FLAG_SIGN = 1 << 7,
	FLAG_OVERFLOW = 1 << 11,
};

static const char *add_exit(struct objfile *file, struct disasm *disasm, const struct insn *insn,
			    GArray *exits)
{
	struct placement exit = {
		.vaddr = insn->vaddr,
		.emulated = insn->probing == PROBING_EMULATED,
		.tail_call = insn->flow != FLOW_RETURN,
		.condition = insn->condition,
	};

	if (insn->probing == PROBING_UNSAFE || insn->condition == CONDITION_OTHER)
		return "it leaves by an instruction that cannot be probed";
	if (exit.tail_call)
		exit.callee = body_target(file, disasm, insn);
	objfile_file_off_of(file, insn->vaddr, &exit.file_off);
	g_array_append_val(exits, exit);
	return NULL;
}

static const char *add_exits(struct objfile *file, const struct symbol *function, GArray *exits)
{
	struct disasm *disasm = disasm_new(file);
	const char *fault;
	struct body body;

	body_scan(&body, file, disasm, function);
	fault = body.doubt;
	for (size_t i = 0; !fault && i < body.exits->len; i++)
		fault = add_exit(file, disasm, &g_array_index(body.exits, struct insn, i), exits);
	body_clear(&body);
	disasm_free(disasm);
	return fault;
}

static int compare_exits(const void *left, const void *right)
{
	const struct placement *a = left, *b = right;

	return (a->vaddr > b->vaddr) - (a->vaddr < b->vaddr);
}

int placement_exits(struct objfile *file, const struct symbol *function, struct placement **exits,
		    size_t *count, struct error *err)
{
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct placement));
	const char *fault = body_fault(file, function) ?: add_exits(file, function, found);

	if (fault)
		return error_set(err, ENOTSUP, "cannot probe the exits of %s in %s: %s",
				 function->name, objfile_path(file), fault);
	g_array_sort(found, compare_exits);
	*exits = g_array_steal(found, count);
	return 0;
}

bool placement_jump_taken(uint8_t condition, uint32_t cpu_flags)
{
	bool zero = cpu_flags & FLAG_ZERO;
	bool less = !(cpu_flags & FLAG_SIGN) != !(cpu_flags & FLAG_OVERFLOW);
	/* jo, jb, je, jbe, js, jp, jl and jle. Each is followed by its opposite. */
	const bool holds[] = { cpu_flags & FLAG_OVERFLOW,
			       cpu_flags & FLAG_CARRY,
			       zero,
			       zero || cpu_flags & FLAG_CARRY,
			       cpu_flags & FLAG_SIGN,
			       cpu_flags & FLAG_PARITY,
			       less,
			       less || zero };

	return condition == CONDITION_ALWAYS || holds[condition / 2] != condition % 2;
}
