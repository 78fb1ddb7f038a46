/* The commands, one to a file. Each returns its exit status. */
#pragma once

#include "cli/options.h"

int trace_run(const struct options *options);
int top_run(const struct options *options);
int report_run(const struct options *options);
int diff_run(const struct options *options);
int doctor_run(const struct options *options);
int completion_run(const struct options *options);
int help_run(const struct options *options);
