/* The rules of a config: its hierarchy and its assertions. The hooks are those of findings.h. */
#pragma once

#include "analysis/findings_violations.h"

struct hierarchy;

/* With no config it checks only the assertions that the target makes itself. */
struct hierarchy *hierarchy_new(struct replay *replay, struct violations *violations);
void hierarchy_free(struct hierarchy *hierarchy);

void hierarchy_attempt(struct hierarchy *hierarchy, const struct hold *attempt);
/* Returns whether it reported the release. */
bool hierarchy_release(struct hierarchy *hierarchy, const struct thread *thread,
		       const struct lock *lock, const struct event *event);
void hierarchy_assert(struct hierarchy *hierarchy, const struct thread *thread,
		      const struct lock *lock, const struct event *event);
void hierarchy_checkpoint(struct hierarchy *hierarchy, struct thread *thread,
			  const struct event *event);

/* Notes the entries that matched nothing, and the assertions that could not be checked. */
void hierarchy_add_notes(const struct hierarchy *hierarchy);
