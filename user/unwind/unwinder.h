/* Finishing, in the loader, the stack walks that the kernel could not, and teaching it the rules.
 */
#pragma once

#include "target/process.h"
#include "wire.h"

/* Completes @stack, which starts as @sample's frames, and puts each rule used into @cache. */
void unwind_sample(struct process *process, const struct wire_sample *sample,
		   struct rule_set *cache, struct wire_stack *stack);

/* Fills @stack from the memory of a thread that is asleep with @regs. */
void unwind_sleeper(struct process *process, const struct unwind_regs *regs, uint64_t time_ns,
		    struct wire_stack *stack);

/* Reads now the tables that walks will need. While we read them, copies of stacks would pile up. */
void unwind_prepare(struct process *process);
