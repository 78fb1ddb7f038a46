/* What the target tests share. */
#pragma once

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

/* Skips the test unless @condition holds; in CI, where every feature is promised, fails it. */
void require(int condition, const char *what);

/*
 * Forks a child that runs @prepare, if there is one, and then sleeps. Returns once that has run,
 * with its result in *@result. The child dies with this process.
 */
pid_t child_start(uint64_t (*prepare)(void), uint64_t *result);
void child_end(pid_t pid);

/* A test's setup and teardown: it runs in a new, empty directory. */
int scratch_setup(void **state);
int scratch_teardown(void **state);

/* Writes a build of objfile/shapes.S to @path: in place if it exists. */
void copy_shapes(const char *suffix, const char *path);
