/*
 * A release comes with no stack, so where it is called from cannot decide whether it is reported.
 * Instead each thread lists the inner locks that it was not reported to take, and a release is left
 * out exactly if its acquire was. So what is reported always balances.
 */
#include "capture/wrapped.h"

#include <string.h>

#include "capture/addresses.h"
#include "capture/wanted.h"

/* Failures that cannot be seen leave entries behind. */
#define MAX_INNER_HOLDS 4096

struct inner_hold {
	uint64_t id, address, frame;
	bool is_custom;
	struct lock_ref whole; /* the custom lock that holding this holds; or kind LOCK_NONE */
};

/* The entries of the config's functions that a stack is in, the outermost of each; or NULL. */
struct lock_code {
	const struct config_function *acquires; /* perhaps inlined */
	const struct config_function *runs;	/* any of its lock functions, not inlined */
	uint32_t depth;				/* how many frames are theirs, or inside theirs */
};

/* "cache.lock.word@a.c" is the variable "cache.lock@a.c" if such a lock begins with ".word". */
static const char *without_members(struct catalog *catalog, const char *name, const char *members)
{
	g_autoptr(GString) shorter = NULL;
	size_t end = strcspn(name, "@"), length = strlen(members);

	if (length >= end || strncmp(name + end - length, members, length) != 0)
		return name;
	shorter = g_string_erase(g_string_new(name), end - length, length);
	return catalog_string(catalog, shorter->str);
}

static const char *implied_name(const struct config_function *entry)
{
	const char *name = entry->name;

	for (int role = 0; !name; role++)
		name = entry->roles[role].glob;
	return name;
}

struct lock_ref wrapped_custom_lock(struct session *session, struct traced_process *process,
				    const struct config_function *entry, uint64_t address)
{
	const char *members = wanted_lock(session->wanted, entry)->members;
	struct known_address *known;

	/* No lock lives in the first page, so its addresses are free to use as ids. */
	if (entry->arg == CONFIG_ARG_IMPLIED)
		return (struct lock_ref){ entry - session->options.config->functions + 1,
					  catalog_string(session->catalog, implied_name(entry)),
					  EVENT_STATIC, LOCK_CUSTOM };
	known = addresses_find(session, process, address, false);
	if (!known->custom_name && known->lock.name)
		known->custom_name =
			without_members(session->catalog, known->lock.name, members ?: "");
	return (struct lock_ref){ known->lock.id, known->custom_name, known->lock.flags,
				  LOCK_CUSTOM };
}

static bool names_frame(const struct config_function *entry, const struct frame *frame,
			enum config_role last_role)
{
	for (enum config_role role = 0; role <= last_role; role++) {
		if (config_pattern_matches(&entry->roles[role], frame->function))
			return true;
	}
	return false;
}

static struct lock_code find_lock_code(struct session *session, const struct stack *stack)
{
	const struct config *config = session->options.config;
	struct lock_code code = { 0 };

	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		for (size_t k = 0; k < config->function_count; k++) {
			const struct config_function *entry = &config->functions[k];

			if (!names_frame(entry, frame, CONFIG_RELEASE_SHARED))
				continue;
			code.depth = i + 1;
			if (frame->type != FRAME_INLINED)
				code.runs = entry;
			if (names_frame(entry, frame, CONFIG_TRY_ACQUIRE_SHARED))
				code.acquires = entry;
		}
	}
	return code;
}

static struct lock_code lock_code_of(struct session *session, const struct stack *stack)
{
	struct lock_code *code;

	if (!stack)
		return (struct lock_code){ 0 };
	code = g_hash_table_lookup(session->lock_code, stack);
	if (!code) {
		code = g_new(struct lock_code, 1);
		*code = find_lock_code(session, stack);
		g_hash_table_insert(session->lock_code, (void *)stack, code);
	}
	return *code;
}

const struct stack *wrapped_from_caller(struct session *session, const struct stack *stack)
{
	uint32_t depth = lock_code_of(session, stack).depth;

	if (!depth || depth == stack->depth)
		return stack;
	return catalog_stack(session->catalog, stack->frames + depth, stack->depth - depth,
			     stack->end);
}

bool wrapped_is_lock_code(struct session *session, const struct walked *walked)
{
	const struct config_function *entry =
		lock_code_of(session, walked ? walked->stack : NULL).runs;

	return entry && wanted_lock(session->wanted, entry)->probed;
}

static struct lock_part *part_at(const struct hit *hit, uint64_t address)
{
	return &addresses_find(hit->session, hit->thread->process, address, false)->part;
}

static struct inner_hold *hold_at(GArray *holds, guint index)
{
	return &g_array_index(holds, struct inner_hold, index);
}

/* The index of the thread's newest inner hold of the hit's @lock, or -1. */
static int find_hold(const struct hit *hit, const struct lock_ref *lock)
{
	GArray *holds = hit->thread->calls.inner_holds;

	for (int index = holds ? holds->len : 0; index--;) {
		const struct inner_hold *hold = hold_at(holds, index);

		if (hold->id == lock->id && hold->is_custom == !!hit->function->custom)
			return index;
	}
	return -1;
}

static void add_hold(const struct hit *hit, const struct lock_ref *lock,
		     const struct lock_ref *whole)
{
	struct thread_calls *calls = &hit->thread->calls;
	struct inner_hold hold = { lock->id, hit->call->lock, hit->call->frame,
				   hit->function->custom, whole ? *whole : (struct lock_ref){ 0 } };

	calls->inner_holds = calls->inner_holds ?: g_array_new(false, false, sizeof(hold));
	if (calls->inner_holds->len == MAX_INNER_HOLDS)
		g_array_remove_index(calls->inner_holds, 0);
	g_array_append_val(calls->inner_holds, hold);
	calls->inner_attempt = true;
}

void wrapped_failed(struct traced_thread *thread, uint64_t frame)
{
	struct thread_calls *calls = &thread->calls;
	GArray *holds = calls->inner_holds;

	if (!calls->inner_attempt || (frame && hold_at(holds, holds->len - 1)->frame != frame))
		return;
	g_array_set_size(holds, holds->len - 1);
	calls->inner_attempt = false;
}

static void hide_acquire(const struct hit *hit, const struct lock_ref *lock)
{
	const struct open_call *open = &hit->thread->calls.open;
	struct lock_part *part;

	if (hit->function->custom) {
		if (!hit->inside || open->function->op != OP_ACQUIRE || lock->id != open->lock.id)
			add_hold(hit, lock, NULL);
		return;
	}
	add_hold(hit, lock, hit->inside && open->function->op == OP_ACQUIRE ? &open->lock : NULL);
	part = part_at(hit, hit->call->lock);
	if (hit->inside && (!part->role || part->whole.id != open->lock.id))
		*part = (struct lock_part){ open->lock, PART_USED };
}

/* Only static locks are sure to be what they were when they were last seen. */
static bool filter_direct_acquire(const struct hit *hit, struct lock_ref *lock)
{
	struct lock_part *part = part_at(hit, hit->call->lock);
	struct lock_part known = *part;

	if (!(lock->flags & known.whole.flags & EVENT_STATIC)) {
		*part = (struct lock_part){ 0 };
	} else if (known.role == PART_CORE) {
		add_hold(hit, lock, &known.whole);
		*lock = known.whole;
	} else if (known.whole.id == lock->id) {
		/* Taking it is not taking the custom lock, though they have one address. */
		add_hold(hit, lock, NULL);
		return false;
	}
	return true;
}

/*
 * Whether the hit may be part of a custom call that began before the window. One that ends in a
 * tail call has left the stack, and its caller's instruction can only rule that out.
 */
static bool may_end_unseen_call(const struct hit *hit)
{
	const char *called = hit->walked ? hit->walked->entry : NULL;

	return wrapped_is_lock_code(hit->session, hit->walked) ||
	       (hit->thread->maybe_mid_call && !hit->function->custom &&
		!(called && is_pthread_function(called)));
}

static bool filter_acquire(const struct hit *hit, struct lock_ref *lock)
{
	if (hit->inside || may_end_unseen_call(hit)) {
		hide_acquire(hit, lock);
		return false;
	}
	return hit->function->custom || filter_direct_acquire(hit, lock);
}

/* What is still held of @whole's inner locks as it is released is what it consists of. */
static void release_whole(const struct hit *hit, const struct lock_ref *whole)
{
	GArray *holds = hit->thread->calls.inner_holds;

	for (guint i = 0; holds && i < holds->len; i++) {
		struct inner_hold *hold = hold_at(holds, i);

		if (!hold->whole.kind || hold->whole.id != whole->id)
			continue;
		*part_at(hit, hold->address) = (struct lock_part){ *whole, PART_CORE };
		hold->whole.kind = LOCK_NONE;
	}
}

static bool filter_release(const struct hit *hit, struct lock_ref *lock, uint32_t *flags)
{
	struct thread_calls *calls = &hit->thread->calls;
	int index = find_hold(hit, lock);

	if (index >= 0) {
		struct lock_ref whole = hold_at(calls->inner_holds, index)->whole;

		g_array_remove_index(calls->inner_holds, index);
		*lock = whole;
		return whole.kind && !(hit->inside && calls->open.lock.id == whole.id);
	}
	if (hit->inside && calls->open.function->op == OP_RELEASE &&
	    calls->open.lock.id == lock->id)
		return false;
	if (hit->function->custom)
		release_whole(hit, lock);
	else if (hit->inside || part_at(hit, hit->call->lock)->role)
		*flags |= EVENT_PARTIAL;
	return true;
}

static bool filter_cond_wait(const struct hit *hit, struct lock_ref *lock)
{
	int index = find_hold(hit, lock);

	if (hit->inside || wrapped_is_lock_code(hit->session, hit->walked))
		return false;
	if (index >= 0)
		*lock = hold_at(hit->thread->calls.inner_holds, index)->whole;
	return lock->kind;
}

bool wrapped_filter(const struct hit *hit, struct lock_ref *lock, uint32_t *flags)
{
	hit->thread->calls.inner_attempt = false;
	switch (hit->function->op) {
	case OP_ACQUIRE:
		return filter_acquire(hit, lock);
	case OP_RELEASE:
		return filter_release(hit, lock, flags);
	case OP_COND_WAIT:
		return filter_cond_wait(hit, lock);
	default:
		if (!hit->function->custom)
			*part_at(hit, hit->call->lock) = (struct lock_part){ 0 };
		return !hit->inside;
	}
}

static bool is_in_open_acquire(const struct traced_thread *thread, const struct walked *walked,
			       const struct wire_sleep *sleep)
{
	const struct open_call *open = &thread->calls.open;

	return open->function && open->function->custom && open->function->op == OP_ACQUIRE &&
	       thread->calls.window == thread->process->window &&
	       sleep->start_ns >= open->start_ns &&
	       (walked ? calls_pass_through(walked, open->return_address) : open->awaits_exit);
}

/* Where the lock is not probed and the one inside it is, that one stands for it. */
static bool speaks_for_waits(const struct session *session, const struct config_function *entry,
			     const struct waited *waited)
{
	return entry && (!session->governor || wanted_lock(session->wanted, entry)->probed ||
			 waited->lock.kind == LOCK_NONE || waited->lock.kind == LOCK_FUTEX);
}

void wrapped_identify(struct session *session, struct traced_thread *thread,
		      const struct walked *walked, const struct wire_sleep *sleep,
		      struct waited *waited)
{
	const struct config_function *entry =
		lock_code_of(session, walked ? walked->stack : NULL).acquires;
	uint64_t address = waited->lock.kind && !(waited->lock.id & LOCK_ID_SHARED)
				   ? waited->lock.id
				   : sleep->futex;
	struct lock_part *part = &addresses_find(session, thread->process, address, false)->part;
	uint32_t flags = waited->lock.flags & EVENT_SHARED;

	if (is_in_open_acquire(thread, walked, sleep)) {
		const struct open_call *open = &thread->calls.open;

		if (!part->role || part->whole.id != open->lock.id)
			*part = (struct lock_part){ open->lock, PART_USED };
		flags = open->function->flags & FUNCTION_SHARED ? EVENT_SHARED : 0;
		waited->lock = open->lock;
		waited->stack = open->stack ?: waited->stack;
	} else if (part->role == PART_CORE || (part->role && entry)) {
		waited->lock = part->whole;
	} else if (speaks_for_waits(session, entry, waited)) {
		waited->lock = wrapped_custom_lock(session, thread->process, entry, address);
	} else {
		return;
	}
	waited->lock.flags |= flags;
	waited->stack = wrapped_from_caller(session, waited->stack);
}
