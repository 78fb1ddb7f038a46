/* What the files of objfile/ share. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <libelf.h>

#include "objfile/objfile.h"

/* A sparse file can claim any size at no cost, so no larger table is read. */
#define MAX_TABLE_BYTES (UINT64_C(1) << 30)

struct symbols;
struct cfi;

struct objfile {
	gatomicrefcount refs;
	char *path;
	int fd;
	char *image; /* in place of the fd */
	uint64_t size;

	Elf *elf;
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segments;
	size_t segment_count;
	Elf64_Shdr *sections;
	size_t section_count;
	char *section_names;
	size_t section_names_size;

	char *build_id;
	char *soname;
	char *debuglink;
	uint32_t debuglink_crc;

	/* NULL until first used. */
	struct symbols *symbols;
	struct cfi *cfi;
};

/* These return how many bytes were there. The second stays within one segment that has @flags. */
size_t objfile_read(const struct objfile *file, uint64_t file_off, void *buffer, size_t size);
size_t objfile_read_vaddr(const struct objfile *file, uint64_t vaddr, uint32_t flags, void *buffer,
			  size_t size);
bool objfile_is_code(const struct objfile *file, uint64_t vaddr);
bool objfile_is_go(const struct objfile *file);

const Elf64_Shdr *objfile_section(const struct objfile *file, const char *name);
/* Whether @section has contents that lie in the file and within MAX_TABLE_BYTES. */
bool objfile_section_fits(const struct objfile *file, const Elf64_Shdr *section);
/* The contents of section @index and a NUL, for g_free(). NULL, and a size of 0, if unreadable. */
char *objfile_read_section(const struct objfile *file, size_t index, size_t *size);

/* The symbol whose address the dynamic linker puts in the GOT slot at @vaddr, or NULL. */
const char *objfile_import_at(struct objfile *file, uint64_t vaddr);
void symbols_free(struct symbols *symbols);

/* The rule that .eh_frame gives at @vaddr. False if it gives none. */
bool cfi_rule(struct objfile *file, uint64_t vaddr, struct unwind_rule *rule);
void cfi_free(struct cfi *cfi);

/* The rule at the last byte of a call or system call, if the code after it tells. */
bool epilogue_rule(const struct objfile *file, uint64_t vaddr, struct unwind_rule *rule);

/* Whether the return address is on top of the stack, as at a function's entry and exits. */
static inline bool rule_is_frameless(struct unwind_rule rule)
{
	return rule.type == UNWIND_SP && rule.cfa_offset == 8;
}
