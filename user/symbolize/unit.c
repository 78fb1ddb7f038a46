/* The tables of one compilation unit: its functions, static variables, files and lines. */
#include "symbolize/unit.h"

#include <string.h>

#include "symbolize/die.h"
#include "symbolize/range_index.h"

#define NO_FILE UINT32_MAX
#define MAX_LINE_TABLE_BYTES (8 << 20)
#define LIBDW_BYTES_PER_LINE 64
#define LIBDW_BYTES_PER_UNIT 32768 /* its abbreviations and files */
#define BYTES_PER_DIE 16

/* In force from vaddr until the next one's. */
struct line {
	uint64_t vaddr;
	uint32_t file;
	uint32_t number;
};

/* A variable that the compiler split up has a location of several parts, and is left out. */
static bool static_address(Dwarf_Die *variable, Dwarf_Addr *vaddr)
{
	Dwarf_Attribute location, address;
	Dwarf_Block block;
	Dwarf_Op *ops;
	size_t count;

	/* libdw keeps each expression that it decodes, so most are turned away undecoded. */
	if (dwarf_formblock(dwarf_attr(variable, DW_AT_location, &location), &block) ||
	    !block.length || (block.data[0] != DW_OP_addr && block.data[0] != DW_OP_addrx) ||
	    dwarf_getlocation(&location, &ops, &count) || count != 1)
		return false;
	*vaddr = ops->number;
	return ops->atom == DW_OP_addr || (!dwarf_getlocation_attr(&location, ops, &address) &&
					   !dwarf_formaddr(&address, vaddr));
}

static void index_children(struct unit *unit, struct debug_image *image, Dwarf_Die *parent,
			   struct die_walk *walk, int depth)
{
	Dwarf_Addr vaddr;
	Dwarf_Die die;

	die_for_each_child(&die, parent)
	{
		int tag = dwarf_tag(&die);

		if (!die_walk_visit(walk, &die, depth))
			break;
		debug_image_account(image, BYTES_PER_DIE);
		if (tag == DW_TAG_subprogram) {
			uint64_t end =
				range_index_add_die(unit->functions, &die, dwarf_dieoffset(&die));

			unit->discarded_end = MAX(unit->discarded_end, end);
		} else if (tag == DW_TAG_variable && static_address(&die, &vaddr)) {
			range_index_add(unit->variables, vaddr, vaddr + 1, dwarf_dieoffset(&die));
		}
		/* Inlined calls are most of a unit, and neither functions nor statics are in them.
		 */
		if (tag != DW_TAG_inlined_subroutine)
			index_children(unit, image, &die, walk, depth + 1);
	}
}

static void read_files(struct unit *unit, Dwarf_Die *root, GStringChunk *strings)
{
	Dwarf_Attribute attribute;
	const char *directory = dwarf_formstring(dwarf_attr(root, DW_AT_comp_dir, &attribute));
	Dwarf_Files *files;
	size_t count;

	if (dwarf_getsrcfiles(root, &files, &count))
		return;
	/* Distributions record a relative one, and the paths already begin with it. */
	if (directory && !g_path_is_absolute(directory))
		directory = NULL;
	for (size_t i = 0; i < count; i++) {
		const char *path = dwarf_filesrc(files, i, NULL, NULL);
		g_autofree char *whole = NULL;

		/* "???" is libdw's name for file 0, which DWARF 4 does not have. */
		if (!path || !strcmp(path, "???")) {
			g_ptr_array_add(unit->files, NULL);
			continue;
		}
		if (directory || g_path_is_absolute(path))
			whole = g_canonicalize_filename(path, directory);
		g_ptr_array_add(unit->files, g_string_chunk_insert_const(strings, whole ?: path));
	}
}

static struct line decode_line(Dwarf_Line *row)
{
	struct line line = { .file = NO_FILE };
	Dwarf_Files *files;
	bool ends_sequence;
	size_t file;
	int number;

	dwarf_lineaddr(row, &line.vaddr);
	if (!dwarf_lineendsequence(row, &ends_sequence) && !ends_sequence &&
	    !dwarf_line_file(row, &files, &file) && !dwarf_lineno(row, &number)) {
		line.file = file;
		line.number = number;
	}
	return line;
}

/* Keeps the last row at each address, and only where the line changes. Returns the rows read. */
static size_t read_lines(struct unit *unit, Dwarf_Die *root)
{
	Dwarf_Lines *rows;
	size_t count, kept = 0;

	if (dwarf_getsrclines(root, &rows, &count) || !count)
		return 0;

	struct line *lines = g_new(struct line, count);
	for (size_t i = 0; i < count; i++) {
		struct line line = decode_line(dwarf_onesrcline(rows, i));

		if (kept && lines[kept - 1].vaddr == line.vaddr)
			kept--;
		if (!kept || lines[kept - 1].file != line.file ||
		    lines[kept - 1].number != line.number)
			lines[kept++] = line;
	}
	g_array_append_vals(unit->lines, lines, kept);
	g_free(lines);
	return count;
}

/* libdw parses a table whole, into 30 times its size or more. The table starts with its length. */
static bool line_table_fits(struct debug_image *image, Dwarf_Die *root)
{
	size_t size;
	const uint8_t *section = debug_image_section(image, DEBUG_LINE, &size);
	Dwarf_Word start;
	uint32_t header[3];

	if (!die_number(root, DW_AT_stmt_list, &start) || start > size ||
	    size - start < sizeof(header))
		return false;
	memcpy(header, section + start, sizeof(header));
	return header[0] == DWARF3_LENGTH_64_BIT ? header[1] <= MAX_LINE_TABLE_BYTES && !header[2]
						 : header[0] <= MAX_LINE_TABLE_BYTES;
}

struct unit *unit_new(struct debug_image *image, Dwarf_Die *root, GStringChunk *strings,
		      size_t *cached_bytes)
{
	struct unit *unit = g_new0(struct unit, 1);

	unit->functions = range_index_new();
	unit->variables = range_index_new();
	unit->lines = g_array_new(false, false, sizeof(struct line));
	unit->files = g_ptr_array_new();

	index_children(unit, image, root, &(struct die_walk){ 0 }, 0);
	range_index_seal(unit->functions);
	range_index_seal(unit->variables);
	*cached_bytes += LIBDW_BYTES_PER_UNIT;
	if (line_table_fits(image, root)) {
		*cached_bytes += read_lines(unit, root) * LIBDW_BYTES_PER_LINE;
		read_files(unit, root, strings);
	}
	return unit;
}

void unit_free(struct unit *unit)
{
	g_array_unref(unit->functions);
	g_array_unref(unit->variables);
	g_array_unref(unit->lines);
	g_ptr_array_unref(unit->files);
	g_free(unit);
}

const char *unit_file(const struct unit *unit, uint64_t index)
{
	return index < unit->files->len ? unit->files->pdata[index] : NULL;
}

/* For bsearch(), over every line but the last, which only ends the one before it. */
static int compare_to_line(const void *key, const void *element)
{
	const struct line *line = element;
	uint64_t vaddr = *(const uint64_t *)key;

	return vaddr < line[0].vaddr ? -1 : vaddr >= line[1].vaddr;
}

const char *unit_line(const struct unit *unit, uint64_t vaddr, uint32_t *line)
{
	const struct line *found = NULL;

	if (unit->lines->len && vaddr >= unit->discarded_end)
		found = bsearch(&vaddr, unit->lines->data, unit->lines->len - 1, sizeof(*found),
				compare_to_line);
	*line = found ? found->number : 0;
	return found ? unit_file(unit, found->file) : NULL;
}
