/*
 * Walks from a variable's type down to a lock. The walk ends at a type known to be a lock, so that
 * every address inside one gives the same path. Failing that, it ends at the outermost type whose
 * name suggests a lock, or else at a scalar.
 */
#include "symbolize/member.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

#include "symbolize/die.h"

/* Unions make the walk branch, and a bad file can nest them without end. */
#define MAX_STEPS 1000
#define MAX_NAME_LENGTH 128

/* These are fnmatch() patterns. Types go without their namespace and template arguments. */
#define LOCK_TYPES                                                                                 \
	"@(pthread_@(mutex|rwlock|spinlock|cond|once)_t|mtx_t|cnd_t|sem_t|_IO_lock_t|"             \
	"G@(Mutex|RecMutex|RWLock|Cond)|omp_?(nest_)lock_t)"
#define RUST_LOCK_TYPES "@(Mutex|RwLock|ReentrantLock|ReentrantMutex)"
#define LIKELY_LOCK_TYPES                                                                          \
	"@(?(*_|*rw|*spin)@(lock|mutex|latch|spin)?(_t)|*@(Lock|Mutex|Latch|Condvar)|[Aa]tomic*)"
/* Rust types whose members mean nothing to the user, who knows only what they wrap. */
#define RUST_WRAPPER_TYPES                                                                         \
	"@(" RUST_LOCK_TYPES                                                                       \
	"|UnsafeCell|MaybeUninit|MaybeDangling|ManuallyDrop|Once@(Lock|Cell)|"                     \
	"Lazy?(Lock)|Data|CachePadded)"
/* The same for the C and C++ libraries, which reserve such names for their members. */
#define PRIVATE_MEMBERS "@(_M_*|__[!0-9]*)"

struct walk {
	GString *path;
	uint64_t lock_offset; /* in the variable */
	struct member_array array;
	int steps;
	bool is_rust;
};

static bool matches(const char *pattern, const char *name)
{
	char stem[MAX_NAME_LENGTH];

	if (!name)
		return false;
	g_strlcpy(stem, name, MIN(strcspn(name, "<") + 1, sizeof(stem)));
	return !fnmatch(pattern, stem, FNM_EXTMATCH);
}

static bool walk_type(struct walk *walk, Dwarf_Die type, uint64_t offset);

/* Whether @member covers @offset. If so, makes that relative to the member and gives its type. */
static bool enter_member(Dwarf_Die *member, uint64_t *offset, Dwarf_Die *type)
{
	int tag = dwarf_tag(member);
	Dwarf_Word start = 0, size;

	if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
	    dwarf_hasattr(member, DW_AT_declaration) || dwarf_hasattr(member, DW_AT_bit_size) ||
	    !die_reference(member, DW_AT_type, type))
		return false;
	/* A union's members have no location; a virtual base's is an expression. */
	if (dwarf_hasattr(member, DW_AT_data_member_location) &&
	    !die_number(member, DW_AT_data_member_location, &start))
		return false;
	die_reference(type, DW_AT_signature, type);
	if (dwarf_aggregate_size(type, &size) || *offset < start || *offset - start >= size)
		return false;
	*offset -= start;
	return true;
}

static void append_member(GString *path, const char *name)
{
	/* Rust numbers the fields of a tuple "__0", "__1". */
	if (name && !matches(PRIVATE_MEMBERS, name))
		g_string_append_printf(path, ".%s", g_str_has_prefix(name, "__") ? name + 2 : name);
}

/* Members overlap in unions and with empty bases: one that leads to a lock wins, else the last. */
static bool walk_members(struct walk *walk, Dwarf_Die *parent, uint64_t offset, const char *only)
{
	bool is_wrapper = walk->is_rust && matches(RUST_WRAPPER_TYPES, dwarf_diename(parent));
	size_t length = walk->path->len;
	Dwarf_Die member, type;

	die_for_each_child(&member, parent)
	{
		uint64_t inner_offset = offset;

		if (!enter_member(&member, &inner_offset, &type) ||
		    (only && g_strcmp0(dwarf_diename(&member), only) != 0))
			continue;
		g_string_truncate(walk->path, length);
		walk->array.size = 0;
		if (!is_wrapper)
			append_member(walk->path, dwarf_diename(&member));
		if (walk_type(walk, type, inner_offset))
			return true;
	}
	return false;
}

static bool walk_array(struct walk *walk, Dwarf_Die *type, uint64_t offset)
{
	Dwarf_Word size, stride;
	Dwarf_Die element;

	if (!die_reference(type, DW_AT_type, &element) || dwarf_aggregate_size(&element, &stride) ||
	    !stride)
		return false;

	bool is_lock = walk_type(walk, element, offset % stride);
	if (!dwarf_aggregate_size(type, &size) &&
	    (!walk->array.size || size / stride > walk->array.size / walk->array.stride))
		walk->array = (struct member_array){ walk->lock_offset - offset, size, stride };
	return is_lock;
}

static bool walk_inside(struct walk *walk, Dwarf_Die *type, uint64_t offset, const char *only)
{
	Dwarf_Die inner;

	switch (dwarf_tag(type)) {
	case DW_TAG_typedef:
	case DW_TAG_const_type:
	case DW_TAG_volatile_type:
	case DW_TAG_atomic_type:
		return die_reference(type, DW_AT_type, &inner) && walk_type(walk, inner, offset);
	case DW_TAG_array_type:
		return walk_array(walk, type, offset);
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
	case DW_TAG_union_type:
		return walk_members(walk, type, offset, only);
	default:
		return false;
	}
}

/* Extends the path, and returns whether it reached a type known to be a lock. */
static bool walk_type(struct walk *walk, Dwarf_Die type, uint64_t offset)
{
	if (++walk->steps > MAX_STEPS)
		return false;
	die_reference(&type, DW_AT_signature, &type);

	const char *name = dwarf_diename(&type);
	bool is_lock = matches(walk->is_rust ? RUST_LOCK_TYPES : LOCK_TYPES, name);
	size_t length = walk->path->len;

	/* A Rust lock holds the data that it guards, where there may be another lock. */
	if (walk_inside(walk, &type, offset, is_lock ? "data" : NULL))
		return true;
	if (is_lock || matches(LIKELY_LOCK_TYPES, name))
		g_string_truncate(walk->path, length);
	return is_lock;
}

char *member_path(Dwarf_Die *variable, uint64_t offset, struct member_array *array)
{
	struct walk walk = { .path = g_string_new(NULL), .lock_offset = offset };
	Dwarf_Die type, unit;

	walk.is_rust = dwarf_srclang(dwarf_diecu(variable, &unit, NULL, NULL)) == DW_LANG_Rust;
	if (die_reference(variable, DW_AT_type, &type))
		walk_type(&walk, type, offset);
	*array = walk.array;
	return g_string_free(walk.path, false);
}
