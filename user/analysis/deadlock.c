/*
 * At each snapshot, the graph of which thread waits for which.
 *
 * A thread is in it only if it has been stuck in one wait since the previous snapshot, and an arrow
 * only where the owner is certain: from the lock's own memory, or from a listed hold. A waiter
 * needs every holder to let go, so any cycle of untimed waits is a deadlock.
 *
 * A thread that waits for itself or for a dead owner looks just like one that uses a mutex as a
 * semaphore, for another thread to unlock. While some thread could still do that, such a deadlock
 * is announced only after a grace period, and it is withdrawn if the thread moves on.
 */
#include "analysis/deadlock.h"

#include "analysis/order_watch.h"

#define GRACE_NS UINT64_C(4000000000)
/* A spinning thread is in no snapshot. It is stuck once its attempt is this old. */
#define MIN_SPIN_NS UINT64_C(400000000)
#define DEAD_OWNER_SLOTS 256

/* Copies, not pointers: threads and locks may end before the snapshot does. */
struct waiter {
	struct step step; /* the thread, and what it wants */
	uint64_t thread_serial, lock_serial;
	uint32_t flags;
	uint32_t sibling_count; /* the threads of its process, itself included */
	bool selected, owner_dead;
	GArray *owners; /* of struct step: the threads that it waits for, and what they hold */

	GPtrArray *behind; /* the waiters that wait for it */
	guint next_owner;
	guint depth; /* on the walk's path, from 1; else 0 */
	bool visited, claimed;
};

struct deadlock {
	struct finding finding;
	uint64_t thread_serial; /* if one live thread is all of it; else 0 */
	uint64_t since_ns;
	uint32_t missed; /* snapshots in a row that did not show it */
	bool announced;
};

struct dead_owner {
	uint64_t lock_serial;
	struct step step;
};

struct deadlocks {
	struct replay *replay;
	GQueue lives;
	GPtrArray *waiters; /* of the snapshot being read */
	GHashTable *waiter_by_tid;
	GPtrArray *found; /* of struct deadlock, oldest first */
	GHashTable *by_key;
	struct dead_owner dead_owners[DEAD_OWNER_SLOTS]; /* by lock serial; the latest wins */
};

static void waiter_free(void *pointer)
{
	struct waiter *waiter = pointer;

	g_array_unref(waiter->owners);
	g_ptr_array_unref(waiter->behind);
	g_free(waiter);
}

static void deadlock_free(void *pointer)
{
	struct deadlock *deadlock = pointer;

	finding_clear(&deadlock->finding);
	g_free(deadlock);
}

struct deadlocks *deadlocks_new(struct replay *replay)
{
	struct deadlocks *deadlocks = g_new0(struct deadlocks, 1);

	deadlocks->replay = replay;
	deadlocks->waiters = g_ptr_array_new_with_free_func(waiter_free);
	deadlocks->waiter_by_tid = g_hash_table_new(NULL, NULL);
	deadlocks->found = g_ptr_array_new_with_free_func(deadlock_free);
	deadlocks->by_key = g_hash_table_new(NULL, NULL);
	return deadlocks;
}

void deadlocks_free(struct deadlocks *deadlocks)
{
	g_ptr_array_unref(deadlocks->waiters);
	g_hash_table_unref(deadlocks->waiter_by_tid);
	g_ptr_array_unref(deadlocks->found);
	g_hash_table_unref(deadlocks->by_key);
	g_free(deadlocks);
}

static void forget_waiters(struct deadlocks *deadlocks)
{
	g_hash_table_remove_all(deadlocks->waiter_by_tid);
	g_ptr_array_set_size(deadlocks->waiters, 0);
}

void deadlocks_trace_end(struct deadlocks *deadlocks)
{
	forget_waiters(deadlocks);
}

static struct step step_of_hold(const struct replay *replay, const struct hold *hold)
{
	return (struct step){
		.thread = hold->thread->ref,
		.holds = &hold->lock->cls->public,
		.held_at = replay_site(replay, hold->stack),
		.held_shared = hold->flags & EVENT_SHARED,
	};
}

void deadlocks_thread_start(struct deadlocks *deadlocks, struct thread *thread)
{
	struct life *life = thread->order;

	life->link.data = thread;
	g_queue_push_tail_link(&deadlocks->lives, &life->link);
}

void deadlocks_thread_exit(struct deadlocks *deadlocks, struct thread *thread, bool dying)
{
	struct life *life = thread->order;

	g_queue_unlink(&deadlocks->lives, &life->link);
	for (guint i = 0; i < deadlocks->found->len; i++) {
		struct deadlock *deadlock = deadlocks->found->pdata[i];

		if (deadlock->thread_serial != thread->serial)
			continue;
		deadlock->thread_serial = 0;
		if (!dying)
			deadlock->missed = UINT32_MAX;
	}
	for (uint32_t i = 0; i < thread->held_count && !dying; i++) {
		const struct hold *hold = thread->held[i];

		if (!(hold->flags & EVENT_ROBUST))
			deadlocks->dead_owners[hold->lock->serial % DEAD_OWNER_SLOTS] =
				(struct dead_owner){ hold->lock->serial,
						     step_of_hold(deadlocks->replay, hold) };
	}
}

/* A fork copies a locked mutex, but not the thread that would have unlocked it. */
static bool lost_in_fork(const struct thread *thread, const struct lock *lock,
			 const struct thread *owner)
{
	return owner && owner->ref.pid == thread->process->parent_pid &&
	       lock->cls->public.is_static && !(lock->address & LOCK_ID_SHARED);
}

/* The owner that the lock's memory names. */
static void add_recorded_owner(struct deadlocks *deadlocks, struct waiter *waiter,
			       const struct thread *thread, const struct lock *lock, uint32_t tid)
{
	const struct dead_owner *dead = &deadlocks->dead_owners[lock->serial % DEAD_OWNER_SLOTS];
	const struct thread *owner = replay_find_thread(deadlocks->replay, tid);
	struct step step = { .thread = { .pid = thread->ref.pid, .tid = tid },
			     .holds = &lock->cls->public };

	waiter->owner_dead = waiter->flags & EVENT_OWNER_DEAD || lost_in_fork(thread, lock, owner);
	if (owner) {
		step.thread = owner->ref;
		step.held_at = replay_site(deadlocks->replay, replay_owner_stack(owner, lock));
	} else if (dead->lock_serial == lock->serial && (!tid || dead->step.thread.tid == tid)) {
		step = dead->step;
	}
	g_array_append_val(waiter->owners, step);
}

/* The owners that the probes saw: readers, and those of locks that record none. */
static void add_listed_owners(struct deadlocks *deadlocks, struct waiter *waiter,
			      const struct thread *thread, const struct lock *lock)
{
	const struct dead_owner *dead = &deadlocks->dead_owners[lock->serial % DEAD_OWNER_SLOTS];

	if (dead->lock_serial == lock->serial && thread->process->from_start &&
	    !(dead->step.held_shared && waiter->step.wanted_shared)) {
		waiter->owner_dead = true;
		g_array_append_val(waiter->owners, dead->step);
		return;
	}
	for (const struct hold *hold = lock->holders; hold; hold = hold->next) {
		struct step step = step_of_hold(deadlocks->replay, hold);

		if (hold->nested || (step.held_shared && waiter->step.wanted_shared))
			continue;
		/* The program's own lock may be recursive without saying so. */
		if (hold->thread == thread &&
		    (lock->cls->public.kind == LOCK_CUSTOM || hold->flags & EVENT_RECURSIVE))
			continue;
		g_array_append_val(waiter->owners, step);
	}
}

static struct waiter *find_waiter(const struct deadlocks *deadlocks, uint32_t tid)
{
	return g_hash_table_lookup(deadlocks->waiter_by_tid, GUINT_TO_POINTER(tid));
}

/* Replaces what was known of @thread's wait. */
static struct waiter *add_waiter(struct deadlocks *deadlocks, const struct thread *thread,
				 const struct lock *lock, const struct stack *stack, uint32_t flags)
{
	struct waiter *waiter = find_waiter(deadlocks, thread->ref.tid);

	if (!waiter) {
		waiter = g_new0(struct waiter, 1);
		waiter->owners = g_array_new(FALSE, FALSE, sizeof(struct step));
		waiter->behind = g_ptr_array_new();
		g_ptr_array_add(deadlocks->waiters, waiter);
		g_hash_table_insert(deadlocks->waiter_by_tid, GUINT_TO_POINTER(thread->ref.tid),
				    waiter);
	}
	g_array_set_size(waiter->owners, 0);
	waiter->owner_dead = false;
	waiter->step = (struct step){
		.thread = thread->ref,
		.wants = &lock->cls->public,
		.wanted_at = replay_site(deadlocks->replay, stack),
		.wanted_shared = flags & EVENT_SHARED,
	};
	waiter->thread_serial = thread->serial;
	waiter->lock_serial = lock->serial;
	waiter->flags = flags;
	waiter->sibling_count = thread->process->threads.length;
	waiter->selected = thread->selected && lock->cls->selected;
	return waiter;
}

void deadlocks_blocked(struct deadlocks *deadlocks, struct thread *thread, struct lock *lock,
		       const struct event *event)
{
	struct waiter *waiter;

	if (class_facts(lock->cls)->handed_off)
		return;
	waiter = add_waiter(deadlocks, thread, lock, event->stack, event->flags);
	if (!event->other_tid && !(event->flags & EVENT_OWNER_DEAD))
		add_listed_owners(deadlocks, waiter, thread, lock);
	else if (!(event->flags & EVENT_OWNER_DEAD && event->flags & EVENT_ROBUST))
		add_recorded_owner(deadlocks, waiter, thread, lock, event->other_tid);
}

/* An attempt cannot have succeeded while another thread's hold is still listed. */
static void add_spinners(struct deadlocks *deadlocks)
{
	for (GList *link = deadlocks->lives.head; link; link = link->next) {
		const struct thread *thread = link->data;
		const struct hold *attempt = thread->attempt;
		const struct waiter *asleep = find_waiter(deadlocks, thread->ref.tid);
		enum lock_kind kind = attempt ? attempt->lock->cls->public.kind : LOCK_NONE;

		if ((kind != LOCK_SPIN && kind != LOCK_CUSTOM) || (asleep && asleep->owners->len) ||
		    attempt->flags & EVENT_TRY || class_facts(attempt->lock->cls)->handed_off ||
		    deadlocks->replay->now_ns - attempt->since_ns < MIN_SPIN_NS)
			continue;
		add_listed_owners(deadlocks,
				  add_waiter(deadlocks, thread, attempt->lock, attempt->stack,
					     attempt->flags),
				  thread, attempt->lock);
	}
}

/* A reader that sleeps although no writer owns the lock is queued behind one that waits. */
static void queue_readers(struct deadlocks *deadlocks)
{
	g_autoptr(GHashTable) writers = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < deadlocks->waiters->len; i++) {
		struct waiter *waiter = deadlocks->waiters->pdata[i];

		if (!(waiter->flags & (EVENT_SHARED | EVENT_TIMED)))
			g_hash_table_insert(writers, GSIZE_TO_POINTER(waiter->lock_serial), waiter);
	}
	for (guint i = 0; i < deadlocks->waiters->len; i++) {
		struct waiter *reader = deadlocks->waiters->pdata[i];
		const struct waiter *writer =
			g_hash_table_lookup(writers, GSIZE_TO_POINTER(reader->lock_serial));

		if (writer && reader->step.wanted_shared && !reader->owners->len &&
		    reader->step.wants->kind == LOCK_RWLOCK)
			g_array_append_val(reader->owners,
					   (struct step){ .thread = writer->step.thread });
	}
}

static struct step *owner_at(const struct waiter *waiter, guint index)
{
	return &g_array_index(waiter->owners, struct step, index);
}

static void link_waiters(struct deadlocks *deadlocks)
{
	for (guint i = 0; i < deadlocks->waiters->len; i++) {
		struct waiter *waiter = deadlocks->waiters->pdata[i];

		for (guint j = 0; j < waiter->owners->len && !waiter->owner_dead; j++) {
			struct waiter *owner =
				find_waiter(deadlocks, owner_at(waiter, j)->thread.tid);

			if (owner)
				g_ptr_array_add(owner->behind, waiter);
		}
	}
}

/* Appends to @group every waiter that is, however indirectly, behind one in it. */
static void claim_stuck(GPtrArray *group)
{
	for (guint i = 0; i < group->len; i++)
		((struct waiter *)group->pdata[i])->claimed = true;
	for (guint i = 0; i < group->len; i++) {
		const struct waiter *waiter = group->pdata[i];

		for (guint j = 0; j < waiter->behind->len; j++) {
			struct waiter *next = waiter->behind->pdata[j];

			if (!next->claimed)
				g_ptr_array_add(group, next);
			next->claimed = true;
		}
	}
}

/* Whether every thread of @lone's process is in @group, so that none is left to unlock for it. */
static bool nobody_left(const struct waiter *lone, const GPtrArray *group)
{
	uint32_t stuck = 0;

	for (guint i = 0; i < group->len; i++) {
		const struct waiter *waiter = group->pdata[i];

		stuck += waiter->step.thread.pid == lone->step.thread.pid &&
			 !(waiter->flags & EVENT_TIMED);
	}
	return stuck >= lone->sibling_count;
}

static struct deadlock *deadlock_get(struct deadlocks *deadlocks, const GPtrArray *group,
				     guint member_count)
{
	const struct waiter *first = group->pdata[0];
	struct deadlock *deadlock;
	uint64_t key = 0;

	for (guint i = 0; i < member_count; i++) {
		const struct waiter *waiter = group->pdata[i];

		key += key_mix(key_mix(0, first->owner_dead ? 0 : waiter->thread_serial),
			       waiter->lock_serial);
	}
	deadlock = g_hash_table_lookup(deadlocks->by_key, GSIZE_TO_POINTER(key));
	if (deadlock)
		return deadlock;
	if (deadlocks->found->len == FINDINGS_MAX_LISTED) {
		note_unlisted(deadlocks->replay, FINDING_DEADLOCK, SEVERITY_ERROR);
		return NULL;
	}
	deadlock = g_new0(struct deadlock, 1);
	deadlock->finding = (struct finding){ .kind = FINDING_DEADLOCK,
					      .severity = SEVERITY_ERROR,
					      .count = 1 };
	deadlock->missed = UINT32_MAX;
	g_hash_table_insert(deadlocks->by_key, GSIZE_TO_POINTER(key), deadlock);
	g_ptr_array_add(deadlocks->found, deadlock);
	return deadlock;
}

static void describe(struct finding *finding, const GArray *steps, const GPtrArray *group,
		     guint member_count)
{
	if (((struct waiter *)group->pdata[0])->owner_dead) {
		finding->reason = "dead-owner";
		finding->detail = "The lock's owner is gone, and did not release it.";
	} else if (member_count == 1) {
		finding->reason = "self";
		finding->detail = "The thread waits for a lock that it holds itself.";
	} else {
		finding->reason = "cycle";
		finding->detail = "Each thread waits for the next, and none can go on.";
	}
	finding_set_steps(finding, (struct step *)steps->data, steps->len);
	finding->stuck_count = group->len - member_count;
	finding->stuck = g_renew(struct step, finding->stuck, finding->stuck_count);
	for (size_t i = 0; i < finding->stuck_count; i++)
		finding->stuck[i] = ((struct waiter *)group->pdata[member_count + i])->step;
}

/* The first @member_count waiters of @group are deadlocked, and any others are stuck. */
static void confirm(struct deadlocks *deadlocks, const GArray *steps, GPtrArray *group,
		    guint member_count)
{
	const struct replay *replay = deadlocks->replay;
	const struct waiter *first = group->pdata[0];
	struct deadlock *deadlock;
	bool selected = false;

	claim_stuck(group);
	for (guint i = 0; i < group->len; i++)
		selected |= ((struct waiter *)group->pdata[i])->selected;
	deadlock = selected ? deadlock_get(deadlocks, group, member_count) : NULL;
	if (!deadlock)
		return;
	/* Each snapshot begins by counting itself as missed. */
	if (deadlock->missed > 1)
		deadlock->since_ns = replay->now_ns;
	deadlock->missed = 0;
	deadlock->thread_serial = member_count == 1 ? first->thread_serial : 0;
	describe(&deadlock->finding, steps, group, member_count);
	if (deadlock->announced || (member_count == 1 && !nobody_left(first, group) &&
				    replay->now_ns - deadlock->since_ns < GRACE_NS))
		return;
	deadlock->announced = true;
	if (replay->options->on_deadlock)
		replay->options->on_deadlock(replay->options->context, &deadlock->finding);
}

/* Each of @members waits for the next, by the arrow that it followed last. */
static void confirm_cycle(struct deadlocks *deadlocks, struct waiter *const *members, guint count)
{
	g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(struct step));
	g_autoptr(GPtrArray) group = g_ptr_array_new();

	for (guint i = 0; i < count; i++) {
		const struct waiter *previous = members[(i + count - 1) % count];
		struct step step = *owner_at(previous, previous->next_owner - 1);

		if (members[i]->claimed)
			return;
		step.wants = members[i]->step.wants;
		step.wanted_at = members[i]->step.wanted_at;
		step.wanted_shared = members[i]->step.wanted_shared;
		g_array_append_val(steps, step);
		g_ptr_array_add(group, members[i]);
	}
	confirm(deadlocks, steps, group, count);
}

static void confirm_dead_owner(struct deadlocks *deadlocks, struct waiter *first)
{
	g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(struct step));
	g_autoptr(GPtrArray) group = g_ptr_array_new();

	g_array_append_val(steps, first->step);
	g_array_append_val(steps, *owner_at(first, 0));
	g_ptr_array_add(group, first);
	for (guint i = 0; i < deadlocks->waiters->len; i++) {
		struct waiter *waiter = deadlocks->waiters->pdata[i];

		if (waiter != first && waiter->lock_serial == first->lock_serial)
			g_ptr_array_add(group, waiter);
	}
	confirm(deadlocks, steps, group, 1);
}

static void find_cycles_from(struct deadlocks *deadlocks, struct waiter *root)
{
	g_autoptr(GPtrArray) path = g_ptr_array_new();
	struct waiter *next = root;

	do {
		struct waiter *top;

		if (next && next->depth) {
			confirm_cycle(deadlocks, (struct waiter **)path->pdata + next->depth - 1,
				      path->len - next->depth + 1);
		} else if (next && !next->visited && !next->owner_dead &&
			   !(next->flags & EVENT_TIMED)) {
			g_ptr_array_add(path, next);
			next->visited = true;
			next->depth = path->len;
		}
		if (!path->len)
			return;
		top = path->pdata[path->len - 1];
		next = NULL;
		if (top->next_owner < top->owners->len) {
			next = find_waiter(deadlocks, owner_at(top, top->next_owner++)->thread.tid);
		} else {
			top->depth = 0;
			g_ptr_array_set_size(path, (int)path->len - 1);
		}
	} while (path->len);
}

static int compare_waiters(const void *left, const void *right)
{
	const struct waiter *a = *(struct waiter *const *)left, *b = *(struct waiter *const *)right;

	return SORT_ASCENDING(a->step.thread.tid, b->step.thread.tid);
}

void deadlocks_snapshot(struct deadlocks *deadlocks)
{
	if (!replay_in_range(deadlocks->replay)) {
		forget_waiters(deadlocks);
		return;
	}
	for (guint i = 0; i < deadlocks->found->len; i++) {
		struct deadlock *deadlock = deadlocks->found->pdata[i];

		deadlock->missed += deadlock->thread_serial && deadlock->missed < UINT32_MAX;
	}
	add_spinners(deadlocks);
	g_ptr_array_sort(deadlocks->waiters, compare_waiters);
	queue_readers(deadlocks);
	link_waiters(deadlocks);
	for (guint i = 0; i < deadlocks->waiters->len; i++) {
		struct waiter *waiter = deadlocks->waiters->pdata[i];

		if (!waiter->owner_dead)
			find_cycles_from(deadlocks, waiter);
		else if (!waiter->claimed && !(waiter->flags & EVENT_TIMED))
			confirm_dead_owner(deadlocks, waiter);
	}
	forget_waiters(deadlocks);
}

static bool still_stands(const struct deadlock *deadlock)
{
	/* A signal, such as the one that ends it, hides a thread from one snapshot. */
	return deadlock->missed <= deadlock->announced &&
	       !finding_has_semaphore(&deadlock->finding);
}

void deadlocks_list(const struct deadlocks *deadlocks, GPtrArray *findings)
{
	for (guint i = 0; i < deadlocks->found->len; i++) {
		struct deadlock *deadlock = deadlocks->found->pdata[i];

		if (still_stands(deadlock))
			g_ptr_array_add(findings, &deadlock->finding);
	}
}
