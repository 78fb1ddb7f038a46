/*
 * The unwind rule at an address: from CFI where there is some. Otherwise the code is one of the few
 * pieces of assembly that begin or interrupt a stack, or its own epilogue may tell.
 */
#include <string.h>

#include "objfile/disasm.h"
#include "objfile/internal.h"

#define MAX_ENTRY_CODE_BYTES 128

static const struct idiom {
	const char *code;
	size_t size;
	enum unwind_type type;
} idioms[] = {
	/* mov $SYS_rt_sigreturn, %rax; syscall */
	{ "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9, UNWIND_SIGNAL },
	{ "\xb8\x0f\x00\x00\x00\x0f\x05", 7, UNWIND_SIGNAL },
	/* The child in musl's __clone: xor %ebp, %ebp; pop %rdi; call *%r9 */
	{ "\x31\xed\x5f\x41\xff\xd1", 6, UNWIND_ROOT },
};

/* A return address is looked up less one, which for a trampoline is the byte before it. */
static bool is_in_idiom(const struct objfile *file, uint64_t vaddr, const struct idiom *idiom)
{
	uint64_t first = vaddr - (idiom->size - 1);
	char code[32];
	size_t size = 2 * idiom->size - (idiom->type != UNWIND_SIGNAL);

	size = objfile_read_vaddr(file, first, PF_X, code, size);
	return memmem(code, size, idiom->code, idiom->size);
}

/* Whether the file's entry point runs straight to @vaddr, as _start does to each of its calls. */
static bool is_entry_code(const struct objfile *file, uint64_t vaddr)
{
	uint64_t at = file->header->e_entry;
	struct disasm *disasm;
	struct insn insn;

	if (!at || vaddr - at >= MAX_ENTRY_CODE_BYTES)
		return false;
	disasm = disasm_new(file);
	while (at <= vaddr && disasm_read(disasm, at, &insn)) {
		at += insn.size;
		if (insn.flow != FLOW_NEXT && insn.flow != FLOW_CALL)
			break;
	}
	disasm_free(disasm);
	return at > vaddr;
}

struct unwind_rule objfile_unwind_rule(struct objfile *file, uint64_t vaddr)
{
	struct unwind_rule rule;

	if (!objfile_is_code(file, vaddr))
		return (struct unwind_rule){ .type = UNWIND_STOP };
	if (cfi_rule(file, vaddr, &rule))
		return rule;
	for (size_t i = 0; i < G_N_ELEMENTS(idioms); i++)
		if (is_in_idiom(file, vaddr, &idioms[i]))
			return (struct unwind_rule){ .type = idioms[i].type };
	if (is_entry_code(file, vaddr))
		return (struct unwind_rule){ .type = UNWIND_ROOT };
	/* Go switches stacks in plain code, and always keeps the frame pointer. */
	if (!objfile_is_go(file) && epilogue_rule(file, vaddr, &rule))
		return rule;
	return (struct unwind_rule){ .type = UNWIND_NO_CFI };
}
