/* The DWARF sections of an untrusted file, arranged so that libdw can read them safely. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

/* Those that are used. Location lists, macros and the rest are never mapped or inflated. */
enum debug_section {
	DEBUG_INFO,
	DEBUG_TYPES,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_ADDR,
	DEBUG_LINE,
	DEBUG_LINE_STR,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_ARANGES,
	DEBUG_SECTION_COUNT
};

struct debug_image;

/* NULL if the file has no DWARF. @fd stays the caller's. */
struct debug_image *debug_image_new(int fd);
void debug_image_free(struct debug_image *image);

/* The path of the file with which dwz made this one share DWARF, and its build id; or NULL. */
const char *debug_image_alt_link(const struct debug_image *image, const char **build_id);
/* Takes @alt over. */
void debug_image_set_alt(struct debug_image *image, struct debug_image *alt);

/*
 * The calls below, and all use of their results, go between these two. If _end() returns false the
 * file has changed, and what was read is not to be believed.
 */
void debug_image_begin(void);
bool debug_image_end(struct debug_image *image);

/* NULL if libdw refuses the file. */
Dwarf *debug_image_dwarf(struct debug_image *image);
const uint8_t *debug_image_section(const struct debug_image *image, enum debug_section section,
				   size_t *size);
/* Notes that about @bytes more were read. Keeps the resident memory of a long pass small. */
void debug_image_account(struct debug_image *image, size_t bytes);
/* Frees all that libdw has cached, which invalidates its handle and every DIE. */
void debug_image_forget(struct debug_image *image);
