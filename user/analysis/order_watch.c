/* Lives and watches. A thread owns its life and its open watch; a watch keeps its life. */
#include "analysis/order_watch.h"

/* Nobody holds this many locks across a gap: the thread is releasing those of others. */
#define MAX_LATE_RELEASES 32

static void life_unref(struct life *life)
{
	if (--life->refs == 0)
		g_free(life);
}

static void watch_close(struct life *life, uint64_t end_ns)
{
	struct watch *watch = g_steal_pointer(&life->watch);

	watch->end_ns = end_ns;
	watch_unref(watch);
}

void life_begin(struct thread *thread)
{
	struct life *life = g_new(struct life, 1);

	*life = (struct life){
		.refs = 1,
		.selected = thread->selected,
		.serial = thread->serial,
		.start_ns = thread->start_ns,
		.end_ns = WATCH_OPEN,
		.thread = thread,
	};
	thread->order = life;
}

void life_end(struct thread *thread, bool dying, uint64_t now_ns)
{
	struct life *life = g_steal_pointer(&thread->order);

	if (life->watch) {
		/* A thread that returns has released whatever it held. */
		life->watch->complete |= !dying;
		watch_close(life, now_ns);
	}
	life->end_ns = now_ns;
	life->last = thread->ref;
	life->thread = NULL;
	life_unref(life);
}

struct thread_ref life_thread(const struct life *life)
{
	return life->thread ? life->thread->ref : life->last;
}

bool lives_overlap(const struct life *a, const struct life *b)
{
	return a->start_ns <= b->end_ns && b->start_ns <= a->end_ns;
}

struct watch *watch_call(struct thread *thread, uint64_t now_ns)
{
	struct life *life = thread->order;

	if (!life->watch) {
		life->watch = g_new(struct watch, 1);
		*life->watch = (struct watch){
			.refs = 1,
			.complete = thread->complete,
			.life = life,
			.begin_ns = now_ns,
			.end_ns = WATCH_OPEN,
		};
		life->refs++;
	}
	life->selected = thread->selected; /* a new name may change it */
	life->watch->last_call_ns = now_ns;
	return life->watch;
}

void watch_late_release(struct thread *thread, const struct lock *lock, uint64_t now_ns)
{
	struct watch *watch = watch_call(thread, now_ns);

	watch->late = g_renew(uint64_t, watch->late, watch->late_count + 1);
	watch->late[watch->late_count++] = lock->serial;
	if (watch->late_count == MAX_LATE_RELEASES)
		watch_close(watch->life, now_ns);
}

void watch_gap(struct thread *thread, uint64_t now_ns)
{
	struct life *life = thread->order;

	/* A window closes at a known time. A loss is noticed later than it began. */
	if (life && life->watch)
		watch_close(life, thread->process->probed ? life->watch->last_call_ns : now_ns);
}

bool watch_covers(const struct watch *watch, uint64_t time_ns)
{
	return watch->begin_ns <= time_ns && time_ns <= watch->end_ns;
}

struct watch *watch_ref(struct watch *watch)
{
	watch->refs++;
	return watch;
}

void watch_unref(struct watch *watch)
{
	if (--watch->refs)
		return;
	life_unref(watch->life);
	g_free(watch->late);
	g_free(watch);
}
