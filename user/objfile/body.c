/*
 * Jump tables and landing pads lead to code that no instruction names, so each part of a function
 * is decoded in a line from its start to its end. Data amid the code would derail that; it shows
 * as a jump to no instruction, or as code that nothing can lead to, and is recorded as a doubt.
 */
#include "objfile/body.h"

#include <string.h>

#include "objfile/internal.h"

#define MAX_BODY_BYTES (4 << 20)
#define MAX_PARTS 64

enum mark {
	MARK_START = 1,	   /* an instruction starts here */
	MARK_LABEL = 2,	   /* a direct jump leads here */
	MARK_DETACHED = 4, /* the instruction before does not lead here */
};

struct part {
	uint64_t vaddr, size;
	uint8_t *marks; /* one for each byte */
};

struct scan {
	struct objfile *file;
	struct disasm *disasm;
	struct body *body;
	struct part parts[MAX_PARTS];
	size_t part_count;
	uint64_t total_bytes;
	GArray *jumps; /* struct insn, all but those known to use a jump table */
	bool has_cfi, has_computed_exit;
};

/* GCC calls the unlikely paths that it moves away "f.cold" or "f.cold.1". */
static const char *cold_suffix(const char *name)
{
	const char *suffix = strstr(name, ".cold");

	return suffix && (!suffix[5] || suffix[5] == '.') ? suffix : NULL;
}

bool body_find(struct objfile *file, uint64_t vaddr, struct symbol *function)
{
	const struct symbol *symbol = objfile_function_at(file, vaddr);
	uint64_t start, end;

	if (symbol)
		*function = *symbol;
	else if (objfile_code_range(file, vaddr, &start, &end))
		*function = (struct symbol){ "", start, end - start };
	else
		return false;
	return true;
}

/* The C functions of a Go program have CFI, and its Go functions have none. */
static bool is_go(struct objfile *file, const struct symbol *function)
{
	struct unwind_rule rule;

	return objfile_is_go(file) && !cfi_rule(file, function->vaddr, &rule);
}

const char *body_fault(struct objfile *file, const struct symbol *function)
{
	struct unwind_rule rule;

	if (!function->size)
		return "its symbol has no size";
	if (!objfile_is_code(file, function->vaddr) ||
	    !objfile_is_code(file, function->vaddr + function->size - 1))
		return "it is not in an executable segment";
	if (cold_suffix(function->name) ||
	    (cfi_rule(file, function->vaddr, &rule) && !rule_is_frameless(rule)))
		return "it is not entered by a call";
	if (is_go(file, function))
		return "it is a Go function, whose calls start again when their stack grows, and move between threads";
	return NULL;
}

static void doubt(struct scan *scan, const char *reason)
{
	if (!scan->body->doubt)
		scan->body->doubt = reason;
}

static uint8_t *mark_at(const struct scan *scan, uint64_t vaddr)
{
	for (size_t i = 0; i < scan->part_count; i++)
		if (vaddr - scan->parts[i].vaddr < scan->parts[i].size)
			return &scan->parts[i].marks[vaddr - scan->parts[i].vaddr];
	return NULL;
}

/* In position-independent code a table holds offsets: "add %base, %reg; jmp *%reg". */
static bool uses_offset_table(const struct insn *jump, uint32_t sums)
{
	return jump->via == VIA_REGISTER && (sums & GPR_BIT(jump->source));
}

static void decode_part(struct scan *scan, const struct part *part)
{
	uint32_t sums = 0; /* the registers last written by adding another */
	bool detached = false;
	struct insn insn;

	for (uint64_t at = 0; at < part->size; at += insn.size) {
		if (!disasm_read(scan->disasm, part->vaddr + at, &insn) ||
		    insn.size > part->size - at) {
			doubt(scan, "it has an instruction that cannot be decoded");
			return;
		}
		part->marks[at] |= MARK_START;
		if (insn.is_padding)
			continue;
		if (detached && insn.flow != FLOW_TRAP)
			part->marks[at] |= MARK_DETACHED;
		detached = insn.flow == FLOW_JUMP || insn.flow == FLOW_RETURN ||
			   insn.flow == FLOW_TRAP;

		if (insn.flow == FLOW_CALL)
			g_array_append_val(scan->body->calls, insn);
		else if (insn.flow == FLOW_RETURN)
			g_array_append_val(scan->body->exits, insn);
		else if (insn.flow == FLOW_JUMP && uses_offset_table(&insn, sums))
			scan->body->has_jump_table = true;
		else if (insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH)
			g_array_append_val(scan->jumps, insn);

		scan->body->mentioned |= insn.mentioned;
		if (insn.is_move && insn.destination == GPR_SP && insn.source != GPR_BP)
			scan->body->loads_sp = true;
		sums = insn.flow == FLOW_NEXT ? sums & ~insn.written : 0;
		if (insn.is_add && insn.source != GPR_NONE)
			sums |= insn.written;
	}
}

static void add_part(struct scan *scan, const struct symbol *extent)
{
	struct part *part;

	if (scan->part_count == MAX_PARTS || extent->size > MAX_BODY_BYTES - scan->total_bytes) {
		doubt(scan, "it has more than 4 MB of code, or 64 parts");
		return;
	}
	scan->total_bytes += extent->size;
	part = &scan->parts[scan->part_count++];
	*part = (struct part){ extent->vaddr, extent->size, g_malloc0(extent->size) };
	decode_part(scan, part);
}

static bool has_frame_at(const struct scan *scan, uint64_t vaddr)
{
	struct unwind_rule rule;

	return cfi_rule(scan->file, vaddr, &rule) && !rule_is_frameless(rule);
}

/* Whether @other jumps into the middle of the function, which only a part of it would do. */
static bool jumps_back(const struct scan *scan, const struct symbol *other)
{
	const struct part *hot = &scan->parts[0];
	uint64_t size = MIN(other->size, hot->size + 4096);
	struct insn insn;

	for (uint64_t at = 0; at < size && disasm_read(scan->disasm, other->vaddr + at, &insn);
	     at += insn.size)
		if ((insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH) &&
		    insn.via == VIA_DIRECT && insn.target > hot->vaddr &&
		    insn.target - hot->vaddr < hot->size)
			return true;
	return false;
}

/* Whether a jump to @target, in @other, goes on with this call and does not start a new one. */
static bool is_own_part(const struct scan *scan, uint64_t target, const struct symbol *other)
{
	if (target != other->vaddr || cold_suffix(other->name) || has_frame_at(scan, target))
		return true;
	return !*other->name && jumps_back(scan, other);
}

static void follow_direct(struct scan *scan, const struct insn *jump)
{
	uint8_t *mark = mark_at(scan, jump->target);
	struct symbol other;

	if (!mark && !disasm_stub_slot(scan->disasm, jump->target)) {
		if (!body_find(scan->file, jump->target, &other))
			doubt(scan, "it jumps to code that has neither a symbol nor CFI");
		else if (is_own_part(scan, jump->target, &other))
			add_part(scan, &other);
		mark = mark_at(scan, jump->target);
	}
	if (!mark) {
		g_array_append_val(scan->body->exits, *jump);
		return;
	}
	*mark |= MARK_LABEL;
	if (!(*mark & MARK_START))
		doubt(scan, "it jumps into the middle of an instruction");
	if (jump->target >= scan->parts[0].vaddr)
		scan->body->first_label = MIN(scan->body->first_label, jump->target);
}

/* An array of addresses may hold a switch's cases, or functions. */
static bool uses_address_table(const struct scan *scan, const struct insn *jump)
{
	uint64_t first;

	return jump->via == VIA_TABLE &&
	       objfile_read_vaddr(scan->file, jump->target, 0, &first, sizeof(first)) ==
		       sizeof(first) &&
	       mark_at(scan, first);
}

/* A tail call gives up the frame first, so a jump with a frame stays within the function. */
static void follow_indirect(struct scan *scan, const struct insn *jump)
{
	if (jump->via != VIA_SLOT &&
	    (has_frame_at(scan, jump->vaddr) || uses_address_table(scan, jump))) {
		scan->body->has_jump_table = true;
		return;
	}
	g_array_append_val(scan->body->exits, *jump);
	scan->has_computed_exit |= jump->via != VIA_SLOT;
}

/* Follows the jumps from number @next on, which may add more. Returns how many are done. */
static size_t follow_jumps(struct scan *scan, size_t next)
{
	for (; next < scan->jumps->len; next++) {
		struct insn jump = g_array_index(scan->jumps, struct insn, next);

		if (jump.via == VIA_DIRECT)
			follow_direct(scan, &jump);
		else
			follow_indirect(scan, &jump);
	}
	return next;
}

/* A cold part may be reached through a jump table alone. */
static void add_named_parts(struct scan *scan, const char *name)
{
	size_t count, length = strlen(name);
	const struct symbol *functions = objfile_functions(scan->file, &count);

	for (size_t i = 0; i < count; i++)
		if (!strncmp(functions[i].name, name, length) &&
		    cold_suffix(functions[i].name) == functions[i].name + length &&
		    !mark_at(scan, functions[i].vaddr))
			add_part(scan, &functions[i]);
}

static bool has_unreached_code(const struct scan *scan)
{
	for (size_t i = 0; i < scan->part_count; i++)
		for (uint64_t at = 0; at < scan->parts[i].size; at++)
			if ((scan->parts[i].marks[at] & (MARK_DETACHED | MARK_LABEL)) ==
			    MARK_DETACHED)
				return true;
	return false;
}

static void check_reach(struct scan *scan)
{
	bool may_have_landing_pads = scan->has_cfi && scan->body->calls->len;

	if (scan->has_computed_exit && !scan->has_cfi)
		doubt(scan, "it has an indirect jump, and no CFI to tell whether that leaves it");
	if (!scan->body->has_jump_table && !may_have_landing_pads && has_unreached_code(scan))
		doubt(scan, "it has bytes that no jump is known to reach, which may be data");
}

void body_scan(struct body *body, struct objfile *file, struct disasm *disasm,
	       const struct symbol *function)
{
	struct scan scan = { .file = file, .disasm = disasm, .body = body };
	struct unwind_rule rule;
	size_t followed;

	*body = (struct body){
		.exits = g_array_new(false, false, sizeof(struct insn)),
		.calls = g_array_new(false, false, sizeof(struct insn)),
		.first_label = UINT64_MAX,
	};
	scan.jumps = g_array_new(false, false, sizeof(struct insn));
	scan.has_cfi = cfi_rule(file, function->vaddr, &rule);
	add_part(&scan, function);
	followed = follow_jumps(&scan, 0);
	if (body->has_jump_table && *function->name) {
		add_named_parts(&scan, function->name);
		follow_jumps(&scan, followed);
	}
	check_reach(&scan);

	for (size_t i = 0; i < scan.part_count; i++)
		g_free(scan.parts[i].marks);
	g_array_unref(scan.jumps);
}

void body_clear(struct body *body)
{
	g_array_unref(body->exits);
	g_array_unref(body->calls);
}
