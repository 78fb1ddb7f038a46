/* A scratch directory, programs built in it, and a symbolizer. The tests run in the checkout. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "symbolize/symbolizer.h"

struct fixture {
	char *directory;
	int root_fd; /* of the directory, as a target's root */
	struct catalog *catalog;
	struct symbolizer *symbolizer;
	struct objfile *file;
};

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define fixture_test(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* Runs a script, which must succeed, in the directory. $SOURCES is tests/programs/symbols. */
char *fixture_output(struct fixture *fixture, const char *format, ...) G_GNUC_PRINTF(2, 3);
#define fixture_run(fixture, ...) g_free(fixture_output(fixture, __VA_ARGS__))

/* Makes "/@name", under the directory as root, the file; with a new symbolizer. */
void fixture_open(struct fixture *fixture, const char *name);
/* The address of the symbol @symbol in the program @name, by nm. */
uint64_t fixture_symbol(struct fixture *fixture, const char *name, const char *symbol);
/* The return address of the first call to pthread_mutex_lock in the function @function. */
uint64_t fixture_lock_call(struct fixture *fixture, const char *name, const char *function);
/* The functions at the return address @vaddr, innermost first: "inner < outer". */
char *fixture_functions(struct fixture *fixture, uint64_t vaddr);
