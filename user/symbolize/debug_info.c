/*
 * Two indexes, made at the start, lead from an address to its compilation unit. A unit is read when
 * an address first leads to it, so the cost of a lookup does not depend on the size of the file.
 *
 * DWARF has no index of variables, and decoding every entry to make one takes seconds. But a unit
 * that defines a static variable must hold its address, in a form that a search of the raw bytes
 * finds. A false match costs only the reading of a unit.
 */
#include "symbolize/debug_info.h"

#include <string.h>

#include "symbolize/die.h"
#include "symbolize/inlining.h"
#include "symbolize/range_index.h"
#include "symbolize/unit.h"

#define MAX_CACHED_BYTES (4 << 20)
#define MAX_CACHED_UNITS 256
#define MAX_ARANGES_BYTES (32 << 20)
#define MAX_UNITS_PER_ADDRESS 8
/* Of units that are searched for inlined code with no sign that they have any: a short delay. */
#define MAX_SEARCHED_BYTES (8 << 20)
#define SCAN_BYTES (1 << 20)

struct debug_info {
	struct debug_image *image;
	GArray *code; /* range indexes that lead to the root entries of units */
	GArray *data;
	GHashTable *units; /* by the offset of the root entry */
	GStringChunk *strings;
	size_t cached_bytes; /* an estimate of what libdw holds */
	bool changed;	     /* the file did, and is not read again */
};

/* Indexes what .debug_aranges lists, which for clang is nothing. Returns the set of those units. */
static GHashTable *index_listed_code(struct debug_info *info, Dwarf *dwarf)
{
	GHashTable *listed = g_hash_table_new(NULL, NULL);
	Dwarf_Aranges *ranges;
	size_t size, count;

	debug_image_section(info->image, DEBUG_ARANGES, &size);
	if (size > MAX_ARANGES_BYTES || dwarf_getaranges(dwarf, &ranges, &count))
		return listed;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start;
		Dwarf_Word length;
		Dwarf_Off root;

		if (dwarf_getarangeinfo(dwarf_onearange(ranges, i), &start, &length, &root))
			continue;
		range_index_add(info->code, start, start + length, root);
		g_hash_table_add(listed, GSIZE_TO_POINTER(root));
	}
	return listed;
}

static void index_if_data(struct debug_info *info, const struct objfile *file, const uint8_t *bytes,
			  Dwarf_Off root)
{
	uint64_t vaddr;

	memcpy(&vaddr, bytes, sizeof(vaddr));
	if (objfile_is_data(file, vaddr))
		range_index_add(info->data, vaddr, vaddr + 1, root);
}

/* gcc writes a static's location in the entry itself: its length, DW_OP_addr and the address. */
static void index_inline_addresses(struct debug_info *info, const struct objfile *file,
				   Dwarf_Off root, Dwarf_Off unit_end)
{
	static const uint8_t mark[] = { 1 + sizeof(uint64_t), DW_OP_addr };
	size_t size;
	const uint8_t *section = debug_image_section(info->image, DEBUG_INFO, &size);
	size_t end = MIN(unit_end, size);

	for (size_t at = root; at < end && end - at >= sizeof(mark) + sizeof(uint64_t);) {
		size_t length = MIN(end - at - sizeof(uint64_t), SCAN_BYTES);
		const uint8_t *found = memmem(section + at, length, mark, sizeof(mark));
		size_t step = found ? (size_t)(found - section) - at + 1 : length - 1;

		if (found)
			index_if_data(info, file, found + sizeof(mark), root);
		debug_image_account(info->image, step);
		at += step;
	}
}

/* clang's DWARF 5 keeps them in a table for each unit, after a length and four other bytes. */
static void index_address_table(struct debug_info *info, const struct objfile *file,
				Dwarf_Die *root, Dwarf_Word *table_end)
{
	size_t size;
	const uint8_t *section = debug_image_section(info->image, DEBUG_ADDR, &size);
	Dwarf_Word at;
	uint32_t length;

	/* Tables follow one another. Insisting on that keeps the pass linear. */
	if (!size || !die_number(root, DW_AT_addr_base, &at) || at < *table_end + 8 || at > size)
		return;
	memcpy(&length, section + at - 8, sizeof(length));
	*table_end = MIN(at - 4 + length, size);
	for (; at + sizeof(uint64_t) <= *table_end; at += sizeof(uint64_t)) {
		index_if_data(info, file, section + at, dwarf_dieoffset(root));
		debug_image_account(info->image, sizeof(uint64_t));
	}
}

static void index_units(struct debug_info *info, Dwarf *dwarf, const struct objfile *file)
{
	g_autoptr(GHashTable) listed = index_listed_code(info, dwarf);
	Dwarf_Word table_end = 0;
	size_t header_size;

	for (Dwarf_Off start = 0, end;
	     !dwarf_nextcu(dwarf, start, &end, &header_size, NULL, NULL, NULL) && end > start;
	     start = end) {
		Dwarf_Off offset = start + header_size;
		Dwarf_Die root;

		if (!dwarf_offdie(dwarf, offset, &root))
			break;
		if (!g_hash_table_contains(listed, GSIZE_TO_POINTER(offset)))
			range_index_add_die(info->code, &root, offset);
		index_inline_addresses(info, file, offset, end);
		index_address_table(info, file, &root, &table_end);
	}
	range_index_seal(info->code);
	range_index_seal(info->data);
}

struct debug_info *debug_info_new(struct debug_image *image, const struct objfile *file)
{
	struct debug_info *info = g_new0(struct debug_info, 1);

	info->image = image;
	info->code = range_index_new();
	info->data = range_index_new();
	info->units = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)unit_free);
	info->strings = g_string_chunk_new(4096);

	debug_image_begin();
	Dwarf *dwarf = debug_image_dwarf(image);
	if (dwarf)
		index_units(info, dwarf, file);
	debug_image_forget(image);
	if (!debug_image_end(image) || !dwarf)
		g_clear_pointer(&info, debug_info_free);
	return info;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	debug_image_free(info->image);
	g_array_unref(info->code);
	g_array_unref(info->data);
	g_hash_table_unref(info->units);
	g_string_chunk_free(info->strings);
	g_free(info);
}

static bool begin_lookup(struct debug_info *info)
{
	if (!info || info->changed)
		return false;
	debug_image_begin();
	return true;
}

/* Returns whether the lookup's result holds. */
static bool end_lookup(struct debug_info *info)
{
	if (info->cached_bytes > MAX_CACHED_BYTES) {
		debug_image_forget(info->image);
		info->cached_bytes = 0;
	}
	if (g_hash_table_size(info->units) > MAX_CACHED_UNITS)
		g_hash_table_remove_all(info->units);
	info->changed = !debug_image_end(info->image);
	return !info->changed;
}

static bool die_at(struct debug_info *info, Dwarf_Off offset, Dwarf_Die *die)
{
	return dwarf_offdie(debug_image_dwarf(info->image), offset, die);
}

static const struct unit *unit_at(struct debug_info *info, Dwarf_Off offset)
{
	struct unit *unit = g_hash_table_lookup(info->units, GSIZE_TO_POINTER(offset));
	Dwarf_Die root;

	if (!unit && die_at(info, offset, &root)) {
		unit = unit_new(info->image, &root, info->strings, &info->cached_bytes);
		g_hash_table_insert(info->units, GSIZE_TO_POINTER(offset), unit);
	}
	return unit;
}

/* Moves @scope to the outermost call that is inlined in it at @vaddr. */
static bool enter_inlined_call(Dwarf_Die *scope, uint64_t vaddr, struct die_walk *walk, int depth)
{
	Dwarf_Die child;

	die_for_each_child(&child, scope)
	{
		int tag = dwarf_tag(&child);

		if (!die_walk_visit(walk, &child, depth))
			break;
		/* A block's own ranges are not asked: compilers leave some without any. */
		if ((tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, vaddr) == 1) ||
		    (tag == DW_TAG_lexical_block &&
		     enter_inlined_call(&child, vaddr, walk, depth + 1))) {
			*scope = child;
			return true;
		}
	}
	return false;
}

/* Sets the position of the last of @frames, and adds one for each call inlined there. */
static void add_frames(struct debug_info *info, const struct unit *unit, uint64_t vaddr,
		       GArray *frames)
{
	const struct range *function = range_index_next(unit->functions, vaddr, NULL);
	struct source_frame *frame = &g_array_index(frames, struct source_frame, 0);
	struct die_walk walk = { 0 };
	Dwarf_Die scope;

	if (function && die_at(info, function->offset, &scope)) {
		frame->function = die_qualified_name(&scope);
		while (enter_inlined_call(&scope, vaddr, &walk, frames->len)) {
			Dwarf_Word file, line;

			if (die_number(&scope, DW_AT_call_file, &file))
				frame->file = unit_file(unit, file);
			if (die_number(&scope, DW_AT_call_line, &line))
				frame->line = line;
			g_array_set_size(frames, frames->len + 1);
			frame = &g_array_index(frames, struct source_frame, frames->len - 1);
			frame->function = die_qualified_name(&scope);
		}
	}
	frame->file = unit_line(unit, vaddr, &frame->line);
}

static void source_frame_clear(void *frame)
{
	g_free(((struct source_frame *)frame)->function);
}

GArray *debug_info_frames(struct debug_info *info, uint64_t vaddr)
{
	GArray *frames = g_array_new(false, true, sizeof(struct source_frame));

	g_array_set_clear_func(frames, source_frame_clear);
	g_array_set_size(frames, 1);
	if (!begin_lookup(info))
		return frames;

	const struct range *range = range_index_next(info->code, vaddr, NULL);
	const struct unit *unit = range ? unit_at(info, range->offset) : NULL;
	if (unit)
		add_frames(info, unit, vaddr, frames);
	if (!end_lookup(info))
		g_array_set_size(g_array_set_size(frames, 0), 1);
	return frames;
}

static bool find_variable(struct debug_info *info, uint64_t vaddr, Dwarf_Die *die)
{
	Dwarf_Off tried = 0;
	int attempts = 0;

	for (const struct range *range = NULL;
	     attempts < MAX_UNITS_PER_ADDRESS &&
	     (range = range_index_next(info->data, vaddr, range));) {
		if (range->offset == tried)
			continue;
		tried = range->offset;
		attempts++;

		const struct unit *unit = unit_at(info, range->offset);
		const struct range *found =
			unit ? range_index_next(unit->variables, vaddr, NULL) : NULL;
		if (found)
			return die_at(info, found->offset, die);
	}
	return false;
}

/* With link-time optimisation only the declaration is in a unit that is named after a source. */
static char *defining_unit(Dwarf_Die variable)
{
	Dwarf_Die root;

	die_to_declaration(&variable);

	const char *path = dwarf_diecu(&variable, &root, NULL, NULL) ? dwarf_diename(&root) : NULL;
	return path ? g_path_get_basename(path) : NULL;
}

struct source_variable debug_info_variable(struct debug_info *info, uint64_t vaddr, uint64_t offset)
{
	struct source_variable variable = { 0 };
	Dwarf_Die die;

	if (!begin_lookup(info))
		return variable;
	if (find_variable(info, vaddr, &die)) {
		variable.name = die_qualified_name(&die);
		variable.members = member_path(&die, offset, &variable.array);
		variable.unit = defining_unit(die);
	}
	if (!end_lookup(info))
		source_variable_clear(&variable);
	return variable;
}

void source_variable_clear(struct source_variable *variable)
{
	g_clear_pointer(&variable->name, g_free);
	g_clear_pointer(&variable->members, g_free);
	g_clear_pointer(&variable->unit, g_free);
}

static void search_unit(struct debug_info *info, Dwarf_Off offset, const struct use_search *search)
{
	Dwarf_Die root;

	if (die_at(info, offset, &root))
		inlining_search_unit(&root, search);
}

void debug_info_find_uses(struct debug_info *info, const struct use_search *search)
{
	g_autoptr(GHashTable) searched = g_hash_table_new(NULL, NULL);
	size_t header_size;

	if (!begin_lookup(info))
		return;
	for (size_t i = 0; i < search->vaddr_count; i++) {
		const struct range *range = range_index_next(info->code, search->vaddrs[i], NULL);

		if (range && g_hash_table_add(searched, GSIZE_TO_POINTER(range->offset)))
			search_unit(info, range->offset, search);
	}
	for (Dwarf_Off start = 0, end; start < MAX_SEARCHED_BYTES &&
				       !dwarf_nextcu(debug_image_dwarf(info->image), start, &end,
						     &header_size, NULL, NULL, NULL) &&
				       end > start;
	     start = end) {
		if (!g_hash_table_contains(searched, GSIZE_TO_POINTER(start + header_size)))
			search_unit(info, start + header_size, search);
	}
	debug_image_forget(info->image);
	end_lookup(info);
}

struct source_parameter debug_info_parameter(struct debug_info *info, uint64_t vaddr, int position)
{
	const struct source_parameter unknown = { .position = -1 };
	struct source_parameter parameter = unknown;
	Dwarf_Die die;

	if (!begin_lookup(info))
		return unknown;

	const struct range *range = range_index_next(info->code, vaddr, NULL);
	const struct unit *unit = range ? unit_at(info, range->offset) : NULL;
	const struct range *function = unit ? range_index_next(unit->functions, vaddr, NULL) : NULL;
	if (function && die_at(info, function->offset, &die))
		parameter = inlining_parameter(&die, position);
	if (end_lookup(info))
		return parameter;
	g_free(parameter.members);
	return unknown;
}
