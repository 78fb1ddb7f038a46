#include "objfile/disasm.h"

#include <capstone.h>
#include <string.h>

#include "objfile/internal.h"

#define MAX_INSN_BYTES 15

struct disasm {
	const struct objfile *file;
	const struct code_copy *copy; /* in place of the file */
	csh capstone;
	cs_insn *decoded;
	/* The piece of the file that was read last. */
	uint64_t window_vaddr;
	size_t window_size;
	uint8_t window[1024];
};

struct disasm *disasm_new(const struct objfile *file)
{
	struct disasm *disasm = g_new0(struct disasm, 1);

	disasm->file = file;
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &disasm->capstone) != CS_ERR_OK)
		g_error("Capstone was built without x86");
	cs_option(disasm->capstone, CS_OPT_DETAIL, CS_OPT_ON);
	disasm->decoded = cs_malloc(disasm->capstone);
	return disasm;
}

struct disasm *disasm_new_copy(const struct code_copy *copy)
{
	struct disasm *disasm = disasm_new(NULL);

	disasm->copy = copy;
	return disasm;
}

void disasm_free(struct disasm *disasm)
{
	cs_free(disasm->decoded, 1);
	cs_close(&disasm->capstone);
	g_free(disasm);
}

/* The register that @reg is, or is a part of. */
static uint8_t gpr_of(x86_reg reg)
{
	static const x86_reg parts[][5] = {
		{ X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH },
		{ X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH },
		{ X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH },
		{ X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH },
		{ X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL },
		{ X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL },
		{ X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL },
		{ X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL },
	};
	static const x86_reg r8_parts[] = { X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B };

	for (size_t i = 0; i < G_N_ELEMENTS(r8_parts); i++)
		if (reg >= r8_parts[i] && reg < r8_parts[i] + 8)
			return GPR_8 + reg - r8_parts[i];
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		for (size_t j = 0; j < G_N_ELEMENTS(parts[i]); j++)
			if (reg == parts[i][j])
				return i;
	return GPR_NONE;
}

static uint8_t whole_gpr(const cs_x86 *x86, int index)
{
	const cs_x86_op *operand = &x86->operands[index];

	if (index >= x86->op_count || operand->type != X86_OP_REG || operand->size != 8)
		return GPR_NONE;
	return gpr_of(operand->reg);
}

static bool is_one_of(uint8_t byte, const char *set)
{
	return byte && strchr(set, byte);
}

/* The legacy prefixes and REX, from the bytes: Capstone drops those that it finds redundant. */
static size_t prefix_length(const cs_insn *decoded)
{
	size_t length = 0;

	while (length + 1 < decoded->size &&
	       (is_one_of(decoded->bytes[length], "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3") ||
		(decoded->bytes[length] & 0xf0) == 0x40))
		length++;
	return length;
}

static bool has_prefix(const cs_insn *decoded, const char *set)
{
	for (size_t i = prefix_length(decoded); i--;)
		if (is_one_of(decoded->bytes[i], set))
			return true;
	return false;
}

/* What arch/x86/kernel/uprobes.c does with the instruction, in every kernel since 6.1. */
static enum probing probing_of(const cs_insn *decoded, const struct insn *insn)
{
	size_t prefixes = prefix_length(decoded);
	uint8_t opcode = decoded->bytes[prefixes];

	/* Refused: the lock prefix, the old segment prefixes (so notrack too), traps, port I/O. */
	if (has_prefix(decoded, "\x26\x2e\x36\x3e\xf0") || insn->flow == FLOW_TRAP ||
	    is_one_of(opcode,
		      "\x6c\x6d\x6e\x6f\x8e\xcd\xcf\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xf1\xfa\xfb"))
		return PROBING_UNSAFE;
	/*
	 * Accepted, but mistaken for another: the kernel goes by the opcode byte alone, so that to
	 * it vzeroupper (VEX 77) is a jump and "xchg %rax,%r8" (REX 90) is a nop.
	 */
	if (is_one_of(opcode, "\x62\x8f\xc4\xc5") ||
	    (opcode == 0x90 && decoded->id == X86_INS_XCHG))
		return PROBING_UNSAFE;
	/* Stepped out of line, these would show the target the trap flag or the copy's address. */
	if (opcode == 0x9c || decoded->id == X86_INS_SYSCALL || decoded->id == X86_INS_XBEGIN)
		return PROBING_UNSAFE;
	if (insn->flow != FLOW_NEXT && has_prefix(decoded, "\x66"))
		return PROBING_UNSAFE;

	if (opcode == 0x90 && !prefixes)
		return PROBING_EMULATED;
	if ((opcode & 0xf8) == 0x50 && (!prefixes || (prefixes == 1 && decoded->bytes[0] == 0x41)))
		return PROBING_EMULATED;
	if (is_one_of(opcode, "\xe8\xe9\xeb") || (opcode & 0xf0) == 0x70 ||
	    (opcode == 0x0f && insn->flow == FLOW_BRANCH))
		return PROBING_EMULATED;
	return PROBING_STEPPED;
}

static enum flow flow_of(csh capstone, const cs_insn *decoded)
{
	switch (decoded->id) {
	case X86_INS_CALL:
		return FLOW_CALL;
	case X86_INS_JMP:
		return FLOW_JUMP;
	case X86_INS_RET:
		return FLOW_RETURN;
	case X86_INS_LOOP:
	case X86_INS_LOOPE:
	case X86_INS_LOOPNE:
	case X86_INS_XBEGIN:
		return FLOW_BRANCH;
	case X86_INS_UD0:
	case X86_INS_UD2:
	case X86_INS_UD2B:
	case X86_INS_HLT:
	case X86_INS_INT3:
	/* No compiler emits far transfers, so they end what can be followed. */
	case X86_INS_LCALL:
	case X86_INS_LJMP:
	case X86_INS_RETF:
	case X86_INS_RETFQ:
		return FLOW_TRAP;
	default:
		return cs_insn_group(capstone, decoded, CS_GRP_JUMP) ? FLOW_BRANCH : FLOW_NEXT;
	}
}

static uint8_t condition_of(const cs_insn *decoded, enum flow flow)
{
	const uint8_t *opcode = decoded->bytes + prefix_length(decoded);

	if (flow != FLOW_BRANCH)
		return CONDITION_ALWAYS;
	if (opcode[0] == 0x0f)
		return opcode[1] & 0xf;
	return (opcode[0] & 0xf0) == 0x70 ? opcode[0] & 0xf : CONDITION_OTHER;
}

static void find_target(const cs_x86_op *operand, struct insn *insn)
{
	if (operand->type == X86_OP_IMM) {
		insn->via = VIA_DIRECT;
		insn->target = operand->imm;
	} else if (operand->type == X86_OP_REG) {
		insn->via = VIA_REGISTER;
		insn->source = gpr_of(operand->reg);
	} else if (operand->mem.base == X86_REG_RIP) {
		insn->via = VIA_SLOT;
		insn->target = insn->vaddr + insn->size + operand->mem.disp;
	} else if (!operand->mem.base && operand->mem.index && operand->mem.scale == 8) {
		insn->via = VIA_TABLE;
		insn->target = operand->mem.disp;
	} else {
		insn->via = VIA_MEMORY;
	}
}

/*
 * How many of its leading operands an instruction writes, or -1 if it is not known to write
 * nothing else. Capstone 4's own account of accesses has too many gaps to stake a target on.
 */
static int written_operands(const cs_insn *decoded)
{
	static const x86_insn none[] = { X86_INS_NOP,  X86_INS_ENDBR64, X86_INS_PAUSE,
					 X86_INS_CMP,  X86_INS_TEST,	X86_INS_BT,
					 X86_INS_PUSH, X86_INS_SYSCALL };
	static const x86_insn first[] = {
		X86_INS_MOV,	 X86_INS_MOVABS, X86_INS_MOVZX,	 X86_INS_MOVSX,	 X86_INS_MOVSXD,
		X86_INS_LEA,	 X86_INS_ADD,	 X86_INS_SUB,	 X86_INS_ADC,	 X86_INS_SBB,
		X86_INS_AND,	 X86_INS_OR,	 X86_INS_XOR,	 X86_INS_NOT,	 X86_INS_NEG,
		X86_INS_INC,	 X86_INS_DEC,	 X86_INS_SHL,	 X86_INS_SHR,	 X86_INS_SAR,
		X86_INS_ROL,	 X86_INS_ROR,	 X86_INS_BTS,	 X86_INS_BTR,	 X86_INS_POP,
		X86_INS_CMPXCHG, X86_INS_PXOR,	 X86_INS_XORPS,	 X86_INS_MOVD,	 X86_INS_MOVQ,
		X86_INS_MOVAPS,	 X86_INS_MOVUPS, X86_INS_MOVDQA, X86_INS_MOVDQU,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(none); i++)
		if (decoded->id == none[i])
			return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(first); i++)
		if (decoded->id == first[i])
			return 1;
	if (g_str_has_prefix(decoded->mnemonic, "cmov") ||
	    g_str_has_prefix(decoded->mnemonic, "set"))
		return 1;
	return decoded->id == X86_INS_XCHG || decoded->id == X86_INS_XADD ? 2 : -1;
}

static enum store store_of(const cs_insn *decoded, const x86_op_mem *place)
{
	if (place->base == X86_REG_RSP && !place->index && !place->segment)
		return STORE_FRAME;
	return has_prefix(decoded, "\xf0") || decoded->id == X86_INS_XCHG ? STORE_ATOMIC
									  : STORE_OTHER;
}

static void find_stack_effect(const cs_insn *decoded, struct insn *insn)
{
	const cs_x86_op *amount = &decoded->detail->x86.operands[1];

	if (insn->is_push || insn->is_pop) {
		insn->sp_change = insn->is_push ? -8 : 8;
		if (has_prefix(decoded, "\x66"))
			insn->written |= GPR_BIT(GPR_SP);
	} else if ((insn->is_add || decoded->id == X86_INS_SUB) && insn->destination == GPR_SP &&
		   amount->type == X86_OP_IMM && amount->imm > INT32_MIN &&
		   amount->imm <= INT32_MAX) {
		insn->sp_change = insn->is_add ? amount->imm : -amount->imm;
		insn->written = 0;
	}
}

/* Its register operands, and the registers that it writes without naming them. */
static uint32_t registers_named(const cs_insn *decoded)
{
	const cs_detail *detail = decoded->detail;
	uint32_t registers = 0;

	for (size_t i = 0; i < detail->x86.op_count; i++)
		if (detail->x86.operands[i].type == X86_OP_REG)
			registers |= GPR_BIT(gpr_of(detail->x86.operands[i].reg));
	for (size_t i = 0; i < detail->regs_write_count; i++)
		registers |= GPR_BIT(gpr_of(detail->regs_write[i]));
	return registers & ~GPR_BIT(GPR_NONE);
}

static uint32_t registers_mentioned(const cs_insn *decoded)
{
	const cs_x86 *x86 = &decoded->detail->x86;
	uint32_t registers = registers_named(decoded);

	if (decoded->id == X86_INS_SYSCALL)
		return UINT32_MAX;
	for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count;
	     operand++)
		if (operand->type == X86_OP_MEM)
			registers |= GPR_BIT(gpr_of(operand->mem.base)) |
				     GPR_BIT(gpr_of(operand->mem.index));
	return registers;
}

/* "lea 0(%rsp), %rsp", which Mono pads its code with. */
static bool loads_itself(const cs_insn *decoded)
{
	const cs_x86_op *operands = decoded->detail->x86.operands;

	return decoded->id == X86_INS_LEA && operands[0].size == 8 &&
	       operands[0].reg == operands[1].mem.base && !operands[1].mem.index &&
	       !operands[1].mem.disp;
}

static void find_effects(const cs_insn *decoded, struct insn *insn)
{
	const cs_x86 *x86 = &decoded->detail->x86;
	int written = loads_itself(decoded) ? 0 : written_operands(decoded);

	if (written < 0 || written > x86->op_count) {
		insn->written = registers_named(decoded);
		return;
	}
	insn->effects_known = true;
	insn->is_move = decoded->id == X86_INS_MOV;
	insn->is_add = decoded->id == X86_INS_ADD;
	insn->is_push = decoded->id == X86_INS_PUSH;
	insn->is_pop = decoded->id == X86_INS_POP;
	insn->destination = insn->is_push ? GPR_NONE : whole_gpr(x86, 0);
	insn->source = whole_gpr(x86, insn->is_push ? 0 : 1);
	for (int i = 0; i < written; i++) {
		const cs_x86_op *operand = &x86->operands[i];

		if (operand->type == X86_OP_MEM)
			insn->store = store_of(decoded, &operand->mem);
		else if (operand->type == X86_OP_REG)
			insn->written |= GPR_BIT(gpr_of(operand->reg)) & ~GPR_BIT(GPR_NONE);
	}
	if (decoded->id == X86_INS_CMPXCHG)
		insn->written |= GPR_BIT(GPR_AX);
	if (decoded->id == X86_INS_SYSCALL) {
		insn->written = GPR_BIT(GPR_AX) | GPR_BIT(GPR_CX) | GPR_BIT(GPR_8 + 3);
		insn->store = STORE_OTHER;
	}
	find_stack_effect(decoded, insn);
}

static size_t fill_window(struct disasm *disasm, uint64_t vaddr)
{
	const struct code_copy *copy = disasm->copy;
	size_t size = sizeof(disasm->window);

	if (!copy)
		return objfile_read_vaddr(disasm->file, vaddr, PF_X, disasm->window, size);
	if (vaddr - copy->address >= copy->size)
		return 0;
	size = MIN(size, copy->size - (vaddr - copy->address));
	memcpy(disasm->window, copy->bytes + (vaddr - copy->address), size);
	return size;
}

bool disasm_read(struct disasm *disasm, uint64_t vaddr, struct insn *insn)
{
	cs_insn *decoded = disasm->decoded;
	uint64_t skip = vaddr - disasm->window_vaddr, address = vaddr;
	const uint8_t *code;
	size_t size;

	if (skip > disasm->window_size || disasm->window_size - skip < MAX_INSN_BYTES) {
		disasm->window_vaddr = vaddr;
		disasm->window_size = fill_window(disasm, vaddr);
		skip = 0;
	}
	code = disasm->window + skip;
	size = MIN(disasm->window_size - skip, MAX_INSN_BYTES);
	if (!size || !cs_disasm_iter(disasm->capstone, &code, &size, &address, decoded))
		return false;

	*insn = (struct insn){
		.vaddr = vaddr,
		.size = decoded->size,
		.flow = flow_of(disasm->capstone, decoded),
		.is_padding = decoded->id == X86_INS_NOP || decoded->id == X86_INS_INT3,
		.destination = GPR_NONE,
		.source = GPR_NONE,
	};
	insn->probing = probing_of(decoded, insn);
	insn->mentioned = registers_mentioned(decoded);
	insn->condition = condition_of(decoded, insn->flow);
	if (insn->flow == FLOW_NEXT)
		find_effects(decoded, insn);
	else if (insn->flow != FLOW_RETURN && insn->flow != FLOW_TRAP)
		find_target(&decoded->detail->x86.operands[0], insn);
	return true;
}

uint64_t disasm_stub_slot(struct disasm *disasm, uint64_t vaddr)
{
	struct insn insn;

	if (!disasm_read(disasm, vaddr, &insn))
		return 0;
	if (disasm->decoded->id == X86_INS_ENDBR64 &&
	    !disasm_read(disasm, vaddr + insn.size, &insn))
		return 0;
	return insn.flow == FLOW_JUMP && insn.via == VIA_SLOT ? insn.target : 0;
}
