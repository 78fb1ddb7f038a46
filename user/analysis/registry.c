/*
 * Whatever has ended is freed, so memory follows what is alive. A lock that is never destroyed, as
 * a std::mutex is not, lives until its address is used again or the limit makes room.
 */
#include "analysis/registry.h"

#include <fnmatch.h>

#include "analysis/classes.h"
#include "analysis/contention.h"
#include "analysis/coverage.h"
#include "analysis/findings.h"
#include "analysis/holds.h"
#include "analysis/spans.h"

#define MAX_LOCKS 1250000
#define CACHED_LOCKS 1024 /* so few stay in the processor's cache by themselves */
#define THREAD_CACHE_SIZE 256

struct registry {
	struct replay *replay;
	GHashTable *processes; /* by pid */
	GQueue process_list;
	GHashTable *threads; /* by tid */
	struct thread *thread_cache[THREAD_CACHE_SIZE];
	struct dict shared_locks; /* by id */
	size_t lock_count;
	size_t lock_limit;
	uint64_t last_thread_serial, last_lock_serial;
};

struct registry *registry_new(struct replay *replay)
{
	struct registry *registry = g_new0(struct registry, 1);

	registry->replay = replay;
	registry->processes = g_hash_table_new(NULL, NULL);
	registry->threads = g_hash_table_new(NULL, NULL);
	registry->lock_limit = MAX_LOCKS;
	return registry;
}

void registry_free(struct registry *registry)
{
	g_hash_table_unref(registry->processes);
	g_hash_table_unref(registry->threads);
	g_free(registry);
}

/* Locks */

static struct dict *lock_table(struct registry *registry, struct process *process, uint64_t address)
{
	return address & LOCK_ID_SHARED ? &registry->shared_locks : &process->locks;
}

struct lock *registry_find_lock(struct registry *registry, struct process *process,
				uint64_t address)
{
	return dict_find(lock_table(registry, process, address), address);
}

/* Made back to back, the look-ups wait for memory together. Most batches are one process's. */
void registry_prefetch(struct registry *registry, const struct event *events, size_t count)
{
	const struct process *process = registry_find_process(registry, events->pid);
	uint64_t addresses[REGISTRY_PREFETCH_EVENTS];
	size_t wanted = 0;

	if (!process || process->locks.count < CACHED_LOCKS)
		return;
	for (size_t i = 0; i < MIN(count, G_N_ELEMENTS(addresses)); i++) {
		addresses[wanted] = events[i].lock;
		wanted += events[i].type == EVENT_ACQUIRE;
	}
	for (size_t i = 0; i < wanted; i++)
		dict_prefetch(&process->locks, addresses[i]);
	for (size_t i = 0; i < wanted; i++) {
		const struct lock *lock = dict_find(&process->locks, addresses[i]);

		if (lock) {
			__builtin_prefetch(lock);
			__builtin_prefetch(&lock->retired);
		}
	}
}

void registry_put_lock(struct registry *registry, struct lock *lock)
{
	if (--lock->users || !lock->retired)
		return;
	if (lock->waits)
		contention_lock_freed(registry->replay->contention, lock);
	g_free(lock);
}

/* @lock has left its table. */
static void retire(struct registry *registry, struct lock *lock)
{
	lock->users++;
	while (lock->holders)
		holds_drop(registry->replay, lock->holders);
	lock->retired = true;
	if (lock->order)
		findings_lock_retired(registry->replay->findings, lock);
	registry->lock_count--;
	registry_put_lock(registry, lock);
}

void registry_retire_lock(struct registry *registry, struct process *process, struct lock *lock)
{
	dict_remove(lock_table(registry, process, lock->address), lock->address, lock);
	retire(registry, lock);
}

static void retire_all(struct registry *registry, struct dict *table)
{
	for (size_t i = 0; i < table->capacity; i++)
		if (table->slots[i].value)
			retire(registry, table->slots[i].value);
	dict_clear(table, NULL);
}

static bool is_idle(const struct lock *lock)
{
	return !lock->holders && !lock->users;
}

/* Which idle locks to forget: those newer than serial, and those in the order graph if asked. */
struct purge {
	struct registry *registry;
	uint64_t serial;
	bool ordered_too;
};

static bool forget_lock(void *value, void *context)
{
	const struct purge *purge = context;
	struct lock *lock = value;

	if (lock->serial <= purge->serial || !is_idle(lock) || lock->cls->public.is_static ||
	    (lock->order && !purge->ordered_too))
		return false;
	retire(purge->registry, lock);
	return true;
}

/* Frees a quarter of the room if it can. The oldest locks stay: they are likely to last. */
static void forget_newest(struct registry *registry, bool ordered_too)
{
	struct purge purge = { registry, registry->last_lock_serial, ordered_too };

	for (uint64_t step = MAX_LOCKS / 3;
	     purge.serial && registry->lock_count > MAX_LOCKS / 4 * 3; step *= 2) {
		purge.serial -= MIN(step, purge.serial);
		for (GList *link = registry->process_list.head; link; link = link->next)
			dict_remove_if(&((struct process *)link->data)->locks, forget_lock, &purge);
		dict_remove_if(&registry->shared_locks, forget_lock, &purge);
	}
}

static void make_room_for_locks(struct registry *registry)
{
	forget_newest(registry, false);
	forget_newest(registry, true);
	/* If the rest are all in use, do not search them again at the very next lock. */
	registry->lock_limit = MAX(MAX_LOCKS, registry->lock_count / 4 * 5);
	replay_note(
		registry->replay,
		"More than %d locks were alive at once. Some idle ones were forgotten, with their order, and may be counted twice.",
		MAX_LOCKS);
}

static struct lock *add_lock(struct registry *registry, struct process *process, uint64_t address,
			     struct class_state *cls)
{
	struct lock *lock = g_new(struct lock, 1);

	if (registry->lock_count >= registry->lock_limit)
		make_room_for_locks(registry);
	*lock = (struct lock){ .address = address,
			       .serial = ++registry->last_lock_serial,
			       .cls = cls };
	dict_add(lock_table(registry, process, address), address, lock);
	registry->lock_count++;
	cls->public.instances++;
	return lock;
}

/* The lock that fork copied to @address, if its parent still has it. */
static const struct lock *find_original(struct registry *registry, const struct process *process,
					uint64_t address)
{
	struct process *parent = registry_find_process(registry, process->parent_pid);
	struct lock *lock = parent ? registry_find_lock(registry, parent, address) : NULL;

	return lock && lock->serial < process->first_lock_serial ? lock : NULL;
}

static struct lock *add_copy(struct registry *registry, struct process *process,
			     const struct lock *original)
{
	struct class_state *cls =
		classes_inherit(registry->replay->classes, process, original->cls);
	const struct stack *init_stack = original->init_stack;
	struct lock *copy = add_lock(registry, process, original->address, cls);

	copy->init_stack = init_stack;
	return copy;
}

struct lock *registry_lock(struct registry *registry, struct process *process,
			   const struct event *event)
{
	struct lock *lock = registry_find_lock(registry, process, event->lock);
	const struct lock *original = NULL;

	if (lock) {
		/* A busy futex may never be idle, and must still become the lock that it is. */
		if (!classes_contradicts(lock->cls, event) ||
		    (!is_idle(lock) && lock->cls->public.kind != LOCK_FUTEX))
			return lock;
		registry_retire_lock(registry, process, lock);
	} else if (process->parent_pid) {
		original = find_original(registry, process, event->lock);
	}
	if (original && !classes_contradicts(original->cls, event))
		return add_copy(registry, process, original);
	return add_lock(registry, process, event->lock,
			classes_find(registry->replay->classes, process, event));
}

void registry_init_lock(struct registry *registry, struct process *process,
			const struct event *event)
{
	struct class_state *cls = classes_find(registry->replay->classes, process, event);
	struct lock *lock = registry_find_lock(registry, process, event->lock);

	if (lock) {
		/* A variable that is initialised again is still one instance. */
		if (lock->cls == cls && cls->public.is_static)
			cls->public.instances--;
		registry_retire_lock(registry, process, lock);
	}
	lock = add_lock(registry, process, event->lock, cls);
	lock->watch_epoch = process->watch_epoch;
	lock->init_stack = event->stack;
}

/* Threads */

/* @pattern is a number or a glob over names. */
static bool selects(const char *pattern, uint32_t id, const char *name)
{
	guint64 number;

	if (!pattern)
		return true;
	if (g_ascii_string_to_unsigned(pattern, 10, 0, UINT32_MAX, &number, NULL))
		return number == id;
	return name && (g_str_equal(pattern, name) || !fnmatch(pattern, name, 0));
}

void registry_name_thread(struct registry *registry, struct thread *thread, const char *name)
{
	thread->ref.name = name;
	thread->selected = thread->process->selected &&
			   selects(registry->replay->options->filter.thread, thread->ref.tid, name);
}

struct thread *registry_find_thread(struct registry *registry, uint32_t tid)
{
	return g_hash_table_lookup(registry->threads, GUINT_TO_POINTER(tid));
}

/* The caller announces it, once it is filled in. */
static struct thread *add_thread(struct registry *registry, uint32_t pid, uint32_t tid,
				 const char *name)
{
	struct thread *thread = registry_find_thread(registry, tid);

	if (thread) /* its exit was lost */
		registry_end_thread(registry, thread, true);
	thread = g_new0(struct thread, 1);
	thread->ref = (struct thread_ref){ .pid = pid, .tid = tid };
	thread->process = registry_process(registry, pid);
	thread->serial = ++registry->last_thread_serial;
	thread->complete = thread->process->from_start;
	thread->seen_since_ns = registry->replay->now_ns;
	thread->link.data = thread;
	registry_name_thread(registry, thread, name);
	g_queue_push_tail_link(&thread->process->threads, &thread->link);
	g_hash_table_insert(registry->threads, GUINT_TO_POINTER(tid), thread);
	thread->process->coverage->public.threads++;
	return thread;
}

struct thread *registry_thread(struct registry *registry, uint32_t pid, uint32_t tid)
{
	struct thread **cached = &registry->thread_cache[tid % THREAD_CACHE_SIZE],
		      *thread = *cached;

	if (thread && thread->ref.tid == tid && thread->ref.pid == pid)
		return thread;
	thread = registry_find_thread(registry, tid);
	if (!thread || thread->ref.pid != pid) {
		thread = add_thread(registry, pid, tid, NULL);
		findings_thread_start(registry->replay->findings, thread);
	}
	return *cached = thread;
}

/* The child of a fork has copies of its parent's private locks, held as they were. */
static void inherit_holds(struct registry *registry, struct thread *thread,
			  const struct thread *creator)
{
	struct process *process = thread->process;

	process->parent_pid = creator->ref.pid;
	process->first_lock_serial = registry->last_lock_serial + 1;
	thread->forked = true;
	/* Fork came after the attempt, but whether a try succeeded is not known yet. */
	thread->complete =
		creator->complete &&
		!(creator->attempt && creator->attempt->flags & (EVENT_TRY | EVENT_TIMED));
	for (uint32_t i = 0; i < creator->held_count + 1; i++) {
		const struct hold *hold =
			i < creator->held_count ? creator->held[i] : creator->attempt;
		struct lock *copy;

		if (!hold || hold->lock->address & LOCK_ID_SHARED ||
		    (hold == creator->attempt && hold->flags & (EVENT_TRY | EVENT_TIMED)))
			continue;
		copy = registry_find_lock(registry, process, hold->lock->address);
		holds_inherit(registry->replay, thread,
			      copy ?: add_copy(registry, process, hold->lock), hold);
	}
}

void registry_start_thread(struct registry *registry, const struct event *event)
{
	struct thread *thread = add_thread(registry, event->pid, event->tid, event->name);
	const struct thread *creator = registry_find_thread(registry, event->other_tid);

	if (!(event->flags & EVENT_EXISTING)) {
		thread->start_ns = registry->replay->now_ns;
		thread->complete = thread->process->probed && !(event->flags & EVENT_FORKED);
		thread->forked = event->flags & EVENT_FORKED;
	}
	findings_thread_start(registry->replay->findings, thread);
	if (thread->forked && creator && creator->process != thread->process)
		inherit_holds(registry, thread, creator);
}

void registry_end_thread(struct registry *registry, struct thread *thread, bool dying)
{
	struct replay *replay = registry->replay;
	struct thread **cached = &registry->thread_cache[thread->ref.tid % THREAD_CACHE_SIZE];

	contention_thread_end(replay->contention, thread, dying);
	spans_thread_end(replay->spans, thread, dying);
	if (!dying)
		holds_settle_at_exit(replay, thread);
	findings_thread_exit(replay->findings, thread, dying);
	holds_drop_all(replay, thread);

	if (*cached == thread)
		*cached = NULL;
	g_hash_table_remove(registry->threads, GUINT_TO_POINTER(thread->ref.tid));
	g_queue_unlink(&thread->process->threads, &thread->link);
	g_free(thread->activity);
	g_free(thread->held);
	g_free(thread);
}

/* Processes */

struct process *registry_find_process(struct registry *registry, uint32_t pid)
{
	return g_hash_table_lookup(registry->processes, GUINT_TO_POINTER(pid));
}

const GQueue *registry_processes(const struct registry *registry)
{
	return &registry->process_list;
}

GPtrArray *registry_threads(const struct registry *registry)
{
	GPtrArray *threads = g_ptr_array_new();

	for (GList *link = registry->process_list.head; link; link = link->next) {
		const struct process *process = link->data;

		for (GList *member = process->threads.head; member; member = member->next)
			g_ptr_array_add(threads, member->data);
	}
	return threads;
}

static void name_process(struct registry *registry, struct process *process, const char *name)
{
	process->name = name;
	process->scope = classes_scope(registry->replay->classes, process);
	process->selected = selects(registry->replay->options->filter.process, process->pid, name);
	for (GList *link = process->threads.head; link; link = link->next) {
		struct thread *thread = link->data;

		registry_name_thread(registry, thread, thread->ref.name);
	}
}

struct process *registry_process(struct registry *registry, uint32_t pid)
{
	struct process *process = registry_find_process(registry, pid);
	struct replay *replay = registry->replay;

	if (process)
		return process;
	process = g_new0(struct process, 1);
	process->pid = pid;
	process->watch_epoch = 1;
	process->link.data = process;
	name_process(registry, process, NULL);
	g_hash_table_insert(registry->processes, GUINT_TO_POINTER(pid), process);
	g_queue_push_tail_link(&registry->process_list, &process->link);
	coverage_process_start(replay->coverage, process);
	if (replay->trace->source == TRACE_MONO)
		replay_probes_on(replay, process, true);
	return process;
}

/* Ends the threads and the locks of @process. */
static void end_program(struct registry *registry, struct process *process)
{
	while (process->threads.length)
		registry_end_thread(registry, g_queue_peek_head(&process->threads), true);
	retire_all(registry, &process->locks);
}

void registry_end_process(struct registry *registry, struct process *process)
{
	end_program(registry, process);
	coverage_process_end(registry->replay->coverage, process);
	g_hash_table_remove(registry->processes, GUINT_TO_POINTER(process->pid));
	g_queue_unlink(&registry->process_list, &process->link);
	g_free(process);
}

static void exec(struct registry *registry, struct process *process, const char *name)
{
	struct coverage *seen = &process->coverage->public;

	end_program(registry, process);
	replay_probes_off(registry->replay, process, false);
	process->parent_pid = 0;
	name_process(registry, process, name);
	seen->threads -= seen->threads > 0; /* the one that goes on is about to be counted again */
}

void registry_start_process(struct registry *registry, const struct event *event)
{
	struct process *process = registry_find_process(registry, event->pid);

	if (process && event->flags & EVENT_EXEC) {
		exec(registry, process, event->name);
		return;
	}
	if (process && process->name) /* its pid is in use again, and the exit was lost */
		registry_end_process(registry, process);
	name_process(registry, registry_process(registry, event->pid), event->name);
}

void registry_end_trace(struct registry *registry)
{
	while (registry->process_list.head)
		registry_end_process(registry, registry->process_list.head->data);
	retire_all(registry, &registry->shared_locks);
}
