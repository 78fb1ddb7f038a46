/*
 * x86-64 instructions, through Capstone, reduced to what lockbpf asks of them: where control goes,
 * what is written, and what the kernel does with a uprobe there.
 */
#pragma once

#include "objfile/placement.h"

/* Registers go by their number in machine code, as in struct placement. */
enum {
	GPR_AX,
	GPR_CX,
	GPR_DX,
	GPR_BX,
	GPR_SP,
	GPR_BP,
	GPR_SI,
	GPR_DI,
	GPR_8,
	GPR_9,
	GPR_NONE = 16
};

#define GPR_BIT(reg) (1u << (reg))

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH, /* a conditional jump */
	FLOW_RETURN,
	FLOW_TRAP, /* ud2, hlt, int3 */
};

/* How a call or a jump names its destination. */
enum via {
	VIA_DIRECT,   /* it is @target */
	VIA_SLOT,     /* it is stored at @target */
	VIA_TABLE,    /* it is stored in an array at @target */
	VIA_REGISTER, /* it is in @source */
	VIA_MEMORY,
};

enum store {
	STORE_NONE,
	STORE_FRAME, /* relative to rsp */
	STORE_ATOMIC,
	STORE_OTHER,
};

enum probing {
	PROBING_UNSAFE,
	PROBING_STEPPED,
	PROBING_EMULATED,
};

struct insn {
	uint64_t vaddr;
	uint8_t size;
	enum probing probing;
	bool is_padding;

	enum flow flow;
	enum via via;
	uint64_t target;
	uint8_t condition; /* of a jump, as in struct placement */

	uint32_t mentioned; /* GPR_BIT()s of all that it may read or write, addresses included */
	/* Where its effects are not known, @written is right about rsp and rbp alone. */
	bool effects_known;
	uint32_t written; /* GPR_BIT()s; without rsp if @sp_change tells what happens to it */
	int32_t sp_change;
	enum store store;
	/* The operands of an instruction on whole registers, or GPR_NONE. */
	uint8_t destination, source;
	bool is_move, is_add, is_push, is_pop;
};

struct disasm;

struct disasm *disasm_new(const struct objfile *file);
struct disasm *disasm_new_copy(const struct code_copy *copy);
void disasm_free(struct disasm *disasm);

/* False unless there is a valid instruction at @vaddr, in an executable segment. */
bool disasm_read(struct disasm *disasm, uint64_t vaddr, struct insn *insn);

/* If the code at @vaddr only jumps through a GOT slot, as a PLT entry does: that slot. Else 0. */
uint64_t disasm_stub_slot(struct disasm *disasm, uint64_t vaddr);
