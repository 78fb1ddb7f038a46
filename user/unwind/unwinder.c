#include "unwind/unwinder.h"

#include <string.h>

#include "base/clock.h"
#include "unwind/lock_slot.h"
#include "unwind_step.h"

#define PAGE_BYTES 4096

/* A piece of a stack. If it has a process, other pages are fetched from there. */
struct stack_memory {
	uint64_t start;
	size_t size;
	const uint8_t *bytes;
	struct process *process;
	uint8_t *page;
};

static inline bool unwind_read(void *data, __u64 address, __u64 *word)
{
	struct stack_memory *memory = data;

	if (address % 8)
		return false;
	if (address - memory->start >= memory->size && memory->process) {
		memory->start = address - address % PAGE_BYTES;
		memory->size =
			process_read(memory->process, memory->start, memory->page, PAGE_BYTES);
	}
	if (address - memory->start >= memory->size)
		return false;
	memcpy(word, memory->bytes + (address - memory->start), sizeof(*word));
	return true;
}

static bool cache_find(const struct rule_set *cache, uint64_t key, struct unwind_rule *rule)
{
	const struct rule_set *set = &cache[rule_set_index(key)];

	for (int way = 0; way < RULE_WAYS; way++) {
		if (set->ways[way].tag == rule_tag(key, set->ways[way].bits)) {
			*rule = (union rule_word){ .bits = set->ways[way].bits }.rule;
			return true;
		}
	}
	return false;
}

static void cache_store(struct rule_set *cache, uint64_t key, struct unwind_rule rule)
{
	struct rule_set *set = &cache[rule_set_index(key)];
	union rule_word word = { rule };
	int way = 0;

	while (way < RULE_WAYS && set->ways[way].bits &&
	       set->ways[way].tag != rule_tag(key, set->ways[way].bits))
		way++;
	if (way == RULE_WAYS)
		way = g_random_int_range(0, RULE_WAYS);
	set->ways[way].bits = word.bits;
	set->ways[way].tag = rule_tag(key, word.bits);
}

static struct unwind_rule jit_rule(struct process *process, uint64_t pc)
{
	uint8_t bytes[2 * PAGE_BYTES];
	struct code_copy copy = { (pc - sizeof(pc)) & -PAGE_BYTES, bytes, 0 };

	copy.size = process_read(process, copy.address, bytes, sizeof(bytes));
	return code_copy_unwind_rule(&copy, pc);
}

/* The rule for @pc, which is to be the next frame of @stack. */
static struct unwind_rule rule_for(struct process *process, uint64_t pc,
				   const struct wire_stack *stack)
{
	struct location location, callee;
	struct unwind_rule rule;

	if (!process_find_code(process, pc - 1, stack->time_ns, &location))
		return (struct unwind_rule){ .type = UNWIND_STOP };
	if (!location.file)
		return jit_rule(process, pc);
	rule = objfile_unwind_rule(location.file, location.vaddr);
	if (stack->header.count &&
	    process_locate_code(process, stack->pcs[stack->header.count - 1] - 1, stack->time_ns,
				&callee))
		rule.lock_slot = lock_slot_find(&location, &callee);
	return rule;
}

static void walk(struct process *process, struct unwind_regs regs, struct stack_memory *memory,
		 struct rule_set *cache, uint64_t space, struct wire_stack *stack)
{
	enum walk_state state = WALK_GOING;

	while (state == WALK_GOING && stack->header.count < MAX_FRAMES) {
		uint64_t key = rule_key(space, regs.pc);
		struct unwind_rule rule;

		if (!cache || !cache_find(cache, key, &rule) || rule.type == UNWIND_STOP) {
			rule = rule_for(process, regs.pc, stack);
			if (cache)
				cache_store(cache, key, rule);
		}
		stack->pcs[stack->header.count++] = regs.pc;
		state = unwind_step(&regs, rule, memory);
	}
	stack->state = state == WALK_GOING ? WALK_TRUNCATED : state;
	stack->lock = regs.lock;
}

void unwind_prepare(struct process *process)
{
	g_autoptr(GPtrArray) files = process_files(process);

	for (guint i = 0; i < files->len; i++) {
		objfile_function_at(files->pdata[i], 0);
		objfile_unwind_rule(files->pdata[i], 0);
	}
}

void unwind_sample(struct process *process, const struct wire_sample *sample,
		   struct rule_set *cache, struct wire_stack *stack)
{
	struct stack_memory memory = { .start = sample_start(sample->regs.sp),
				       .size = sample->size,
				       .bytes = sample->bytes };

	*stack = sample->stack;
	walk(process, sample->regs, &memory, cache, sample->space, stack);
}

void unwind_sleeper(struct process *process, const struct unwind_regs *regs, uint64_t time_ns,
		    struct wire_stack *stack)
{
	uint8_t page[PAGE_BYTES];
	struct stack_memory memory = { .bytes = page, .process = process, .page = page };

	stack->header.count = 0;
	stack->time_ns = time_ns;
	walk(process, *regs, &memory, NULL, 0, stack);
}
