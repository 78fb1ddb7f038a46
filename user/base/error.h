/*
 * Errors. A function that can fail returns 0 or a negative errno and fills a struct error with one
 * line: the action, the object, the cause and the remedy. Only cli/ prints it.
 */
#pragma once

struct error {
	char message[1024];
};

/* Fills @err, which may be NULL, and returns -@code. @code is a positive errno. */
int error_set(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
