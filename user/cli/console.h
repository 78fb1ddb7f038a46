/* The standard streams: reports go to standard output, and all else to standard error. */
#pragma once

#include "cli/options.h"

void console_open(void);
/* Gives @status, or EXIT_FAILED if standard output could not be written. */
int console_close(int status);

/* One line, made safe, after "lockbpf: ". */
void console_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Says @err and gives @status. */
int console_fail(int status, const struct error *err);

/* How to write to @out: the options, and its width and colour if it is a terminal. */
struct format_options console_format(const struct options *options, FILE *out);
