/* Finding out, without tracing anything, what a trace would be able to see. */
#pragma once

#include <stdint.h>

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, /* a trace works, but sees less or costs more */
	VERDICT_FAILED,
};

/* Called for each check. Where all is not well, @sentence has the remedy. */
struct checkup_report {
	void (*line)(void *context, enum verdict verdict, const char *subject,
		     const char *sentence);
	void *context;
};

void checkup_kernel(const struct checkup_report *report);
void checkup_process(const struct checkup_report *report, uint32_t pid);
