/* Findings that happen as single events: each is reported once, with a count. */
#pragma once

#include "analysis/findings_class.h"

/* Of each kind and severity. */
#define FINDINGS_MAX_LISTED 200

struct violation {
	enum finding_kind kind;
	enum severity severity;
	const char *reason;
	/* Occurrences are one finding if these and the site agree; 0 stands for their classes. */
	uint64_t rule;
	const struct thread *thread;
	const struct hold *held;   /* may be NULL, or another thread's */
	struct class_state *wants; /* may be NULL */
	const struct stack *stack; /* where the thread is */
	bool wanted_shared;
};

struct violations;

struct violations *violations_new(struct replay *replay);
void violations_free(struct violations *violations);

/* Counts one occurrence, if the filter selects it. @detail is formatted only for the first. */
void violations_add(struct violations *violations, const struct violation *violation,
		    const char *detail, ...) G_GNUC_PRINTF(3, 4);
/* Appends each `struct finding *` to @findings. */
void violations_list(const struct violations *violations, GPtrArray *findings);

/* Makes copies of @steps the finding's own, and lists each lock in them once. */
void finding_set_steps(struct finding *finding, const struct step *steps, size_t count);
void finding_clear(struct finding *finding);
/* Whether one of its locks has turned out to be a semaphore, which nobody holds. */
bool finding_has_semaphore(const struct finding *finding);

/* Identifies the site of @stack, whatever its callers. */
uint64_t site_key(const struct replay *replay, const struct stack *stack);
void note_unlisted(const struct replay *replay, enum finding_kind kind, enum severity severity);
