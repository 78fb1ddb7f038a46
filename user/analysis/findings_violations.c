/* The store of counted findings. The first occurrence of each is its evidence. */
#include "analysis/findings_violations.h"

#include <stdarg.h>

struct violations {
	struct replay *replay;
	GHashTable *by_key;
	GPtrArray *findings; /* oldest first */
	uint32_t listed[FINDING_WAIT_HOLDING + 1];
};

static void finding_free(void *finding)
{
	finding_clear(finding);
	g_free(finding);
}

struct violations *violations_new(struct replay *replay)
{
	struct violations *violations = g_new0(struct violations, 1);

	violations->replay = replay;
	violations->by_key = g_hash_table_new(NULL, NULL);
	violations->findings = g_ptr_array_new_with_free_func(finding_free);
	return violations;
}

void violations_free(struct violations *violations)
{
	g_hash_table_unref(violations->by_key);
	g_ptr_array_unref(violations->findings);
	g_free(violations);
}

/* @locks has room for two for each step. */
static size_t list_locks(const struct step *steps, size_t count, const struct lock_class **locks)
{
	size_t listed = 0;

	for (size_t i = 0; i < 2 * count; i++) {
		const struct lock_class *lock = i % 2 ? steps[i / 2].wants : steps[i / 2].holds;
		size_t at = 0;

		while (at < listed && locks[at] != lock)
			at++;
		if (lock && at == listed)
			locks[listed++] = lock;
	}
	return listed;
}

void finding_set_steps(struct finding *finding, const struct step *steps, size_t count)
{
	g_free(finding->steps);
	g_free(finding->locks);
	finding->steps = g_memdup2(steps, count * sizeof(*steps));
	finding->step_count = count;
	finding->locks = g_new(const struct lock_class *, 2 * count);
	finding->lock_count = list_locks(steps, count, finding->locks);
}

void finding_clear(struct finding *finding)
{
	g_free(finding->steps);
	g_free(finding->locks);
	g_free(finding->stuck);
}

bool finding_has_semaphore(const struct finding *finding)
{
	for (size_t i = 0; i < finding->lock_count; i++)
		if (class_facts(class_state_of(finding->locks[i]))->handed_off)
			return true;
	return false;
}

uint64_t site_key(const struct replay *replay, const struct stack *stack)
{
	struct site site = replay_site(replay, stack);

	return site.stack ? site.stack->frames[site.frame]->id : 0;
}

void note_unlisted(const struct replay *replay, enum finding_kind kind, enum severity severity)
{
	replay_note(replay, "Only the first %d %s %ss are listed.", FINDINGS_MAX_LISTED,
		    finding_kind_name(kind), severity_name(severity));
}

static bool is_selected(const struct replay *replay, const struct violation *violation)
{
	const struct class_state *holds = violation->held ? violation->held->lock->cls : NULL;

	if (!violation->thread->selected || !replay_in_range(replay))
		return false;
	return !replay->options->filter.lock || (holds && holds->selected) ||
	       (violation->wants && violation->wants->selected);
}

static uint64_t violation_key(const struct replay *replay, const struct violation *violation)
{
	const struct hold *held = violation->held;
	uint64_t key = key_mix(violation->kind, (uintptr_t)violation->reason);

	key = key_mix(key, site_key(replay, violation->stack ?: held ? held->stack : NULL));
	if (violation->rule)
		return key_mix(key, violation->rule);
	/* Other classes are named by a site, which may differ between instances of one mistake. */
	if (held && held->lock->cls->named)
		key = key_mix(key, class_facts(held->lock->cls)->name_hash);
	if (violation->wants && violation->wants->named)
		key = key_mix(key + 1, class_facts(violation->wants)->name_hash);
	return key;
}

/* One step, or two where the holder is another thread. */
static size_t describe(const struct replay *replay, const struct violation *violation,
		       struct step steps[2])
{
	const struct hold *held = violation->held;
	struct step *last = held && held->thread != violation->thread ? &steps[1] : &steps[0];

	if (held) {
		steps[0].thread = held->thread->ref;
		steps[0].holds = &held->lock->cls->public;
		steps[0].held_at = replay_site(replay, held->stack);
		steps[0].held_shared = held->flags & EVENT_SHARED;
	}
	last->thread = violation->thread->ref;
	last->wants = violation->wants ? &violation->wants->public : NULL;
	last->wanted_at = replay_site(replay, violation->stack);
	last->wanted_shared = violation->wanted_shared;
	return last - steps + 1;
}

void violations_add(struct violations *violations, const struct violation *violation,
		    const char *detail, ...)
{
	const struct replay *replay = violations->replay;
	const struct analysis_options *options = replay->options;
	const struct lock_class *locks[4];
	struct step steps[2] = { 0 };
	struct finding *finding;
	struct finding occurrence = {
		.kind = violation->kind,
		.severity = violation->severity,
		.reason = violation->reason,
		.count = 1,
		.locks = locks,
		.steps = steps,
	};
	void *key;

	if (!is_selected(replay, violation))
		return;
	key = GSIZE_TO_POINTER(violation_key(replay, violation));
	finding = g_hash_table_lookup(violations->by_key, key);
	if (!finding || options->on_violation) {
		occurrence.step_count = describe(replay, violation, steps);
		occurrence.lock_count = list_locks(steps, occurrence.step_count, locks);
	}
	if (finding) {
		finding->count++;
		occurrence.detail = finding->detail;
	} else if (violations->listed[violation->kind] < FINDINGS_MAX_LISTED) {
		g_autofree char *text = NULL;
		va_list arguments;

		va_start(arguments, detail);
		text = g_strdup_vprintf(detail, arguments);
		va_end(arguments);
		occurrence.detail = catalog_string(replay->catalog, text);
		finding = g_memdup2(&occurrence, sizeof(occurrence));
		finding->steps = NULL;
		finding->locks = NULL;
		finding_set_steps(finding, steps, occurrence.step_count);
		g_hash_table_insert(violations->by_key, key, finding);
		g_ptr_array_add(violations->findings, finding);
		violations->listed[violation->kind]++;
	} else if (violations->listed[violation->kind] == FINDINGS_MAX_LISTED) {
		note_unlisted(replay, violation->kind, violation->severity);
		violations->listed[violation->kind]++;
	}
	if (options->on_violation)
		options->on_violation(options->context, &occurrence);
}

void violations_list(const struct violations *violations, GPtrArray *findings)
{
	g_ptr_array_extend(findings, violations->findings, NULL, NULL);
}
