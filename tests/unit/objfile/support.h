/* What the objfile tests share. */
#pragma once

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "objfile/objfile.h"

/* The path of shapes.S as built, for g_free(). @suffix is as in objfile.mk. */
char *shapes_path(const char *suffix);
struct objfile *open_shapes(const char *suffix);
struct objfile *open_path(const char *path);
/* The path of the system's library @soname, for g_free(). */
char *library_path(const char *soname);

/* A group's setup and teardown: its state is shapes.so. */
int shapes_setup(void **state);
int shapes_teardown(void **state);

/* These fail the test unless there is one of that name. */
const struct symbol *function_named(struct objfile *file, const char *name);
uint64_t mark_named(struct objfile *file, const char *name);

/* The vaddr of each instruction that objdump finds in @path -> its text. */
GHashTable *objdump(const char *path);
