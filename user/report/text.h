/* The sentences of the text report that other views say too. Strings are safe, and the caller's. */
#pragma once

#include "analysis/analysis.h"

bool finding_is_cycle(const struct finding *finding);
/* The time in which wait_ns was gathered; at least 1. */
uint64_t measured_ns(const struct coverage *coverage);

/* "possible deadlock: accounts_lock -> audit_lock -> accounts_lock" */
char *text_finding_title(const struct finding *finding);
/* Why it has its severity, or the rule that it breaks; NULL if the title says it all. */
char *text_finding_reason(const struct finding *finding);
/* What @step does with the lock that it holds, or with the @second one: "holds", "takes". */
const char *text_step_verb(const struct finding *finding, const struct step *step, bool second);

/* "Narrowed to lock cache*.", so that it does not pass for a whole report; or NULL. */
char *text_filter(const struct filter *filter);
/* "shop (pid 4121), 10.0 s, 9 threads." */
char *text_subject(const struct result *result);
/* "All sleeping waits seen; lock calls probed 14% of the time (budget 5%). No events lost." */
char *text_coverage(const struct result *result);
/* The sentences on what was not seen or not checked, the result's notes among them. g_strfreev() */
char **text_caveats(const struct result *result);
