/*
 * An x86-64 ELF file: its symbols, build id and CFI. The file is the target's, and so untrusted:
 * it may be malformed, or shrink while it is open.
 *
 * Symbols and CFI are read on first use, so calls that take a non-const objfile are for one thread
 * at a time. The others, and the reference count, are safe from any thread.
 *
 * A vaddr is an address as the file's own headers give it; a file_off is a position in the file.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "unwind_rule.h"

struct objfile;

struct symbol {
	const char *name; /* as in the file, without a version; lives as long as the objfile */
	uint64_t vaddr;
	uint64_t size;
};

/* Takes @fd over, even on failure. @path is the name that the target knows the file by. */
int objfile_open(int fd, const char *path, struct objfile **file, struct error *err);
/* For the vDSO. Copies @image. */
int objfile_open_memory(const void *image, size_t size, const char *path, struct objfile **file,
			struct error *err);
struct objfile *objfile_ref(struct objfile *file);
void objfile_unref(struct objfile *file);

int objfile_fd(const struct objfile *file); /* -1 if it is in memory */
const char *objfile_path(const struct objfile *file);
const char *objfile_build_id(const struct objfile *file);		  /* hex, or NULL */
const char *objfile_soname(const struct objfile *file);			  /* or NULL */
const char *objfile_debuglink(const struct objfile *file, uint32_t *crc); /* or NULL */
bool objfile_has_section(const struct objfile *file, const char *name);

bool objfile_vaddr_of(const struct objfile *file, uint64_t file_off, uint64_t *vaddr);
bool objfile_file_off_of(const struct objfile *file, uint64_t vaddr, uint64_t *file_off);
/* Whether @vaddr is in a writable segment, .bss included. */
bool objfile_is_data(const struct objfile *file, uint64_t vaddr);
/* Where its last segment ends. */
uint64_t objfile_end_vaddr(const struct objfile *file);
/* The address minus the vaddr, for code mapped at @address from @size bytes at @file_off. */
bool objfile_load_bias(const struct objfile *file, uint64_t address, uint64_t file_off,
		       uint64_t size, uint64_t *bias);

/* The symbol whose extent covers @vaddr, never merely the nearest; of aliases, the public one. */
const struct symbol *objfile_function_at(struct objfile *file, uint64_t vaddr);
const struct symbol *objfile_variable_at(struct objfile *file, uint64_t vaddr);
/* Every defined function of .symtab and .dynsym, aliases and old versions too; no ifuncs. */
const struct symbol *objfile_functions(struct objfile *file, size_t *count);
/* The same for variables, thread-local ones excepted. */
const struct symbol *objfile_variables(struct objfile *file, size_t *count);

/* The rule in force at the instruction that covers @vaddr. */
struct unwind_rule objfile_unwind_rule(struct objfile *file, uint64_t vaddr);
/* Code that is in no file: a JIT's. */
struct code_copy {
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
};

/* The rule for a return address in it: by the frame pointer, unless its epilogue shows none. */
struct unwind_rule code_copy_unwind_rule(const struct code_copy *copy, uint64_t return_address);
/* The extent of the code that one FDE describes around @vaddr: a function, even if stripped. */
bool objfile_code_range(struct objfile *file, uint64_t vaddr, uint64_t *start, uint64_t *end);
