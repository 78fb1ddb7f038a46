/* Where to probe a function's exits, in place of a return probe, which rewrites the stack. */
#include <errno.h>

#include "objfile/body.h"
#include "objfile/internal.h"
#include "objfile/placement.h"

#define MAX_TAIL_FUNCTIONS 64

struct search {
	struct objfile *file;
	struct disasm *disasm;
	bool follow_tails;
	GArray *exits; /* struct placement */
	/* The function itself, then those that its tail calls lead to. */
	struct symbol functions[MAX_TAIL_FUNCTIONS];
	size_t function_count;
};

/* Queues the function that @jump leads to. False if the jump has to stand as the exit. */
static bool follow_tail(struct search *search, const struct insn *jump)
{
	struct symbol callee;

	if (!search->follow_tails || jump->flow == FLOW_RETURN || jump->via != VIA_DIRECT ||
	    disasm_stub_slot(search->disasm, jump->target) ||
	    !body_find(search->file, jump->target, &callee))
		return false;
	for (size_t i = 0; i < search->function_count; i++)
		if (search->functions[i].vaddr == callee.vaddr)
			return true;
	if (search->function_count == MAX_TAIL_FUNCTIONS)
		return false;
	search->functions[search->function_count++] = callee;
	return true;
}

static const char *add_exit(struct search *search, const struct insn *insn)
{
	struct placement exit = {
		.vaddr = insn->vaddr,
		.emulated = insn->probing == PROBING_EMULATED,
		.tail_call = insn->flow != FLOW_RETURN,
		.conditional = insn->flow == FLOW_BRANCH,
	};

	if (insn->probing == PROBING_UNSAFE)
		return "it leaves by an instruction that the kernel cannot probe";
	objfile_file_off_of(search->file, insn->vaddr, &exit.file_off);
	g_array_append_val(search->exits, exit);
	return NULL;
}

static const char *add_exits_of(struct search *search, const struct symbol *function)
{
	const char *fault = body_fault(search->file, function);
	struct body body;

	if (fault)
		return fault;
	if (body_is_go(search->file, function))
		return "it is a Go function, whose calls move between threads and stacks";
	body_scan(&body, search->file, search->disasm, function);
	fault = body.doubt;
	for (size_t i = 0; !fault && i < body.exits->len; i++) {
		const struct insn *insn = &g_array_index(body.exits, struct insn, i);

		if (!follow_tail(search, insn))
			fault = add_exit(search, insn);
	}
	body_clear(&body);
	return fault;
}

static int compare_exits(const void *left, const void *right)
{
	const struct placement *a = left, *b = right;

	return (a->vaddr > b->vaddr) - (a->vaddr < b->vaddr);
}

/* Functions written in assembly can share their ends. */
static size_t sort_distinct(GArray *array)
{
	struct placement *exits = (struct placement *)array->data;
	size_t count = 0;

	g_array_sort(array, compare_exits);
	for (size_t i = 0; i < array->len; i++)
		if (!count || exits[i].vaddr != exits[count - 1].vaddr)
			exits[count++] = exits[i];
	return count;
}

int placement_exits(struct objfile *file, const struct symbol *function, bool follow_tails,
		    struct placement **exits, size_t *count, struct error *err)
{
	struct search search = {
		.file = file,
		.disasm = disasm_new(file),
		.follow_tails = follow_tails,
		.exits = g_array_new(false, false, sizeof(struct placement)),
		.functions = { *function },
		.function_count = 1,
	};
	const char *fault = NULL;
	size_t done = 0;

	while (!fault && done < search.function_count)
		fault = add_exits_of(&search, &search.functions[done++]);
	disasm_free(search.disasm);
	if (fault) {
		g_array_unref(search.exits);
		return error_set(err, ENOTSUP, "cannot probe the exits of %s in %s: %s%s",
				 function->name, objfile_path(file),
				 done > 1 ? "it ends in another function, and " : "", fault);
	}
	*count = sort_distinct(search.exits);
	*exits = (struct placement *)g_array_free(search.exits, false);
	return 0;
}
