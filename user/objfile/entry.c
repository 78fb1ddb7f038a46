/*
 * Where to probe a function's entry. Every call runs the instructions from the entry to the first
 * jump, so those are the choices. Walking them tracks the argument and rsp, which gives the unwind
 * rule whether or not the file has CFI. No jump is followed: it is a good place itself, and other
 * callers may reach its target.
 */
#include <errno.h>

#include "objfile/body.h"
#include "objfile/internal.h"
#include "objfile/placement.h"

#define MAX_PREFIX_INSNS 32
#define MAX_FRAME_BYTES (1 << 20)

static const uint8_t argument_registers[] = { GPR_DI, GPR_SI, GPR_DX, GPR_CX, GPR_8, GPR_9 };

struct request {
	struct objfile *file;
	const struct symbol *function;
	int arg;
	bool allow_late;
};

/* What holds just before an instruction. */
struct state {
	uint32_t arg_holders; /* GPR_BIT()s */
	int64_t cfa_offset;
	bool late;
};

/* Moves @state past @insn. False if no later instruction will do. */
static bool step(const struct request *request, struct state *state, const struct insn *insn)
{
	bool copies_arg = insn->is_move && (state->arg_holders & GPR_BIT(insn->source));

	if (!insn->effects_known || (insn->written & (GPR_BIT(GPR_SP) | GPR_BIT(GPR_BP))) ||
	    insn->store == STORE_OTHER || (insn->store == STORE_ATOMIC && !request->allow_late))
		return false;
	state->late |= insn->store == STORE_ATOMIC;
	state->cfa_offset -= insn->sp_change;
	state->arg_holders &= ~insn->written;
	if (copies_arg)
		state->arg_holders |= insn->written;
	return (request->arg < 0 || state->arg_holders) && state->cfa_offset >= 8 &&
	       state->cfa_offset <= MAX_FRAME_BYTES;
}

static struct placement place(const struct request *request, const struct state *state,
			      const struct insn *insn)
{
	struct placement placement = {
		.vaddr = insn->vaddr,
		.emulated = insn->probing == PROBING_EMULATED,
		.late = state->late,
		.rule = { .type = UNWIND_SP, .cfa_offset = state->cfa_offset },
	};

	objfile_file_off_of(request->file, insn->vaddr, &placement.file_off);
	if (request->arg >= 0) {
		placement.arg_reg = argument_registers[request->arg];
		if (!(state->arg_holders & GPR_BIT(placement.arg_reg)))
			placement.arg_reg = __builtin_ctz(state->arg_holders);
	}
	return placement;
}

/* Whether control might come to @insn, which is past the entry, other than through the entry. */
static bool has_side_door(const struct request *request, const struct body *body,
			  const struct insn *insn)
{
	const struct symbol *owner = objfile_function_at(request->file, insn->vaddr);
	uint64_t entry = request->function->vaddr;

	if (owner && owner->vaddr > entry)
		return true;
	return body->first_label > entry && body->first_label <= insn->vaddr;
}

static bool is_worth_moving_to(const struct body *body, const struct insn *insn)
{
	/* Older kernels emulate a call but not its push to the shadow stack, which is fatal. */
	if (insn->flow == FLOW_CALL)
		return false;
	/* Where some jumps are unknown, only a push will do: no loop repeats one. */
	return insn->is_push || !(body->doubt || body->has_jump_table);
}

/* The first emulated choice or, failing that, the first choice at all. */
static bool choose(const struct request *request, struct disasm *disasm, const struct body *body,
		   struct placement *placement)
{
	const struct symbol *function = request->function;
	struct state state = {
		.arg_holders = request->arg < 0 ? 0 : GPR_BIT(argument_registers[request->arg]),
		.cfa_offset = 8,
	};
	bool found = false;
	struct insn insn;
	uint64_t at = 0;

	for (int i = 0; i < MAX_PREFIX_INSNS; i++, at += insn.size) {
		if (!disasm_read(disasm, function->vaddr + at, &insn) ||
		    insn.size > function->size - at || (at && has_side_door(request, body, &insn)))
			break;
		if (insn.probing != PROBING_UNSAFE && (!at || is_worth_moving_to(body, &insn)) &&
		    (!found || insn.probing == PROBING_EMULATED)) {
			*placement = place(request, &state, &insn);
			placement->repeats = body->first_label == function->vaddr;
			found = true;
		}
		if ((found && placement->emulated) || !step(request, &state, &insn))
			break;
	}
	return found;
}

static bool ignores_arg(const struct request *request, const struct body *body)
{
	for (guint i = 0; i < body->exits->len; i++) {
		if (g_array_index(body->exits, struct insn, i).flow != FLOW_RETURN)
			return false;
	}
	return request->arg >= 0 && !body->doubt && !body->calls->len &&
	       !(body->mentioned & GPR_BIT(argument_registers[request->arg]));
}

static const char *find_entry(const struct request *request, struct placement *placement)
{
	const char *fault = body_fault(request->file, request->function);
	struct disasm *disasm;
	struct body body;
	struct insn first;

	if (fault)
		return fault;
	if (request->arg >= (int)G_N_ELEMENTS(argument_registers))
		return "only the first six arguments are in registers";

	disasm = disasm_new(request->file);
	body_scan(&body, request->file, disasm, request->function);
	if (!disasm_read(disasm, request->function->vaddr, &first))
		fault = "its first instruction cannot be decoded";
	else if (!choose(request, disasm, &body, placement))
		fault = first.store == STORE_ATOMIC
				? "it starts with an atomic write, which the kernel cannot probe"
				: "it starts with an instruction that the kernel cannot probe safely";
	placement->ignores_arg = ignores_arg(request, &body);
	body_clear(&body);
	disasm_free(disasm);
	return fault;
}

static int place_entry(struct request request, struct placement *placement, struct error *err)
{
	const char *fault = find_entry(&request, placement);

	if (!fault)
		return 0;
	return error_set(err, ENOTSUP, "cannot probe %s in %s: %s", request.function->name,
			 objfile_path(request.file), fault);
}

int placement_entry(struct objfile *file, const struct symbol *function, int arg,
		    struct placement *placement, struct error *err)
{
	return place_entry((struct request){ file, function, arg, false }, placement, err);
}

int placement_entry_or_late(struct objfile *file, const struct symbol *function, int arg,
			    struct placement *placement, struct error *err)
{
	return place_entry((struct request){ file, function, arg, true }, placement, err);
}
