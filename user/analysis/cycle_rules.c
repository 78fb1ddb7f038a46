/*
 * Whether two steps of a cycle can be under way at once.
 *
 * The hard case is a guard that a thread took before the probes came on. Two chains are cleared of
 * one only by proof. First, every lock that one of them held must be known: its thread's held set
 * is complete, or the thread was watched until the other chain ran, so that it had to be seen to
 * release any guard that the other then held. Second, the other thread must be known not to have
 * held any of those locks: each was held by somebody else while that thread was watched, so it
 * could only have got it later, in sight.
 */
#include "analysis/cycle.h"

enum rank flaws_rank(unsigned flaws)
{
	static const struct {
		enum flaw flaw;
		enum rank rank;
	} decisive[] = {
		{ FLAW_SHORTCUT, RANK_NONE },
		{ FLAW_CLASS, RANK_CLASS },
		{ FLAW_GUARDED, RANK_GUARDED },
		{ FLAW_UNSEEN_GUARD, RANK_UNSEEN_GUARD },
		{ FLAW_SINGLE_THREAD, RANK_SINGLE_THREAD },
		{ FLAW_NO_OVERLAP, RANK_NO_OVERLAP },
		{ FLAW_LIFETIME, RANK_LIFETIME },
	};

	for (size_t i = 0; flaws && i < G_N_ELEMENTS(decisive); i++)
		if (flaws & decisive[i].flaw)
			return decisive[i].rank;
	return RANK_ERROR;
}

/* The locks that both were seen to take. One that both hold for reading keeps neither out. */
static unsigned common_lock_flaws(const struct chain *a, const struct chain *b, const bool *on_path)
{
	const struct grip *x = a->held, *y = b->held;
	unsigned flaws = 0;

	while (x < a->held + a->held_count && y < b->held + b->held_count) {
		const struct node *left = x->node, *right = y->node;

		if (left == right && !(x->shared && y->shared))
			flaws |= on_path[left->vertex] ? FLAW_SHORTCUT : FLAW_GUARDED;
		x += left->serial <= right->serial;
		y += left->serial >= right->serial;
	}
	return flaws;
}

static bool held_in_any_way(const struct chain *chain, uint64_t serial)
{
	for (uint32_t i = chain->late_from; i < chain->watch->late_count; i++)
		if (chain->watch->late[i] == serial)
			return true;
	return chain_grip(chain, &(struct node){ .serial = serial });
}

/* A late release does not tell the mode of its hold, which is then taken to be exclusive. */
static inline bool late_guard(const struct chain *a, const struct chain *b)
{
	for (uint32_t i = a->late_from; i < a->watch->late_count; i++)
		if (held_in_any_way(b, a->watch->late[i]))
			return true;
	return false;
}

/* Whether @other's thread cannot have held, unseen, a lock that @known held. */
static bool holds_none_unseen(const struct chain *other, const struct chain *known)
{
	const struct watch *watch = other->watch;

	if (watch->complete || watch_covers(watch, known->first_ns) ||
	    watch_covers(watch, known->last_ns))
		return true;
	if (known->late_from < known->watch->late_count)
		return false;
	for (uint32_t i = 0; i < known->held_count; i++) {
		const struct node *node = known->held[i].node;

		/* Taking a recursive lock does not show that the thread lacked it before. */
		if (node == other->wanted.node && !other->reentrant)
			continue;
		if (!watch_covers(watch, node->sole_holder_ns) && !chain_grip(other, node))
			return false;
	}
	return true;
}

static bool proves_unguarded(const struct chain *known, const struct chain *other)
{
	const struct watch *watch = known->watch;

	if (!watch->complete &&
	    (other->first_ns < known->first_ns || other->first_ns > watch->end_ns))
		return false;
	return holds_none_unseen(other, known);
}

unsigned cycle_pair_flaws(const struct chain *a, const struct chain *b, const bool *on_path)
{
	const struct life *a_life = a->watch->life, *b_life = b->watch->life;
	unsigned flaws = common_lock_flaws(a, b, on_path);

	if (a_life == b_life)
		flaws |= FLAW_SINGLE_THREAD;
	else if (!lives_overlap(a_life, b_life))
		flaws |= FLAW_NO_OVERLAP;

	if (late_guard(a, b) || late_guard(b, a))
		return flaws | FLAW_GUARDED;
	if (a->watch->complete && b->watch->complete)
		return flaws;
	/* A thread need not release a guard between two steps of its own. */
	if (a_life == b_life || !(proves_unguarded(a, b) || proves_unguarded(b, a)))
		flaws |= FLAW_UNSEEN_GUARD;
	return flaws;
}
