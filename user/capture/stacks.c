#include "capture/stacks.h"

#include <string.h>

#include "base/clock.h"
#include "objfile/placement.h"

/* A holder's sleep is reported only when it wakes a waiter, which may be a while later. */
#define SAMPLE_LIFE_NS (5 * NS_PER_S)

struct process_stacks {
	GHashTable *all; /* the set of struct walked, compared by frames */
	GHashTable *by_id, *by_site;
	GHashTable *samples, *old_samples; /* a sample's id serves one event */
	uint64_t aged_ns;		   /* the old samples are from before this */
	struct perf_map *perf_map;
};

static guint walked_hash(const void *key)
{
	const struct walked *walked = key;
	uint64_t hash = walked->end;

	for (uint32_t i = 0; i < walked->depth; i++)
		hash = (hash + walked->pcs[i]) * GOLDEN_RATIO_64;
	return hash >> 32;
}

static gboolean walked_equal(const void *left, const void *right)
{
	const struct walked *a = left, *b = right;

	return a->end == b->end && a->depth == b->depth &&
	       !memcmp(a->pcs, b->pcs, a->depth * sizeof(a->pcs[0]));
}

struct process_stacks *process_stacks_new(void)
{
	struct process_stacks *stacks = g_new0(struct process_stacks, 1);

	stacks->all = g_hash_table_new_full(walked_hash, walked_equal, g_free, NULL);
	stacks->by_id = g_hash_table_new(NULL, NULL);
	stacks->by_site = g_hash_table_new(NULL, NULL);
	stacks->samples = g_hash_table_new(NULL, NULL);
	stacks->old_samples = g_hash_table_new(NULL, NULL);
	return stacks;
}

void process_stacks_free(struct process_stacks *stacks)
{
	g_hash_table_unref(stacks->all);
	g_hash_table_unref(stacks->by_id);
	g_hash_table_unref(stacks->by_site);
	g_hash_table_unref(stacks->samples);
	g_hash_table_unref(stacks->old_samples);
	g_clear_pointer(&stacks->perf_map, perf_map_free);
	g_free(stacks);
}

void process_stacks_age(struct process_stacks *stacks, uint64_t now_ns)
{
	if (now_ns < stacks->aged_ns + SAMPLE_LIFE_NS)
		return;
	stacks->aged_ns = clock_now_ns();
	g_hash_table_unref(stacks->old_samples);
	stacks->old_samples = stacks->samples;
	stacks->samples = g_hash_table_new(NULL, NULL);
}

static struct walked *intern(struct process_stacks *stacks, const void *pcs, uint32_t depth,
			     enum stack_end end)
{
	struct walked *walked = g_malloc0(sizeof(*walked) + depth * sizeof(walked->pcs[0])), *known;

	walked->end = end;
	walked->depth = depth;
	memcpy(walked->pcs, pcs, depth * sizeof(walked->pcs[0]));
	known = g_hash_table_lookup(stacks->all, walked);
	if (known) {
		g_free(walked);
		return known;
	}
	g_hash_table_add(stacks->all, walked);
	return walked;
}

/* Starts to open the debug info that naming @walked will need. */
static void prepare_files(struct session *session, struct process *process,
			  const struct walked *walked, uint64_t time_ns)
{
	struct location at;

	for (uint32_t i = 0; i < walked->depth; i++) {
		if (process_locate_code(process, walked->pcs[i] - 1, time_ns, &at) && at.file &&
		    !symbolizer_prepare(session->symbolizer, at.file, process_root_fd(process)) &&
		    !g_ptr_array_find(session->unready, at.file, NULL))
			g_ptr_array_add(session->unready, objfile_ref(at.file));
	}
}

void stacks_define(struct session *session, struct traced_process *process,
		   const struct wire_stack *stack)
{
	struct process_stacks *stacks = process->stacks;
	enum stack_end end = stack->state == WALK_ROOT	      ? STACK_ROOT
			     : stack->state == WALK_TRUNCATED ? STACK_TRUNCATED
							      : STACK_BROKEN;
	struct walked *walked = intern(stacks, stack->pcs, stack->header.count, end);

	g_hash_table_insert(stack->id & STACK_ID_SAMPLE ? stacks->samples : stacks->by_id,
			    GSIZE_TO_POINTER(stack->id), walked);
	if (!walked->named)
		prepare_files(session, process->process, walked, stack->time_ns);
}

bool stacks_ready(struct session *session)
{
	while (session->unready->len &&
	       symbolizer_prepare(session->symbolizer, session->unready->pdata[0], -1))
		g_ptr_array_remove_index_fast(session->unready, 0);
	return !session->unready->len;
}

/* Code that is in no ELF file: a JIT's, most likely. */
static const struct frame *anonymous_frame(struct session *session, struct traced_process *traced,
					   uint64_t pc)
{
	struct process_stacks *stacks = traced->stacks;
	struct process *process = traced->process;

	if (!stacks->perf_map)
		stacks->perf_map = perf_map_new(session->catalog, process_root_fd(process),
						process_inner_pid(process), process_uid(process));
	return perf_map_frame(stacks->perf_map, pc)
		       ?: catalog_frame(session->catalog, &(struct frame){ .offset = pc });
}

/* Appends the frames of one return address. False if it is not in code. */
static bool name_pc(struct session *session, struct traced_process *process, uint64_t pc,
		    GPtrArray *frames)
{
	const struct frame *const *found;
	struct location at;
	size_t count;

	if (!process_find_code(process->process, pc - 1, session->now_ns, &at))
		return false;
	if (!at.file) {
		g_ptr_array_add(frames, (void *)anonymous_frame(session, process, pc));
		return true;
	}
	symbolizer_prepare(session->symbolizer, at.file, process_root_fd(process->process));
	found = symbolizer_frames(session->symbolizer, at.file, at.vaddr + 1, true, &count);
	for (size_t i = 0; i < count; i++)
		g_ptr_array_add(frames, (void *)found[i]);
	return true;
}

static const struct stack *without_inner(struct catalog *catalog, const struct stack *stack,
					 uint32_t count)
{
	if (count >= stack->depth)
		return stack;
	return catalog_stack(catalog, stack->frames + count, stack->depth - count, stack->end);
}

/* The first real frame at or above @index: those before it were inlined into it. */
static uint32_t outermost_inlined(const struct stack *stack, uint32_t index)
{
	while (index + 1 < stack->depth && stack->frames[index]->type == FRAME_INLINED)
		index++;
	return index;
}

/* What the frame at @index called, and the file that this is in. */
static struct objfile *call_target_at(struct session *session, struct traced_process *process,
				      const struct walked *walked, uint32_t index,
				      struct call_target *target)
{
	const struct stack *stack = walked->evidence.stack;
	struct location at;
	uint32_t pc = 0;

	for (uint32_t i = 0; i < index; i++)
		pc += stack->frames[i]->type != FRAME_INLINED;
	if (index < stack->depth &&
	    process_locate_code(process->process, walked->pcs[pc] - 1, session->now_ns, &at) &&
	    at.file && placement_call_target(at.file, at.vaddr + 1, target))
		return at.file;
	*target = (struct call_target){ 0 };
	return NULL;
}

static void gather_evidence(struct session *session, struct traced_process *process,
			    struct walked *walked)
{
	struct wait_evidence *evidence = &walked->evidence;
	const struct stack *stack = evidence->stack;
	const struct frame *innermost = stack->frames[outermost_inlined(stack, 0)];
	struct call_target target;
	struct location at;

	while (evidence->library_depth < stack->depth) {
		uint32_t real = outermost_inlined(stack, evidence->library_depth);

		if (!classify_is_library(stack->frames[real]))
			break;
		evidence->library_depth = real + 1;
	}
	call_target_at(session, process, walked, evidence->library_depth, &target);
	evidence->entry = catalog_string(session->catalog, target.import);
	evidence->glibc =
		process_locate_code(process->process, walked->pcs[0] - 1, session->now_ns, &at) &&
		at.file && is_glibc(at.file);
	walked->nested = innermost->function && is_pthread_function(innermost->function);
	walked->from_caller = without_inner(session->catalog, stack, evidence->library_depth);
}

static void name_walked(struct session *session, struct traced_process *process,
			struct walked *walked)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new();
	uint32_t named = 0;

	while (named < walked->depth && name_pc(session, process, walked->pcs[named], frames))
		named++;
	memset(walked, 0, offsetof(struct walked, end));
	walked->named = true;
	walked->evidence.stack =
		catalog_stack(session->catalog, (const struct frame *const *)frames->pdata,
			      frames->len, named < walked->depth ? STACK_BROKEN : walked->end);
	if (walked->evidence.stack)
		gather_evidence(session, process, walked);
}

static struct walked *with_names(struct session *session, struct traced_process *process,
				 struct walked *walked)
{
	uint32_t epoch = process_epoch(process->process, session->now_ns);

	if (!walked->named || walked->epoch != epoch) {
		name_walked(session, process, walked);
		walked->epoch = epoch;
	}
	return walked->evidence.stack ? walked : NULL;
}

struct walked *stacks_find(struct session *session, struct traced_process *process, uint64_t id)
{
	const struct process_stacks *stacks = process->stacks;
	void *key = GSIZE_TO_POINTER(id);
	struct walked *walked;

	if (id & STACK_ID_SAMPLE)
		walked = g_hash_table_lookup(stacks->samples, key)
				 ?: g_hash_table_lookup(stacks->old_samples, key);
	else
		walked = g_hash_table_lookup(stacks->by_id, key);
	return walked ? with_names(session, process, walked) : NULL;
}

struct walked *stacks_find_site(struct session *session, struct traced_process *process,
				uint64_t return_address)
{
	void *key = GSIZE_TO_POINTER(return_address);
	struct walked *walked = g_hash_table_lookup(process->stacks->by_site, key);

	if (!walked) {
		walked = intern(process->stacks, &return_address, 1, STACK_SITE);
		g_hash_table_insert(process->stacks->by_site, key, walked);
	}
	return with_names(session, process, walked);
}

const struct wait_class *stacks_wait(struct session *session, struct walked *walked,
				     uint32_t futex_op, const struct stack **stack)
{
	if (!walked->wait.stack || walked->wait.futex_op != futex_op) {
		walked->wait.futex_op = futex_op;
		walked->wait.class = classify_wait(&walked->evidence, futex_op);
		walked->wait.stack = without_inner(session->catalog, walked->evidence.stack,
						   walked->wait.class.depth);
	}
	*stack = walked->wait.stack;
	return &walked->wait.class;
}

/*
 * A function that ends in an unlock jumps to it, and so has left the stack by then. Its caller's
 * call instruction still says which it was, though not on which line it ended.
 */
static const struct stack *with_tail_caller(struct session *session, struct traced_process *process,
					    const struct walked *walked)
{
	const struct stack *stack = walked->from_caller;
	const struct frame *frames[STACK_MAX_DEPTH + 1], *const *found;
	struct call_target target;
	struct objfile *file =
		call_target_at(session, process, walked, walked->evidence.library_depth, &target);
	struct frame callee;
	size_t count;

	if (!walked->evidence.library_depth || !target.vaddr)
		return stack;
	found = symbolizer_frames(session->symbolizer, file, target.vaddr, false, &count);
	callee = *found[count - 1];
	if (classify_is_library(&callee))
		return stack;
	callee.line = 0;
	frames[0] = catalog_frame(session->catalog, &callee);
	memcpy(frames + 1, stack->frames, stack->depth * sizeof(*frames));
	return catalog_stack(session->catalog, frames, stack->depth + 1, stack->end);
}

const struct stack *stacks_release(struct session *session, struct traced_process *process,
				   struct walked *walked)
{
	if (!walked->from_releaser)
		walked->from_releaser = with_tail_caller(session, process, walked);
	return walked->from_releaser;
}
