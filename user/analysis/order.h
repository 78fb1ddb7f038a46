/* Lock order with no configuration: edges and cycles. The hooks are those of findings.h. */
#pragma once

#include "analysis/findings_violations.h"

struct order;

struct order *order_new(struct replay *replay);
void order_free(struct order *order);

void order_trace_end(struct order *order);
void order_attempt(struct order *order, const struct hold *attempt);
void order_release(struct order *order, const struct hold *hold);
void order_lock_retired(struct order *order, struct lock *lock);

/*
 * Appends the cycles to @findings, which has all the other `struct finding *` already, and sets the
 * edges of @result.
 */
void order_fill(struct order *order, GPtrArray *findings, struct result *result);
