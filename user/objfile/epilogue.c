/*
 * Unwind rules for code without CFI, such as all of musl, or a JIT's. The way from an instruction
 * to a "ret" undoes the frame, so following it shows where the return address and the caller's rbp
 * are. It needs no symbols. It does need an instruction boundary, which it has after a call or a
 * system call: where nearly every frame stands.
 */
#include <string.h>

#include "objfile/disasm.h"
#include "objfile/internal.h"

#define MAX_INSNS 4096
/* Most JIT frames have a frame pointer, and the search is in vain. */
#define MAX_JIT_INSNS 256
#define MAX_CALL_BYTES 8
#define STACK_ALIGNMENT 16
#define FRAME_POINTER_OFFSET (-16)

/* Stack positions are relative to rsp at the start. The position of rbp may also be: */
#define IN_REGISTER INT64_MIN
#define OVERWRITTEN (INT64_MIN + 1)

struct path {
	uint64_t vaddr;
	int64_t sp;
	int64_t bp;		      /* what rbp holds: the word at this position */
	int64_t pushed_at, pushed_bp; /* the last push of rbp on the way */
	/* rsp at the last call passed. One that never returns leads on into another function. */
	bool has_called;
	int64_t call_sp;
};

/* @file is NULL for a copy, whose callees may be anywhere. */
static bool is_call_ending_at(const struct objfile *file, struct disasm *disasm, uint64_t end)
{
	struct insn call;

	for (size_t size = 2; size <= MAX_CALL_BYTES; size++)
		if (disasm_read(disasm, end - size, &call) && call.flow == FLOW_CALL &&
		    call.size == size &&
		    (call.via != VIA_DIRECT || !file || objfile_is_code(file, call.target)))
			return true;
	return false;
}

static bool is_syscall_ending_at(const struct objfile *file, uint64_t end)
{
	char code[2];

	return objfile_read_vaddr(file, end - 2, PF_X, code, 2) == 2 &&
	       !memcmp(code, "\x0f\x05", 2);
}

/* Moves @path past @insn. False if it cannot be followed further. */
static bool advance(struct path *path, const struct insn *insn)
{
	if (insn->flow == FLOW_TRAP || (insn->written & GPR_BIT(GPR_SP)) ||
	    (insn->flow == FLOW_JUMP && insn->via != VIA_DIRECT))
		return false;
	if (insn->flow == FLOW_CALL) {
		if (path->has_called && (path->sp - path->call_sp) % STACK_ALIGNMENT)
			return false;
		path->has_called = true;
		path->call_sp = path->sp;
	} else if (insn->is_push && insn->source == GPR_BP) {
		path->pushed_at = path->sp + insn->sp_change;
		path->pushed_bp = path->bp;
	} else if (insn->is_pop && insn->destination == GPR_BP) {
		path->bp = path->sp == path->pushed_at ? path->pushed_bp : path->sp;
	} else if (insn->written & GPR_BIT(GPR_BP)) {
		path->bp = OVERWRITTEN;
	}
	path->sp += insn->sp_change;
	path->vaddr = insn->flow == FLOW_JUMP ? insn->target : insn->vaddr + insn->size;
	return true;
}

/* The rule that @path shows on reaching a "ret", unless the ABI rules it out. */
static bool conclude(const struct path *path, struct unwind_rule *rule)
{
	int64_t cfa = path->sp + 8;

	if (cfa < 8 || cfa > INT32_MAX ||
	    (path->has_called && (cfa - path->call_sp) % STACK_ALIGNMENT))
		return false;
	*rule = (struct unwind_rule){ .type = UNWIND_SP, .cfa_offset = cfa };
	if (path->bp >= 0 && path->bp < path->sp && path->bp - cfa >= INT16_MIN)
		rule->bp_offset = path->bp - cfa;
	else if (path->bp != IN_REGISTER)
		rule->bp_offset = UNWIND_BP_LOST;
	return true;
}

/* Breadth first: the shorter a way, the fewer calls on it that may never return. */
static bool search(struct disasm *disasm, struct path start, size_t max_insns,
		   struct unwind_rule *rule)
{
	g_autoptr(GArray) queue = g_array_new(false, false, sizeof(struct path));
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	g_array_append_val(queue, start);
	for (size_t i = 0; i < queue->len && i < max_insns; i++) {
		struct path path = g_array_index(queue, struct path, i);
		struct insn insn;

		if (!g_hash_table_add(seen, GSIZE_TO_POINTER(path.vaddr)) ||
		    !disasm_read(disasm, path.vaddr, &insn))
			continue;
		if (insn.flow == FLOW_RETURN) {
			if (conclude(&path, rule))
				return true;
		} else if (advance(&path, &insn)) {
			g_array_append_val(queue, path);
			path.vaddr = insn.target;
			if (insn.flow == FLOW_BRANCH)
				g_array_append_val(queue, path);
		}
	}
	return false;
}

static struct path path_from(const struct objfile *file, struct disasm *disasm, uint64_t vaddr)
{
	return (struct path){
		.vaddr = vaddr,
		.bp = IN_REGISTER,
		.pushed_at = INT64_MIN,
		.has_called = is_call_ending_at(file, disasm, vaddr),
	};
}

bool epilogue_rule(const struct objfile *file, uint64_t vaddr, struct unwind_rule *rule)
{
	struct disasm *disasm = disasm_new(file);
	struct path start = path_from(file, disasm, vaddr + 1);
	bool found = (start.has_called || is_syscall_ending_at(file, vaddr + 1)) &&
		     search(disasm, start, MAX_INSNS, rule);

	disasm_free(disasm);
	return found;
}

struct unwind_rule code_copy_unwind_rule(const struct code_copy *copy, uint64_t return_address)
{
	struct disasm *disasm = disasm_new_copy(copy);
	struct path start = path_from(NULL, disasm, return_address);
	struct unwind_rule rule;
	bool found = start.has_called && search(disasm, start, MAX_JIT_INSNS, &rule);

	disasm_free(disasm);
	/* A frame pointer is safer, where there may be one: HotSpot's adapters stretch frames. */
	if (!found || rule.bp_offset == FRAME_POINTER_OFFSET)
		return (struct unwind_rule){ .type = UNWIND_NO_CFI };
	return rule;
}
