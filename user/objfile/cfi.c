/*
 * .eh_frame, through libdw, cut down to what the in-kernel unwinder follows: the CFA, the return
 * address and rbp. A row that needs more becomes UNWIND_STOP, never an approximation.
 */
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "objfile/flow.h"
#include "objfile/internal.h"

enum {
	DWARF_RBP = 6,
	DWARF_RSP = 7
};

struct extent {
	uint64_t start, end;
};

struct cfi {
	Dwarf_CFI *table; /* NULL if the file has none */
	GArray *extents;  /* of the FDEs, sorted; NULL until first used */
};

/*
 * libdw reads both tables whole; without sections, it reads to the end of the file. The names are
 * libelf's own copy, which the file cannot change between this check and their use.
 */
static bool tables_fit(const struct objfile *file)
{
	bool has_frames = false;

	if (!file->section_count)
		return file->size <= MAX_TABLE_BYTES;
	if (!file->section_names ||
	    (file->sections[file->header->e_shstrndx].sh_flags & SHF_COMPRESSED))
		return false;
	for (size_t i = 0; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];
		const char *name =
			elf_strptr(file->elf, file->header->e_shstrndx, section->sh_name);

		if (!name || !g_str_has_prefix(name, ".eh_frame"))
			continue;
		if (!objfile_section_fits(file, section))
			return false;
		has_frames |= !strcmp(name, ".eh_frame");
	}
	return has_frames;
}

static struct cfi *cfi_of(struct objfile *file)
{
	if (!file->cfi) {
		file->cfi = g_new0(struct cfi, 1);
		if (tables_fit(file))
			file->cfi->table = dwarf_getcfi_elf(file->elf);
	}
	return file->cfi;
}

void cfi_free(struct cfi *cfi)
{
	if (!cfi)
		return;
	if (cfi->table)
		dwarf_cfi_end(cfi->table);
	if (cfi->extents)
		g_array_unref(cfi->extents);
	g_free(cfi);
}

/* rsp + N + ((rip & 15) >= K ? 8 : 0): one row for all of a PLT's entries, each of which pushes. */
static bool is_plt_expression(const Dwarf_Op *ops, size_t count)
{
	return count == 9 && ops[0].atom == DW_OP_breg7 && ops[1].atom == DW_OP_breg16 &&
	       ops[2].atom == DW_OP_lit15 && ops[3].atom == DW_OP_and &&
	       ops[4].atom >= DW_OP_lit0 && ops[4].atom <= DW_OP_lit15 && ops[5].atom == DW_OP_ge &&
	       ops[6].atom == DW_OP_lit3 && ops[7].atom == DW_OP_shl && ops[8].atom == DW_OP_plus;
}

static enum unwind_type reduce_cfa(Dwarf_Frame *frame, uint64_t vaddr, int64_t *offset)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count))
		return UNWIND_STOP;
	if (count == 1 && ops[0].atom == DW_OP_bregx) {
		*offset = ops[0].number2;
		if (ops[0].number == DWARF_RSP)
			return UNWIND_SP;
		return ops[0].number == DWARF_RBP ? UNWIND_BP : UNWIND_STOP;
	}
	if (count == 2 && ops[0].atom == DW_OP_breg6 && ops[1].atom == DW_OP_deref) {
		*offset = ops[0].number;
		return UNWIND_BP_DEREF;
	}
	if (is_plt_expression(ops, count)) {
		*offset = ops[0].number + ((int)(vaddr & 15) >= ops[4].atom - DW_OP_lit0 ? 8 : 0);
		return UNWIND_SP;
	}
	return UNWIND_STOP;
}

/* Where the caller's value of a register is. */
enum saved {
	SAVED_NOWHERE,
	SAVED_IN_PLACE,
	SAVED_AT_CFA,
	SAVED_AT_RBP,
	SAVED_ELSEWHERE
};

static enum saved find_saved(Dwarf_Frame *frame, int reg, int64_t *offset)
{
	Dwarf_Op storage[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, reg, storage, &ops, &count))
		return SAVED_ELSEWHERE;
	if (!count)
		return ops ? SAVED_NOWHERE : SAVED_IN_PLACE;
	if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa)
		return SAVED_ELSEWHERE;
	*offset = ops[1].number;
	if (ops[1].atom == DW_OP_plus_uconst)
		return SAVED_AT_CFA;
	return ops[1].atom == DW_OP_breg6 && !*offset ? SAVED_AT_RBP : SAVED_ELSEWHERE;
}

static struct unwind_rule reduce(Dwarf_Frame *frame, uint64_t vaddr)
{
	const struct unwind_rule stop = { .type = UNWIND_STOP };
	int64_t cfa_offset = 0, return_offset = 0, bp_offset = 0;
	struct unwind_rule rule = { 0 };
	enum saved return_address, bp;
	bool is_signal = false;
	int return_reg = dwarf_frame_info(frame, NULL, NULL, &is_signal);

	if (is_signal)
		return (struct unwind_rule){ .type = UNWIND_SIGNAL };
	return_address = find_saved(frame, return_reg, &return_offset);
	if (return_address == SAVED_NOWHERE)
		return (struct unwind_rule){ .type = UNWIND_ROOT };
	rule.type = reduce_cfa(frame, vaddr, &cfa_offset);
	rule.cfa_offset = cfa_offset;
	if (rule.type == UNWIND_STOP || rule.cfa_offset != cfa_offset ||
	    return_address != SAVED_AT_CFA || return_offset != -8)
		return stop;

	bp = find_saved(frame, DWARF_RBP, &bp_offset);
	if (rule.type == UNWIND_BP_DEREF)
		return bp == SAVED_AT_RBP ? rule : stop;
	if (bp == SAVED_AT_CFA && bp_offset < 0 && bp_offset >= INT16_MIN)
		rule.bp_offset = bp_offset;
	else if (bp != SAVED_IN_PLACE)
		rule.bp_offset = UNWIND_BP_LOST;
	return rule;
}

bool cfi_rule(struct objfile *file, uint64_t vaddr, struct unwind_rule *rule)
{
	Dwarf_CFI *table = cfi_of(file)->table;
	Dwarf_Frame *frame;

	if (!table || dwarf_cfi_addrframe(table, vaddr, &frame))
		return false;
	*rule = reduce(frame, vaddr);
	free(frame);
	return true;
}

uint32_t flow_saved_depth(struct objfile *file, uint64_t vaddr, unsigned int gpr)
{
	static const uint8_t dwarf_numbers[] = { 0, 2, 1, 3, DWARF_RSP, DWARF_RBP, 4, 5 };
	int reg = gpr < G_N_ELEMENTS(dwarf_numbers) ? dwarf_numbers[gpr] : gpr;
	Dwarf_CFI *table = cfi_of(file)->table;
	Dwarf_Frame *frame;
	int64_t offset = 0;
	bool saved;

	if (!table || dwarf_cfi_addrframe(table, vaddr, &frame))
		return 0;
	saved = find_saved(frame, reg, &offset) == SAVED_AT_CFA;
	free(frame);
	return saved && offset < 0 && offset >= INT32_MIN ? -offset : 0;
}

/* Whether a CIE's FDEs give addresses as toolchains for x86-64 do. "R" has the last datum. */
static bool has_usual_encoding(const Dwarf_CIE *cie)
{
	return (g_str_has_suffix(cie->augmentation, "R") ||
		g_str_has_suffix(cie->augmentation, "RS")) &&
	       cie->augmentation_data && cie->augmentation_data_size &&
	       cie->augmentation_data[cie->augmentation_data_size - 1] ==
		       (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

/* libdw tells the extent of a row but not of its FDE, so these are read from the section. */
static void collect_extents(struct objfile *file, GArray *extents)
{
	const Elf64_Shdr *section = objfile_section(file, ".eh_frame");
	g_autoptr(GHashTable) usual_cies = g_hash_table_new(NULL, NULL);
	Dwarf_CFI_Entry entry;
	Elf_Data *data;

	if (!section || !objfile_section_fits(file, section))
		return;
	data = elf_rawdata(elf_getscn(file->elf, section - file->sections), NULL);
	for (Dwarf_Off at = 0, next;
	     data && !dwarf_next_cfi(file->header->e_ident, data, true, at, &next, &entry);
	     at = next) {
		int32_t fields[2]; /* the start, relative to this field, and the size */
		struct extent extent;

		if (dwarf_cfi_cie_p(&entry)) {
			if (has_usual_encoding(&entry.cie))
				g_hash_table_add(usual_cies, GSIZE_TO_POINTER(at));
			continue;
		}
		if (entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof(fields) ||
		    !g_hash_table_contains(usual_cies, GSIZE_TO_POINTER(entry.fde.CIE_pointer)))
			continue;
		memcpy(fields, entry.fde.start, sizeof(fields));
		extent.start =
			section->sh_addr + (entry.fde.start - (uint8_t *)data->d_buf) + fields[0];
		extent.end = extent.start + fields[1];
		if (extent.start < extent.end)
			g_array_append_val(extents, extent);
	}
}

static int compare_extents(const void *left, const void *right)
{
	const struct extent *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static int compare_vaddr_to_extent(const void *key, const void *element)
{
	const struct extent *extent = element;
	uint64_t vaddr = *(const uint64_t *)key;

	return (vaddr >= extent->end) - (vaddr < extent->start);
}

bool objfile_code_range(struct objfile *file, uint64_t vaddr, uint64_t *start, uint64_t *end)
{
	struct cfi *cfi = cfi_of(file);
	const struct extent *found;

	if (!cfi->extents) {
		cfi->extents = g_array_new(false, false, sizeof(struct extent));
		collect_extents(file, cfi->extents);
		g_array_sort(cfi->extents, compare_extents);
	}
	if (!cfi->extents->len)
		return false;
	found = bsearch(&vaddr, cfi->extents->data, cfi->extents->len, sizeof(*found),
			compare_vaddr_to_extent);
	if (!found)
		return false;
	*start = found->start;
	*end = found->end;
	return true;
}
