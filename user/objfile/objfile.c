/*
 * An ELF file's headers. Opening reads only those and a few small records. The file is never
 * mapped, since a mapping of a file that shrinks raises SIGBUS.
 */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "objfile/internal.h"

#define MAX_NOTE_BYTES 4096
#define MAX_DYNAMIC_ENTRIES 1024
#define MAX_NAME_BYTES 512
#define MAX_SECTION_NAMES_BYTES (16 << 20)

size_t objfile_read(const struct objfile *file, uint64_t file_off, void *buffer, size_t size)
{
	if (file_off >= file->size)
		return 0;
	size = MIN(size, file->size - file_off);
	if (!file->image)
		return file_read_at(file->fd, buffer, size, file_off);
	memcpy(buffer, file->image + file_off, size);
	return size;
}

/* The loaded segment with all of @flags whose bytes from the file cover @vaddr. */
static const Elf64_Phdr *segment_at(const struct objfile *file, uint64_t vaddr, uint32_t flags)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
		    vaddr - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

size_t objfile_read_vaddr(const struct objfile *file, uint64_t vaddr, uint32_t flags, void *buffer,
			  size_t size)
{
	const Elf64_Phdr *segment = segment_at(file, vaddr, flags);
	uint64_t skip;

	if (!segment)
		return 0;
	skip = vaddr - segment->p_vaddr;
	return objfile_read(file, segment->p_offset + skip, buffer,
			    MIN(size, segment->p_filesz - skip));
}

bool objfile_is_code(const struct objfile *file, uint64_t vaddr)
{
	return segment_at(file, vaddr, PF_X);
}

bool objfile_file_off_of(const struct objfile *file, uint64_t vaddr, uint64_t *file_off)
{
	const Elf64_Phdr *segment = segment_at(file, vaddr, 0);

	if (segment)
		*file_off = vaddr - segment->p_vaddr + segment->p_offset;
	return segment;
}

bool objfile_vaddr_of(const struct objfile *file, uint64_t file_off, uint64_t *vaddr)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD &&
		    file_off - segment->p_offset < segment->p_filesz) {
			*vaddr = file_off - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

bool objfile_is_data(const struct objfile *file, uint64_t vaddr)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
		    vaddr - segment->p_vaddr < segment->p_memsz)
			return true;
	}
	return false;
}

uint64_t objfile_end_vaddr(const struct objfile *file)
{
	uint64_t end = 0;

	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == PT_LOAD)
			end = MAX(end, file->segments[i].p_vaddr + file->segments[i].p_memsz);
	return end;
}

/* A mapping starts at a page, which lld lets the code share with the segment before it. */
bool objfile_load_bias(const struct objfile *file, uint64_t address, uint64_t file_off,
		       uint64_t size, uint64_t *bias)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    segment->p_offset < file_off + size &&
		    file_off < segment->p_offset + segment->p_filesz) {
			*bias = address - file_off + segment->p_offset - segment->p_vaddr;
			return true;
		}
	}
	return false;
}

const Elf64_Shdr *objfile_section(const struct objfile *file, const char *name)
{
	for (size_t i = 0; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];

		if (section->sh_name < file->section_names_size &&
		    !strcmp(file->section_names + section->sh_name, name))
			return section;
	}
	return NULL;
}

bool objfile_has_section(const struct objfile *file, const char *name)
{
	return objfile_section(file, name);
}

bool objfile_is_go(const struct objfile *file)
{
	return objfile_section(file, ".go.buildinfo") || objfile_section(file, ".gopclntab");
}

bool objfile_section_fits(const struct objfile *file, const Elf64_Shdr *section)
{
	return section->sh_type != SHT_NOBITS && section->sh_offset <= file->size &&
	       section->sh_size <= MIN(file->size - section->sh_offset, MAX_TABLE_BYTES);
}

char *objfile_read_section(const struct objfile *file, size_t index, size_t *size)
{
	const Elf64_Shdr *section;
	char *contents;

	*size = 0;
	if (index >= file->section_count || !objfile_section_fits(file, &file->sections[index]))
		return NULL;
	section = &file->sections[index];
	contents = g_try_malloc(section->sh_size + 1);
	if (!contents || objfile_read(file, section->sh_offset, contents, section->sh_size) !=
				 section->sh_size) {
		g_free(contents);
		return NULL;
	}
	contents[section->sh_size] = '\0';
	*size = section->sh_size;
	return contents;
}

/* Sections are optional: a file runs without them. */
static void load_sections(struct objfile *file)
{
	size_t count, names = file->header->e_shstrndx;

	if (elf_getshdrnum(file->elf, &count))
		return;
	file->sections = g_new0(Elf64_Shdr, count);
	for (size_t i = 0; i < count; i++) {
		const Elf64_Shdr *section = elf64_getshdr(elf_getscn(file->elf, i));

		if (!section)
			return;
		memcpy(&file->sections[file->section_count++], section, sizeof(*section));
	}
	if (names < count && file->sections[names].sh_size <= MAX_SECTION_NAMES_BYTES)
		file->section_names = objfile_read_section(file, names, &file->section_names_size);
}

static char *build_id_in(const struct objfile *file, uint64_t file_off, uint64_t size, size_t align)
{
	uint8_t notes[MAX_NOTE_BYTES];
	Elf64_Nhdr note;

	size = objfile_read(file, file_off, notes, MIN(size, sizeof(notes)));
	align = align == 8 ? 8 : 4;
	for (size_t at = 0; at + sizeof(note) <= size;) {
		size_t name = at + sizeof(note), value;

		memcpy(&note, notes + at, sizeof(note));
		value = (name + note.n_namesz + align - 1) & -align;
		if (value + note.n_descsz > size)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz && note.n_namesz == 4 &&
		    !memcmp(notes + name, "GNU", 4)) {
			GString *hex = g_string_new(NULL);

			for (size_t i = 0; i < note.n_descsz; i++)
				g_string_append_printf(hex, "%02x", notes[value + i]);
			return g_string_free(hex, false);
		}
		at = (value + note.n_descsz + align - 1) & -align;
	}
	return NULL;
}

/* Sections come first: a debug file keeps the segments' headers but moves their contents. */
static char *read_build_id(const struct objfile *file)
{
	char *id = NULL;

	for (size_t i = 0; !id && i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];

		if (section->sh_type == SHT_NOTE)
			id = build_id_in(file, section->sh_offset, section->sh_size,
					 section->sh_addralign);
	}
	for (size_t i = 0; !id && i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_NOTE)
			id = build_id_in(file, segment->p_offset, segment->p_filesz,
					 segment->p_align);
	}
	return id;
}

static char *read_soname(const struct objfile *file)
{
	const Elf64_Shdr *dynamic = objfile_section(file, ".dynamic");
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
	char name[MAX_NAME_BYTES];
	size_t size;

	if (!dynamic || dynamic->sh_type != SHT_DYNAMIC || dynamic->sh_link >= file->section_count)
		return NULL;
	size = objfile_read(file, dynamic->sh_offset, entries,
			    MIN(dynamic->sh_size, sizeof(entries)));
	for (size_t i = 0; i < size / sizeof(*entries) && entries[i].d_tag != DT_NULL; i++) {
		uint64_t strings = file->sections[dynamic->sh_link].sh_offset;

		if (entries[i].d_tag != DT_SONAME)
			continue;
		size = objfile_read(file, strings + entries[i].d_un.d_val, name, sizeof(name));
		return memchr(name, '\0', size) ? g_strdup(name) : NULL;
	}
	return NULL;
}

/* The section holds a name, padding to four bytes and a CRC. */
static void load_debuglink(struct objfile *file)
{
	const Elf64_Shdr *section = objfile_section(file, ".gnu_debuglink");
	char link[MAX_NAME_BYTES];
	size_t size, crc_at;

	if (!section || !objfile_section_fits(file, section))
		return;
	size = objfile_read(file, section->sh_offset, link, MIN(section->sh_size, sizeof(link)));
	crc_at = (strnlen(link, size) + 4) & ~3;
	if (crc_at + sizeof(file->debuglink_crc) > size || !*link)
		return;
	file->debuglink = g_strdup(link);
	memcpy(&file->debuglink_crc, link + crc_at, sizeof(file->debuglink_crc));
}

/* Comes before libelf, which would allocate for as many sections as the file claims. */
static const char *header_fault(const struct objfile *file)
{
	Elf64_Ehdr header;

	if (objfile_read(file, 0, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return "it is not an ELF file";
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    header.e_machine != EM_X86_64)
		return "it is not for x86-64";
	if ((header.e_shoff && !header.e_shnum) || header.e_phnum == PN_XNUM)
		return "it has more than 65,000 sections or segments";
	if (header.e_phoff % 8)
		return "its headers are misaligned";
	return NULL;
}

static const char *load(struct objfile *file)
{
	const char *fault = header_fault(file);

	if (fault)
		return fault;
	elf_version(EV_CURRENT);
	file->elf = file->image ? elf_memory(file->image, file->size)
				: elf_begin(file->fd, ELF_C_READ, NULL);
	file->header = elf64_getehdr(file->elf);
	if (!file->header || elf_getphdrnum(file->elf, &file->segment_count))
		return "its headers are damaged";
	file->segments = elf64_getphdr(file->elf);
	if (file->segment_count && !file->segments)
		return "its headers are damaged";
	load_sections(file);
	load_debuglink(file);
	file->build_id = read_build_id(file);
	file->soname = read_soname(file);
	return NULL;
}

static int open_source(int fd, char *image, uint64_t size, const char *path,
		       struct objfile **opened, struct error *err)
{
	struct objfile *file = g_new0(struct objfile, 1);
	const char *fault;

	g_atomic_ref_count_init(&file->refs);
	file->path = g_strdup(path);
	file->fd = fd;
	file->image = image;
	file->size = size;
	fault = load(file);
	if (fault) {
		objfile_unref(file);
		return error_set(err, ENOEXEC, "cannot read %s: %s", path, fault);
	}
	*opened = file;
	return 0;
}

int objfile_open(int fd, const char *path, struct objfile **file, struct error *err)
{
	struct stat st;

	if (fstat(fd, &st) || !S_ISREG(st.st_mode)) {
		close(fd);
		return error_set(err, EINVAL, "cannot read %s: it is not a regular file", path);
	}
	return open_source(fd, NULL, st.st_size, path, file, err);
}

int objfile_open_memory(const void *image, size_t size, const char *path, struct objfile **file,
			struct error *err)
{
	return open_source(-1, g_memdup2(image, size), size, path, file, err);
}

struct objfile *objfile_ref(struct objfile *file)
{
	g_atomic_ref_count_inc(&file->refs);
	return file;
}

void objfile_unref(struct objfile *file)
{
	if (!file || !g_atomic_ref_count_dec(&file->refs))
		return;
	symbols_free(file->symbols);
	cfi_free(file->cfi);
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
	g_free(file->image);
	g_free(file->sections);
	g_free(file->section_names);
	g_free(file->build_id);
	g_free(file->soname);
	g_free(file->debuglink);
	g_free(file->path);
	g_free(file);
}

int objfile_fd(const struct objfile *file)
{
	return file->fd;
}

const char *objfile_path(const struct objfile *file)
{
	return file->path;
}

const char *objfile_build_id(const struct objfile *file)
{
	return file->build_id;
}

const char *objfile_soname(const struct objfile *file)
{
	return file->soname;
}

const char *objfile_debuglink(const struct objfile *file, uint32_t *crc)
{
	*crc = file->debuglink_crc;
	return file->debuglink;
}
