/*
 * Probe placement on arbitrary code. The input is the one function of an ELF file, and every probe
 * must be on an instruction that Capstone, asked directly, finds in a line from the entry.
 */
#include <assert.h>
#include <capstone.h>
#include <elf.h>
#include <glib.h>
#include <string.h>

#include "objfile/placement.h"

struct image {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	uint8_t code[];
};

#define BASE 0x400000
#define ENTRY (BASE + sizeof(struct image))

static struct objfile *wrap(const uint8_t *code, size_t size)
{
	size_t total = sizeof(struct image) + size;
	struct image *image = g_malloc(total);
	struct objfile *file = NULL;

	image->header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_machine = EM_X86_64,
		.e_phoff = offsetof(struct image, segment),
		.e_phnum = 1,
	};
	image->segment = (Elf64_Phdr){
		.p_type = PT_LOAD,
		.p_flags = PF_R | PF_X,
		.p_vaddr = BASE,
		.p_filesz = total,
	};
	memcpy(image->code, code, size);
	objfile_open_memory(image, total, "fuzz", &file, NULL);
	g_free(image);
	assert(file);
	return file;
}

static void check(const struct placement *placement, const cs_insn *insns, size_t count)
{
	size_t i = 0;

	while (i < count && insns[i].address != placement->vaddr)
		i++;
	assert(i < count);
	assert(!g_str_has_prefix(insns[i].mnemonic, "lock"));
	assert(placement->file_off == placement->vaddr - BASE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct symbol function = { "f", ENTRY, size };
	g_autofree struct placement *exits = NULL;
	size_t insn_count, exit_count;
	struct call_target target;
	struct placement entry;
	struct objfile *file;
	cs_insn *insns = NULL;
	csh capstone;

	if (!size)
		return 0;
	file = wrap(data, size);
	cs_open(CS_ARCH_X86, CS_MODE_64, &capstone);
	insn_count = cs_disasm(capstone, data, size, ENTRY, 0, &insns);

	if (!placement_entry_or_late(file, &function, size % 7 - 1, &entry, NULL)) {
		check(&entry, insns, insn_count);
		assert(entry.arg_reg < 16 && entry.rule.cfa_offset >= 8);
	}
	if (!placement_exits(file, &function, &exits, &exit_count, NULL))
		for (size_t i = 0; i < exit_count; i++)
			check(&exits[i], insns, insn_count);
	placement_call_target(file, ENTRY + size / 2, &target);
	objfile_unwind_rule(file, ENTRY + size / 2);

	cs_free(insns, insn_count);
	cs_close(&capstone);
	objfile_unref(file);
	return 0;
}
