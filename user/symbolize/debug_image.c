/*
 * Given a file, libdw reads or inflates every debug section into memory, or maps it and dies when
 * the file shrinks; and it opens the alt file that the file names, which may be a FIFO. So it gets
 * an ELF image made here instead: a page of headers, then one mapping for each section in use.
 *
 *  - A compressed section is inflated into an unlinked file, so that its pages too are resident
 *    only while they are read.
 *  - A page that has gone from the file is replaced with zeros, by a SIGBUS handler.
 *  - The image has no path and no alt link. libdw would still open a split unit's file if asked for
 *    a skeleton's sub-DIE, so nothing asks.
 */
#include "symbolize/debug_image.h"

#include <fcntl.h>
#include <gelf.h>
#include <glib.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"

#define PAGE 4096
#define MAX_SECTION_BYTES (UINT64_C(8) << 30)
#define MAX_INFLATED_IN_MEMORY (UINT64_C(64) << 20)
#define MAX_INFLATION 64    /* DWARF compresses about fourfold */
#define MAX_UNITS (1 << 18) /* libdw takes a kilobyte for each */
#define MAX_RESIDENT_BYTES (4 << 20)
#define FAULT_AROUND_BYTES 65536 /* what the kernel maps for one byte that is read */
#define CHUNK_BYTES 65536

static const char *const section_names[DEBUG_SECTION_COUNT] = {
	[DEBUG_INFO] = ".debug_info",
	[DEBUG_TYPES] = ".debug_types",
	[DEBUG_ABBREV] = ".debug_abbrev",
	[DEBUG_STR] = ".debug_str",
	[DEBUG_STR_OFFSETS] = ".debug_str_offsets",
	[DEBUG_ADDR] = ".debug_addr",
	[DEBUG_LINE] = ".debug_line",
	[DEBUG_LINE_STR] = ".debug_line_str",
	[DEBUG_RANGES] = ".debug_ranges",
	[DEBUG_RNGLISTS] = ".debug_rnglists",
	[DEBUG_ARANGES] = ".debug_aranges",
};

/* Where a section lies in the file. */
struct source {
	uint64_t file_off;
	uint64_t stored_size;
	uint64_t size;
	bool deflated;
};

struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr null;
	Elf64_Shdr names_section;
	Elf64_Shdr sections[DEBUG_SECTION_COUNT];
	char names[256];
};

struct debug_image {
	int fd;
	struct stat as_opened;
	struct headers *headers; /* the start of the image */
	size_t size;
	size_t resident_bytes;
	Elf *elf;
	Dwarf *dwarf;
	char *alt_path;
	char *alt_build_id;
	struct debug_image *alt;
};

/* A signal handler takes no argument, so these cannot be the image's. */
static __thread volatile sig_atomic_t reading, faulted;
static struct sigaction earlier_action;

static void on_bus_error(int number, siginfo_t *info, void *context G_GNUC_UNUSED)
{
	char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % PAGE;

	if (reading && info->si_code == BUS_ADRERR &&
	    mmap(page, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page) {
		faulted = true;
		return;
	}
	sigaction(number, &earlier_action, NULL);
	raise(number);
}

/* Each time, because a program's other parts, or its test framework, may have replaced it. */
static void catch_bus_errors(void)
{
	struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO }, old;

	if (!sigaction(SIGBUS, &action, &old) && old.sa_sigaction != on_bus_error)
		earlier_action = old;
}

/* Leaves @source empty if the section cannot be used. */
static void describe_source(const struct debug_image *image, const GElf_Shdr *header,
			    struct source *source)
{
	struct source found = { header->sh_offset, header->sh_size, header->sh_size, false };
	uint64_t file_size = image->as_opened.st_size;
	Elf64_Chdr compression;

	if (found.file_off > file_size || found.size > file_size - found.file_off)
		return;
	if (header->sh_flags & SHF_COMPRESSED) {
		if (found.size < sizeof(compression) ||
		    file_read_at(image->fd, &compression, sizeof(compression), found.file_off) !=
			    sizeof(compression) ||
		    compression.ch_type != ELFCOMPRESS_ZLIB ||
		    compression.ch_size > MAX(found.size * MAX_INFLATION, MAX_INFLATED_IN_MEMORY))
			return;
		found.file_off += sizeof(compression);
		found.stored_size -= sizeof(compression);
		found.size = compression.ch_size;
		found.deflated = true;
	}
	if (found.size <= MAX_SECTION_BYTES)
		*source = found;
}

/* The section holds a path, its terminator, and then the bytes of a build id. */
static void read_alt_link(struct debug_image *image, const GElf_Shdr *header)
{
	char link[PATH_MAX];
	size_t size = file_read_at(image->fd, link, MIN(header->sh_size, sizeof(link)),
				   header->sh_offset);
	size_t length = strnlen(link, size);

	if (image->alt_path || length + 1 >= size)
		return;

	GString *build_id = g_string_new(NULL);
	for (size_t i = length + 1; i < size; i++)
		g_string_append_printf(build_id, "%02x", (uint8_t)link[i]);
	image->alt_path = g_strdup(link);
	image->alt_build_id = g_string_free(build_id, false);
}

static void find_sources(struct debug_image *image, struct source *sources)
{
	Elf *elf = elf_begin(image->fd, ELF_C_READ, NULL);
	size_t names = 0;

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
			continue;

		const char *name = elf_strptr(elf, names, header.sh_name);
		if (!g_strcmp0(name, ".gnu_debugaltlink"))
			read_alt_link(image, &header);
		for (int i = 0; i < DEBUG_SECTION_COUNT; i++)
			if (!g_strcmp0(name, section_names[i]))
				describe_source(image, &header, &sources[i]);
	}
	elf_end(elf);
}

/* An unlinked file for @size bytes. It never takes more than a quarter of a disk's free space. */
static int open_scratch_file(uint64_t size)
{
	const char *directory = g_getenv("TMPDIR");
	int fd = open(directory ?: "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	struct statvfs disk;

	if (fd >= 0 && !fstatvfs(fd, &disk) && size <= disk.f_bavail * disk.f_frsize / 4)
		return fd;
	if (fd >= 0)
		close(fd);
	return size <= MAX_INFLATED_IN_MEMORY ? memfd_create("dwarf", MFD_CLOEXEC) : -1;
}

static bool inflate_to(int out_fd, int in_fd, const struct source *source)
{
	uint8_t in[CHUNK_BYTES], out[CHUNK_BYTES];
	z_stream stream = { 0 };
	int status = inflateInit(&stream);

	while (status == Z_OK && stream.total_out <= source->size) {
		if (!stream.avail_in) {
			stream.next_in = in;
			stream.avail_in = file_read_at(
				in_fd, in, MIN(sizeof(in), source->stored_size - stream.total_in),
				source->file_off + stream.total_in);
		}
		stream.next_out = out;
		stream.avail_out = sizeof(out);
		status = inflate(&stream, Z_NO_FLUSH);

		ssize_t produced = sizeof(out) - stream.avail_out;
		if (write(out_fd, out, produced) != produced)
			status = Z_ERRNO;
	}
	inflateEnd(&stream);
	return status == Z_STREAM_END && stream.total_out == source->size;
}

/* With room for a start inside a page, and for a page of zeros to end an unterminated string. */
static size_t room_for(const struct source *source)
{
	return (source->size / PAGE + 3) * PAGE;
}

static void map_section(struct debug_image *image, const struct source *source, size_t image_off,
			Elf64_Shdr *header)
{
	int fd = source->deflated ? open_scratch_file(source->size) : image->fd;
	uint64_t file_off = source->deflated ? 0 : source->file_off;
	size_t skew = file_off % PAGE;

	if (fd < 0)
		return;
	if ((!source->deflated || inflate_to(fd, image->fd, source)) &&
	    mmap((char *)image->headers + image_off, skew + source->size, PROT_READ,
		 MAP_PRIVATE | MAP_FIXED, fd, file_off - skew) != MAP_FAILED) {
		header->sh_type = SHT_PROGBITS;
		header->sh_offset = image_off + skew;
		header->sh_size = source->size;
	}
	if (source->deflated)
		close(fd);
}

static void write_headers(struct headers *headers)
{
	char *name = headers->names + 1;

	headers->file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shoff = offsetof(struct headers, null),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = 2 + DEBUG_SECTION_COUNT,
		.e_shstrndx = 1,
	};
	headers->names_section = (Elf64_Shdr){
		.sh_type = SHT_STRTAB,
		.sh_offset = offsetof(struct headers, names),
		.sh_size = sizeof(headers->names),
	};
	for (int i = 0; i < DEBUG_SECTION_COUNT; i++) {
		headers->sections[i].sh_name = name - headers->names;
		headers->sections[i].sh_type = SHT_NOBITS;
		name = stpcpy(name, section_names[i]) + 1;
	}
}

static bool build(struct debug_image *image)
{
	struct source sources[DEBUG_SECTION_COUNT] = { 0 };

	if (fstat(image->fd, &image->as_opened))
		return false;
	find_sources(image, sources);
	/* An alt file may hold nothing but strings. */
	if (!sources[DEBUG_INFO].size && !sources[DEBUG_STR].size)
		return false;

	image->size = PAGE;
	for (int i = 0; i < DEBUG_SECTION_COUNT; i++)
		image->size += room_for(&sources[i]);

	void *start = mmap(NULL, image->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED)
		return false;
	image->headers = start;
	if (mprotect(start, PAGE, PROT_READ | PROT_WRITE))
		return false;
	write_headers(image->headers);

	size_t image_off = PAGE;
	for (int i = 0; i < DEBUG_SECTION_COUNT; i++) {
		if (sources[i].size)
			map_section(image, &sources[i], image_off, &image->headers->sections[i]);
		image_off += room_for(&sources[i]);
	}
	image->elf = elf_memory(start, image->size);
	return image->elf;
}

struct debug_image *debug_image_new(int fd)
{
	struct debug_image *image = g_new0(struct debug_image, 1);

	image->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (!build(image))
		g_clear_pointer(&image, debug_image_free);
	return image;
}

void debug_image_free(struct debug_image *image)
{
	if (!image)
		return;
	dwarf_end(image->dwarf);
	debug_image_free(image->alt);
	elf_end(image->elf);
	if (image->headers)
		munmap(image->headers, image->size);
	if (image->fd >= 0)
		close(image->fd);
	g_free(image->alt_path);
	g_free(image->alt_build_id);
	g_free(image);
}

const char *debug_image_alt_link(const struct debug_image *image, const char **build_id)
{
	*build_id = image->alt_build_id;
	return image->alt_path;
}

void debug_image_set_alt(struct debug_image *image, struct debug_image *alt)
{
	image->alt = alt;
}

static void release_pages(struct debug_image *image)
{
	for (; image; image = image->alt) {
		madvise((char *)image->headers + PAGE, image->size - PAGE, MADV_DONTNEED);
		image->resident_bytes = 0;
	}
}

static bool is_unchanged(const struct debug_image *image)
{
	struct stat now;

	return !image || (!fstat(image->fd, &now) && now.st_size == image->as_opened.st_size &&
			  !memcmp(&now.st_mtim, &image->as_opened.st_mtim, sizeof(now.st_mtim)));
}

void debug_image_begin(void)
{
	catch_bus_errors();
	faulted = false;
	reading = true;
}

bool debug_image_end(struct debug_image *image)
{
	reading = false;
	release_pages(image);
	return !faulted && is_unchanged(image) && is_unchanged(image->alt);
}

/* To reach a unit, libdw reads the header of each before it. Here those pages are accounted for. */
static bool read_unit_headers(struct debug_image *image)
{
	Dwarf_Off previous = 0;
	Dwarf_CU *unit = NULL;
	Dwarf_Die root;

	for (size_t count = 0; count < MAX_UNITS; count++) {
		if (dwarf_get_units(image->dwarf, unit, &unit, NULL, NULL, &root, NULL))
			return true;
		debug_image_account(image,
				    MIN(dwarf_dieoffset(&root) - previous, FAULT_AROUND_BYTES));
		previous = dwarf_dieoffset(&root);
	}
	return false;
}

Dwarf *debug_image_dwarf(struct debug_image *image)
{
	if (image->dwarf)
		return image->dwarf;
	image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
	if (!read_unit_headers(image))
		g_clear_pointer(&image->dwarf, dwarf_end);
	if (image->dwarf && image->alt)
		dwarf_setalt(image->dwarf, debug_image_dwarf(image->alt));
	return image->dwarf;
}

const uint8_t *debug_image_section(const struct debug_image *image, enum debug_section section,
				   size_t *size)
{
	const Elf64_Shdr *header = &image->headers->sections[section];

	*size = header->sh_size;
	return (const uint8_t *)image->headers + header->sh_offset;
}

void debug_image_account(struct debug_image *image, size_t bytes)
{
	image->resident_bytes += bytes;
	if (image->resident_bytes > MAX_RESIDENT_BYTES)
		release_pages(image);
}

void debug_image_forget(struct debug_image *image)
{
	for (; image; image = image->alt)
		g_clear_pointer(&image->dwarf, dwarf_end);
#ifndef __SANITIZE_ADDRESS__ /* threads would race to set up glibc's unused malloc */
	/* A large line table is parsed into millions of small blocks, which malloc would keep. */
	malloc_trim(0);
#endif
}
