/*
 * Names and numbers as people read them.
 *
 * A name from a target is any bytes. Every char * returned here is the caller's to g_free(), and
 * is safe: valid UTF-8 with no control character, so one line that a terminal only displays.
 */
#pragma once

#include "analysis/result.h"

#define NAME_UNKNOWN "[unknown]"

/* @text with each byte of anything unprintable as \xNN. NULL gives NAME_UNKNOWN. */
char *name_safe(const char *text);

/* The terminal columns that the safe @text takes. */
int name_width(const char *text);
int character_width(const char *character);

/* name_safe() without C++ parameter lists and Rust hashes: "Cache<int>::get". */
char *name_brief(const char *text);

/*
 * name_brief() within @columns. Template arguments go first, then the outer scopes, then the
 * middle.
 */
char *name_shorten(const char *text, int columns);

/* The function, else "module+0x1f00", else the address. NULL gives NAME_UNKNOWN. */
char *frame_label(const struct frame *frame);

/* "cache.c:210", with no directory; NULL if the file is unknown. */
char *frame_location(const struct frame *frame);

/* Whether the name of @lock is that of its origin, and not of a variable or from a runtime. */
bool lock_is_named_by_origin(const struct lock_class *lock);

/* The name, else "thread 4121". */
char *thread_label(const struct thread_ref *thread);
/* "worker (tid 4121)", for threads often share a name. */
char *thread_and_tid(const struct thread_ref *thread);

/* Returned by value, to be used in place: printf("%s", human_count(n).text). */
struct human {
	char text[32];
};

struct human human_duration(uint64_t ns);	     /* "850 ns", "1.1 ms", "48 ms", "12.4 s" */
struct human human_count(uint64_t count);	     /* "8,112" */
struct human human_share(double part, double whole); /* "91%"; "0%" and "100%" only if exact */
