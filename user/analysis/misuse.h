/* Misuse of single locks. Each check takes the arguments of its hook in findings.h. */
#pragma once

#include "analysis/findings_violations.h"

/* For a release or a condition wait with no hold. */
void misuse_unheld(struct violations *violations, const struct thread *thread,
		   const struct lock *lock, const struct event *event);
void misuse_attempt(struct violations *violations, const struct hold *attempt);
void misuse_cond_wait(struct violations *violations, const struct thread *thread,
		      const struct lock *lock, const struct event *event);
void misuse_destroy(struct violations *violations, const struct thread *thread,
		    const struct lock *lock, const struct event *event);
void misuse_exit(struct violations *violations, const struct thread *thread);
