/*
 * Symbols by address, and imports by GOT slot. The string tables stay in memory; the symbol and
 * relocation tables only pass through it.
 */
#include <string.h>

#include "objfile/internal.h"

#define BATCH_ENTRIES 1024

/* Sorted by address, and of aliases the best name last. Extents may nest. */
struct symbol_index {
	struct symbol *symbols;
	uint64_t *reach; /* reach[i] is the highest end among symbols[0..i] */
	size_t count;
};

struct symbol_table {
	const Elf64_Shdr *section; /* NULL if the file has none */
	char *names;
	size_t names_size;
};

struct symbols {
	struct symbol_table dynsym, symtab;
	struct symbol_index functions, variables;
	GHashTable *imports; /* a GOT slot's vaddr -> its name; NULL until first used */
};

struct candidate {
	struct symbol symbol;
	bool local;
};

/* Symbols and relocations are the same size, so one reader serves both. */
union entry {
	Elf64_Sym symbol;
	Elf64_Rela relocation;
};

struct entry_reader {
	const struct objfile *file;
	const Elf64_Shdr *section;
	uint64_t done_bytes;
	size_t next, count;
	union entry batch[BATCH_ENTRIES];
};

_Static_assert(sizeof(Elf64_Sym) == sizeof(Elf64_Rela), "entries are of one size");

static const union entry *next_entry(struct entry_reader *reader)
{
	if (reader->next == reader->count) {
		const Elf64_Shdr *section = reader->section;
		size_t size = MIN(sizeof(reader->batch), section->sh_size - reader->done_bytes);

		size = objfile_read(reader->file, section->sh_offset + reader->done_bytes,
				    reader->batch, size);
		reader->done_bytes += size;
		reader->count = size / sizeof(union entry);
		reader->next = 0;
	}
	return reader->next < reader->count ? &reader->batch[reader->next++] : NULL;
}

static void table_load(struct symbol_table *table, const struct objfile *file, uint32_t type)
{
	for (size_t i = 0; i < file->section_count && !table->section; i++)
		if (file->sections[i].sh_type == type &&
		    objfile_section_fits(file, &file->sections[i]))
			table->section = &file->sections[i];
	if (!table->section)
		return;
	table->names = objfile_read_section(file, table->section->sh_link, &table->names_size);
	if (!table->names)
		return;
	/* .symtab spells a version as name@VERSION. */
	for (char *at = table->names, *end = at + table->names_size;
	     (at = memchr(at, '@', end - at));)
		*at = '\0';
}

static const char *table_name(const struct symbol_table *table, const Elf64_Sym *symbol)
{
	if (symbol->st_name >= table->names_size || !table->names[symbol->st_name])
		return NULL;
	return table->names + symbol->st_name;
}

static void collect(const struct objfile *file, const struct symbol_table *table, int type,
		    GArray *candidates)
{
	struct entry_reader reader = { .file = file, .section = table->section };
	const union entry *entry;

	while (table->section && (entry = next_entry(&reader))) {
		const Elf64_Sym *symbol = &entry->symbol;
		struct candidate candidate = {
			{ table_name(table, symbol), symbol->st_value, symbol->st_size },
			.local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
		};

		if (ELF64_ST_TYPE(symbol->st_info) == type && candidate.symbol.name &&
		    symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
		    symbol->st_size <= UINT64_MAX - symbol->st_value)
			g_array_append_val(candidates, candidate);
	}
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Of two aliases the better sorts later: pthread_mutex_lock after __pthread_mutex_lock. */
static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	const char *a_name = a->symbol.name, *b_name = b->symbol.name;
	int order = COMPARE(a->symbol.vaddr, b->symbol.vaddr) ?: COMPARE(b->local, a->local);

	if (!order)
		order = COMPARE(strspn(b_name, "_"), strspn(a_name, "_"));
	if (!order)
		order = COMPARE(strlen(b_name), strlen(a_name));
	return order ?: strcmp(b_name, a_name);
}

static void index_build(struct symbol_index *index, const struct objfile *file, int type)
{
	g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
	const struct symbol *last = NULL;
	uint64_t reach = 0;

	collect(file, &file->symbols->dynsym, type, candidates);
	collect(file, &file->symbols->symtab, type, candidates);
	g_array_sort(candidates, compare_candidates);
	index->symbols = g_new(struct symbol, candidates->len + 1);
	index->reach = g_new(uint64_t, candidates->len + 1);
	for (size_t i = 0; i < candidates->len; i++) {
		const struct symbol *symbol =
			&g_array_index(candidates, struct candidate, i).symbol;

		if (last && last->vaddr == symbol->vaddr && !strcmp(last->name, symbol->name))
			continue;
		reach = MAX(reach, symbol->vaddr + symbol->size);
		index->reach[index->count] = reach;
		index->symbols[index->count++] = *symbol;
		last = symbol;
	}
}

static const struct symbol *index_find(const struct symbol_index *index, uint64_t vaddr)
{
	size_t low = 0, high = index->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (index->symbols[middle].vaddr <= vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	while (low-- && index->reach[low] > vaddr)
		if (vaddr - index->symbols[low].vaddr < index->symbols[low].size)
			return &index->symbols[low];
	return NULL;
}

static struct symbols *symbols_of(struct objfile *file)
{
	if (!file->symbols) {
		file->symbols = g_new0(struct symbols, 1);
		table_load(&file->symbols->dynsym, file, SHT_DYNSYM);
		table_load(&file->symbols->symtab, file, SHT_SYMTAB);
	}
	return file->symbols;
}

static const struct symbol_index *index_of(struct objfile *file, int type)
{
	struct symbols *symbols = symbols_of(file);
	struct symbol_index *index = type == STT_FUNC ? &symbols->functions : &symbols->variables;

	if (!index->symbols)
		index_build(index, file, type);
	return index;
}

const struct symbol *objfile_function_at(struct objfile *file, uint64_t vaddr)
{
	return index_find(index_of(file, STT_FUNC), vaddr);
}

const struct symbol *objfile_variable_at(struct objfile *file, uint64_t vaddr)
{
	return index_find(index_of(file, STT_OBJECT), vaddr);
}

const struct symbol *objfile_functions(struct objfile *file, size_t *count)
{
	const struct symbol_index *index = index_of(file, STT_FUNC);

	*count = index->count;
	return index->symbols;
}

const struct symbol *objfile_variables(struct objfile *file, size_t *count)
{
	const struct symbol_index *index = index_of(file, STT_OBJECT);

	*count = index->count;
	return index->symbols;
}

static void collect_imports(const struct objfile *file, const char *section_name)
{
	struct entry_reader reader = { .file = file,
				       .section = objfile_section(file, section_name) };
	const struct symbol_table *dynsym = &file->symbols->dynsym;
	const union entry *entry;

	if (!dynsym->section || !reader.section || !objfile_section_fits(file, reader.section))
		return;
	while ((entry = next_entry(&reader))) {
		uint32_t type = ELF64_R_TYPE(entry->relocation.r_info);
		uint64_t at = ELF64_R_SYM(entry->relocation.r_info) * sizeof(Elf64_Sym);
		Elf64_Sym symbol;

		if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
		    at < dynsym->section->sh_size &&
		    objfile_read(file, dynsym->section->sh_offset + at, &symbol, sizeof(symbol)) ==
			    sizeof(symbol))
			g_hash_table_insert(file->symbols->imports,
					    GSIZE_TO_POINTER(entry->relocation.r_offset),
					    (char *)table_name(dynsym, &symbol));
	}
}

const char *objfile_import_at(struct objfile *file, uint64_t vaddr)
{
	struct symbols *symbols = symbols_of(file);

	if (!symbols->imports) {
		symbols->imports = g_hash_table_new(NULL, NULL);
		collect_imports(file, ".rela.plt");
		collect_imports(file, ".rela.dyn");
	}
	return g_hash_table_lookup(symbols->imports, GSIZE_TO_POINTER(vaddr));
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	if (symbols->imports)
		g_hash_table_destroy(symbols->imports);
	g_free(symbols->functions.symbols);
	g_free(symbols->functions.reach);
	g_free(symbols->variables.symbols);
	g_free(symbols->variables.reach);
	g_free(symbols->dynsym.names);
	g_free(symbols->symtab.names);
	g_free(symbols);
}
