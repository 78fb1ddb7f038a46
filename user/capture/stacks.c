#include "capture/stacks.h"

#include <string.h>

#include "base/clock.h"
#include "capture/clues.h"

/* A holder's sleep is reported only when it wakes a waiter, which may be a while later. */
#define SAMPLE_LIFE_NS (5 * NS_PER_S)
/* How often a perf map is checked for names that stacks lack. */
#define PERF_MAP_POLL_NS (250 * NS_PER_MS)

struct sample {
	struct walked *walked;
	uint64_t lock;
};

struct process_stacks {
	GHashTable *all; /* the set of struct walked, compared by frames */
	GHashTable *by_id, *by_site;
	GHashTable *samples, *old_samples; /* a sample's id serves one event */
	uint64_t aged_ns;		   /* the old samples are from before this */
	struct perf_map *perf_map;
	uint32_t jit_version; /* the map's, at polled_ns */
	uint64_t polled_ns;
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

static void walked_free(void *data)
{
	struct walked *walked = data;

	g_free(walked->wait);
	g_free(walked);
}

struct process_stacks *process_stacks_new(void)
{
	struct process_stacks *stacks = g_new0(struct process_stacks, 1);

	stacks->all = g_hash_table_new_full(walked_hash, walked_equal, walked_free, NULL);
	stacks->by_id = g_hash_table_new(NULL, NULL);
	stacks->by_site = g_hash_table_new(NULL, NULL);
	stacks->samples = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	stacks->old_samples = g_hash_table_new_full(NULL, NULL, NULL, g_free);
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
	stacks->samples = g_hash_table_new_full(NULL, NULL, NULL, g_free);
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

	if (stack->id & STACK_ID_SAMPLE)
		g_hash_table_insert(
			stacks->samples, GSIZE_TO_POINTER(stack->id),
			g_memdup2(&(struct sample){ walked, stack->lock }, sizeof(struct sample)));
	else
		g_hash_table_insert(stacks->by_id, GSIZE_TO_POINTER(stack->id), walked);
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

/* Gathers what is known of @walked's inner frames; in @callees, if not NULL, what each called. */
static void gather_evidence(struct session *session, struct traced_process *process,
			    const struct walked *walked, struct evidence *evidence,
			    const struct frame *callees[EVIDENCE_FRAMES])
{
	const struct stack *stack = walked->stack;
	const uint64_t *pc = walked->pcs;

	*evidence = (struct evidence){ .stack = stack };
	for (uint32_t i = 0; i < MIN(stack->depth, EVIDENCE_FRAMES); i++) {
		const struct frame_clues *found;
		struct location at;

		if (process_locate_code(process->process, *pc - 1, session->now_ns, &at) &&
		    at.file) {
			found = clues_find(session->clues, at.file, stack->frames[i]);
			evidence->clues[i] = found->clue;
			if (callees)
				callees[i] = found->callee;
			if (!i) {
				evidence->glibc = is_glibc(at.file);
				evidence->go = objfile_has_section(at.file, ".gopclntab");
			}
		}
		pc += stack->frames[i]->type != FRAME_INLINED;
	}
}

static void find_caller(struct session *session, struct traced_process *process,
			struct walked *walked)
{
	const struct stack *stack = walked->stack;
	const struct frame *innermost = stack->frames[outermost_inlined(stack, 0)];
	struct evidence evidence;
	struct wait_class class;

	gather_evidence(session, process, walked, &evidence, NULL);
	class = classify_call(&evidence);
	walked->kind = class.kind;
	walked->plumbing = class.plumbing;
	walked->entry = class.depth < EVIDENCE_FRAMES ? evidence.clues[class.depth].called : NULL;
	walked->nested = innermost->function && is_pthread_function(innermost->function);
	walked->from_caller = without_inner(session->catalog, stack, class.depth);
}

static void name_walked(struct session *session, struct traced_process *process,
			struct walked *walked)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new();
	uint32_t named = 0;

	while (named < walked->depth && name_pc(session, process, walked->pcs[named], frames))
		named++;
	g_free(walked->wait);
	memset(walked, 0, offsetof(struct walked, end));
	walked->named = true;
	walked->stack =
		catalog_stack(session->catalog, (const struct frame *const *)frames->pdata,
			      frames->len, named < walked->depth ? STACK_BROKEN : walked->end);
	for (guint i = 0; i < frames->len; i++)
		walked->has_jit |= !((const struct frame *)frames->pdata[i])->module;
	if (walked->stack)
		find_caller(session, process, walked);
}

static uint32_t jit_version(struct process_stacks *stacks, uint64_t now_ns)
{
	if (stacks->perf_map && now_ns >= stacks->polled_ns + PERF_MAP_POLL_NS) {
		stacks->polled_ns = now_ns;
		stacks->jit_version = perf_map_version(stacks->perf_map);
	}
	return stacks->jit_version;
}

static struct walked *with_names(struct session *session, struct traced_process *process,
				 struct walked *walked)
{
	uint32_t epoch = process_epoch(process->process, session->now_ns);
	uint32_t version = jit_version(process->stacks, session->now_ns);

	if (!walked->named || walked->epoch != epoch ||
	    (walked->has_jit && walked->jit_version != version)) {
		name_walked(session, process, walked);
		walked->epoch = epoch;
		walked->jit_version = version;
	}
	return walked->stack ? walked : NULL;
}

static const struct sample *find_sample(const struct process_stacks *stacks, uint64_t id)
{
	if (!(id & STACK_ID_SAMPLE))
		return NULL;
	return g_hash_table_lookup(stacks->samples, GSIZE_TO_POINTER(id))
		       ?: g_hash_table_lookup(stacks->old_samples, GSIZE_TO_POINTER(id));
}

struct walked *stacks_find(struct session *session, struct traced_process *process, uint64_t id)
{
	const struct sample *sample = find_sample(process->stacks, id);
	struct walked *walked =
		sample ? sample->walked
		       : g_hash_table_lookup(process->stacks->by_id, GSIZE_TO_POINTER(id));

	return walked ? with_names(session, process, walked) : NULL;
}

uint64_t stacks_sampled_lock(const struct traced_process *process, uint64_t id)
{
	const struct sample *sample = find_sample(process->stacks, id);

	return sample ? sample->lock : 0;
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

const struct walked_wait *stacks_wait(struct session *session, struct traced_process *process,
				      struct walked *walked, uint32_t traits)
{
	struct walked_wait *wait = walked->wait;
	struct evidence evidence;

	if (wait && wait->traits == traits)
		return wait;
	wait = walked->wait = wait ?: g_new(struct walked_wait, 1);
	gather_evidence(session, process, walked, &evidence, NULL);
	wait->traits = traits;
	wait->glibc = evidence.glibc;
	wait->class = classify_wait(&evidence, traits);
	wait->stack = without_inner(session->catalog, walked->stack, wait->class.depth);
	return wait;
}

/*
 * A function that ends in an unlock jumps to it, and so has left the stack by then. Its caller's
 * call instruction still says which it was, though not on which line it ended.
 */
static const struct stack *from_releaser(struct session *session, struct traced_process *process,
					 const struct walked *walked, const struct runtime *runtime)
{
	const struct frame *callees[EVIDENCE_FRAMES] = { 0 }, *frames[STACK_MAX_DEPTH + 1];
	const struct frame *callee, *dropped;
	const struct stack *stack;
	struct evidence evidence;
	uint32_t depth;

	gather_evidence(session, process, walked, &evidence, callees);
	depth = classify_depth(&evidence, runtime);
	stack = without_inner(session->catalog, walked->stack, depth);
	if (stack == walked->stack || depth == EVIDENCE_FRAMES)
		return stack;
	callee = callees[depth];
	dropped = walked->stack->frames[depth - 1];
	if (!callee || dropped->type == FRAME_INLINED || classify_is_lock_code(callee, runtime) ||
	    (!callee->function && callee->module == dropped->module))
		return stack;
	frames[0] = callee;
	memcpy(frames + 1, stack->frames, stack->depth * sizeof(*frames));
	return catalog_stack(session->catalog, frames, stack->depth + 1, stack->end);
}

const struct stack *stacks_release(struct session *session, struct traced_process *process,
				   struct walked *walked, const struct runtime *runtime)
{
	if (!walked->from_releaser || walked->releaser_runtime != runtime) {
		walked->releaser_runtime = runtime;
		walked->from_releaser = from_releaser(session, process, walked, runtime);
	}
	return walked->from_releaser;
}
