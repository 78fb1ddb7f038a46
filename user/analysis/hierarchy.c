/*
 * The hierarchy simulator. An attempt is checked against every held lock that the config names,
 * oldest first, and a release against the newest. Rules that rest on a lock not being held are
 * applied only where that is known.
 */
#include "analysis/hierarchy.h"

#include "analysis/order_watch.h"

/* How long an entry must have had one lock before it is believed to have no other. */
#define SOLE_LOCK_NS (100 * 1000 * 1000)

/* What has been seen of the locks of one entry. */
struct members {
	struct class_state *cls; /* of the latest; NULL if there has been none */
	uint64_t serial;
	uint64_t first_ns;
	uint64_t sole_holder_ns; /* when it last had a known holder that excluded everybody */
	bool several;
};

/* What the config says of one stack. */
struct stack_facts {
	const struct config_lock *entry; /* the first whose `init` is on it */
	bool allowed[];			 /* by allow entry: whether its `at` is on it */
};

struct hierarchy {
	struct replay *replay;
	struct violations *violations;
	const struct config *config;
	struct members *members; /* by entry */
	bool *allow_used, *skip_used, *assert_unchecked;
	GHashTable *stacks;	 /* to struct stack_facts */
	GHashTable *checkpoints; /* a function's name to the GPtrArray of its assertions */
};

struct hierarchy *hierarchy_new(struct replay *replay, struct violations *violations)
{
	static const struct config no_config;
	const struct config *config = replay->options->config ?: &no_config;
	struct hierarchy *hierarchy = g_new(struct hierarchy, 1);

	*hierarchy = (struct hierarchy){
		.replay = replay,
		.violations = violations,
		.config = config,
		.members = g_new0(struct members, config->lock_count),
		.allow_used = g_new0(bool, config->allow_count),
		.skip_used = g_new0(bool, config->skip_frame_count),
		.assert_unchecked = g_new0(bool, config->assert_count),
		.stacks = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.checkpoints =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
	};
	return hierarchy;
}

void hierarchy_free(struct hierarchy *hierarchy)
{
	g_free(hierarchy->members);
	g_free(hierarchy->allow_used);
	g_free(hierarchy->skip_used);
	g_free(hierarchy->assert_unchecked);
	g_hash_table_unref(hierarchy->stacks);
	g_hash_table_unref(hierarchy->checkpoints);
	g_free(hierarchy);
}

static bool on_stack(const struct config_pattern *pattern, const struct stack *stack)
{
	for (uint32_t i = 0; pattern->glob && i < stack->depth; i++)
		if (config_pattern_matches(pattern, stack->frames[i]->function))
			return true;
	return false;
}

static const struct stack_facts *stack_facts(struct hierarchy *hierarchy, const struct stack *stack)
{
	const struct config *config = hierarchy->config;
	struct stack_facts *facts = g_hash_table_lookup(hierarchy->stacks, stack);

	if (facts)
		return facts;
	facts = g_malloc0(sizeof(*facts) + config->allow_count * sizeof(bool));
	for (size_t i = 0; i < config->lock_count && !facts->entry; i++)
		if (on_stack(&config->locks[i].init, stack))
			facts->entry = &config->locks[i];
	for (size_t i = 0; i < config->allow_count; i++)
		facts->allowed[i] = on_stack(&config->allows[i].at, stack);
	for (size_t i = 0; i < config->skip_frame_count; i++)
		if (!hierarchy->skip_used[i])
			hierarchy->skip_used[i] = on_stack(&config->skip_frames[i], stack);
	g_hash_table_insert(hierarchy->stacks, (void *)stack, facts);
	return facts;
}

static const struct config_lock *entry_by_name(const struct config *config, struct class_state *cls)
{
	struct class_facts *facts = class_facts(cls);

	for (size_t i = 0; !facts->matched && !facts->entry && i < config->lock_count; i++) {
		const struct config_pattern *variable = &config->locks[i].variable;

		if (config_pattern_matches(variable, cls->base_name) ||
		    config_pattern_matches(variable, cls->public.name))
			facts->entry = &config->locks[i];
	}
	facts->matched = true;
	return facts->entry;
}

/* The first entry that matches @lock in either way, or NULL if it is outside the hierarchy. */
static const struct config_lock *entry_of(struct hierarchy *hierarchy, const struct lock *lock)
{
	const struct config_lock *named = entry_by_name(hierarchy->config, lock->cls);
	const struct config_lock *made =
		lock->init_stack ? stack_facts(hierarchy, lock->init_stack)->entry : NULL;

	return !named || (made && made < named) ? made : named;
}

static struct members *members_of(struct hierarchy *hierarchy, const struct config_lock *entry)
{
	return &hierarchy->members[entry - hierarchy->config->locks];
}

static void add_member(struct hierarchy *hierarchy, const struct config_lock *entry,
		       const struct lock *lock)
{
	struct members *members = members_of(hierarchy, entry);

	if (!members->cls)
		members->first_ns = hierarchy->replay->now_ns;
	else if (members->serial != lock->serial)
		members->several = true;
	members->cls = lock->cls;
	members->serial = lock->serial;
}

static bool is_allowed(struct hierarchy *hierarchy, const struct config_lock *acquire,
		       const struct config_lock *holding, const struct stack *stack)
{
	const struct config *config = hierarchy->config;
	bool allowed = false;

	for (size_t i = 0; i < config->allow_count; i++) {
		const struct config_allow *allow = &config->allows[i];

		if (allow->acquire != acquire || allow->holding != holding)
			continue;
		/* Without the stack, nothing shows that the attempt is not the allowed one. */
		if (!allow->at.glob || !stack || stack_facts(hierarchy, stack)->allowed[i])
			allowed = hierarchy->allow_used[i] = true;
	}
	return allowed;
}

static uint32_t hold_count(const struct thread *thread, const struct lock *lock)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < thread->held_count; i++)
		count += thread->held[i]->lock == lock;
	return count;
}

/* A lock that may be taken twice could have been taken before the probes came on. */
static bool may_hold(const struct hold *attempt)
{
	return replay_find_hold(attempt->thread, attempt->lock) ||
	       (!attempt->thread->complete && attempt->flags & (EVENT_RECURSIVE | EVENT_SHARED));
}

static uint64_t rule_key(const struct config_lock *wanted, const struct config_lock *held)
{
	return key_mix(key_mix(0, (uintptr_t)wanted), (uintptr_t)held);
}

static void report_level(struct hierarchy *hierarchy, struct violation *violation,
			 const struct config_lock *wanted, const struct config_lock *held)
{
	struct violations *violations = hierarchy->violations;

	violation->reason = wanted->global ? "global-late" : "level";
	if (wanted == held)
		violations_add(violations, violation, "No two %s locks may be held at once.",
			       held->name);
	else if (wanted->global)
		violations_add(violations, violation, "%s is global: it must be taken before %s.",
			       wanted->name, held->name);
	else if (held->level == CONFIG_LEVEL_LEAF)
		violations_add(violations, violation, "%s is a leaf: %s may not be taken under it.",
			       held->name, wanted->name);
	else
		violations_add(violations, violation,
			       "%s (level %d) may not be taken under %s (level %d).", wanted->name,
			       wanted->level, held->name, held->level);
}

static void check_pair(struct hierarchy *hierarchy, const struct hold *attempt,
		       const struct config_lock *wanted, const struct hold *hold)
{
	const struct config_lock *held = entry_of(hierarchy, hold->lock);
	bool same = hold->lock == attempt->lock;
	struct violation violation;

	if (!held || (same ? wanted->level != CONFIG_LEVEL_LEAF : held->level < wanted->level))
		return;
	if (!same && wanted->global && may_hold(attempt))
		return;
	if (is_allowed(hierarchy, wanted, held, attempt->stack))
		return;
	violation = (struct violation){
		.kind = same ? FINDING_RECURSIVE_LEAF : FINDING_HIERARCHY,
		.severity = same ? SEVERITY_WARNING : SEVERITY_ERROR,
		.rule = rule_key(wanted, held),
		.thread = attempt->thread,
		.held = hold,
		.wants = attempt->lock->cls,
		.stack = attempt->stack,
		.wanted_shared = attempt->flags & EVENT_SHARED,
	};
	if (same)
		violations_add(hierarchy->violations, &violation,
			       "%s is a leaf: it should not be taken recursively.", wanted->name);
	else
		report_level(hierarchy, &violation, wanted, held);
}

void hierarchy_attempt(struct hierarchy *hierarchy, const struct hold *attempt)
{
	const struct config *config = hierarchy->config;
	const struct thread *thread = attempt->thread;
	const struct config_lock *entry;

	if (config->skip_frame_count && attempt->stack)
		stack_facts(hierarchy, attempt->stack);
	entry = config->lock_count ? entry_of(hierarchy, attempt->lock) : NULL;
	if (!entry)
		return;
	add_member(hierarchy, entry, attempt->lock);
	for (uint32_t i = 0; i < thread->held_count && !(attempt->flags & EVENT_TRY); i++)
		check_pair(hierarchy, attempt, entry, thread->held[i]);
}

static const struct hold *newest_member(struct hierarchy *hierarchy, const struct thread *thread)
{
	const struct hold *newest = NULL;

	for (uint32_t i = thread->held_count; i-- > 0;) {
		const struct hold *hold = thread->held[i];

		if ((!newest || hold->order > newest->order) && entry_of(hierarchy, hold->lock))
			newest = hold;
	}
	return newest;
}

bool hierarchy_release(struct hierarchy *hierarchy, const struct thread *thread,
		       const struct lock *lock, const struct event *event)
{
	const struct config_lock *entry, *newer;
	const struct hold *hold, *newest;
	struct violation violation;

	entry = hierarchy->config->lock_count ? entry_of(hierarchy, lock) : NULL;
	if (!entry)
		return false;
	hold = replay_find_hold(thread, lock);
	if (hold && !(hold->flags & (EVENT_SHARED | EVENT_RECURSIVE)))
		members_of(hierarchy, entry)->sole_holder_ns = hierarchy->replay->now_ns;
	/* Mono's decoder calls the release of an unheld lock out of order, if any other is held. */
	if (!hold && hierarchy->replay->trace->source != TRACE_MONO)
		return false;
	newest = newest_member(hierarchy, thread);
	if (!newest || newest->lock == lock)
		return false;
	if (entry->global && (hold_count(thread, lock) > 1 ||
			      (hold && !thread->complete && hold->flags & EVENT_RECURSIVE)))
		return false;
	newer = entry_of(hierarchy, newest->lock);
	if (is_allowed(hierarchy, newer, entry, newest->stack))
		return false;
	violation = (struct violation){
		.kind = FINDING_RELEASE_ORDER,
		.severity = SEVERITY_WARNING,
		.rule = rule_key(entry, newer),
		.thread = thread,
		.held = newest,
		.wants = lock->cls,
		.stack = event->stack,
	};
	violations_add(hierarchy->violations, &violation,
		       "%s was released before %s, which was taken later.", entry->name,
		       newer->name);
	return true;
}

static const char *const assertion_reasons[] = {
	[CONFIG_HOLDS_NONE] = "holds-none",
	[CONFIG_NOT_HOLDS] = "not-holds",
	[CONFIG_HOLDS] = "holds",
};

/* Reports @check of the lock called @name as failed, if @hold, which may be NULL, shows that. */
static void judge_assertion(struct hierarchy *hierarchy, struct violation *violation,
			    enum config_check check, const char *name, const struct hold *hold)
{
	if ((check == CONFIG_HOLDS) == !!hold)
		return;
	violation->kind = FINDING_ASSERTION;
	violation->severity = SEVERITY_ERROR;
	violation->reason = assertion_reasons[check];
	violation->held = hold;
	if (check != CONFIG_HOLDS)
		violation->wants = NULL;
	if (check == CONFIG_HOLDS_NONE)
		violations_add(hierarchy->violations, violation, "No lock may be held here.");
	else
		violations_add(hierarchy->violations, violation, "%s must %sbe held here.", name,
			       check == CONFIG_HOLDS ? "" : "not ");
}

void hierarchy_assert(struct hierarchy *hierarchy, const struct thread *thread,
		      const struct lock *lock, const struct event *event)
{
	struct violation violation = { .thread = thread, .stack = event->stack };

	if (event->value == ASSERT_HOLDS_NONE) {
		judge_assertion(hierarchy, &violation, CONFIG_HOLDS_NONE, NULL,
				thread->held_count ? thread->held[thread->held_count - 1] : NULL);
	} else if (lock && (event->value == ASSERT_NOT_HOLDS || thread->complete)) {
		violation.wants = lock->cls;
		judge_assertion(hierarchy, &violation,
				event->value == ASSERT_HOLDS ? CONFIG_HOLDS : CONFIG_NOT_HOLDS,
				lock->cls->base_name, replay_find_hold(thread, lock));
	}
}

/* The thread's newest hold of a lock of @entry, or of any lock if that is NULL. */
static const struct hold *find_member(struct hierarchy *hierarchy, const struct thread *thread,
				      const struct config_lock *entry)
{
	for (uint32_t i = thread->held_count; i-- > 0;)
		if (!entry || entry_of(hierarchy, thread->held[i]->lock) == entry)
			return thread->held[i];
	return NULL;
}

/*
 * Whether a thread with no listed hold of an entry surely has none. If the entry is one static lock
 * and that has had a known holder while the thread was watched, no hold from before can remain.
 */
static bool surely_lacks(const struct hierarchy *hierarchy, struct thread *thread,
			 const struct members *members)
{
	uint64_t now_ns = hierarchy->replay->now_ns;
	const struct watch *watch = watch_call(thread, now_ns);

	return thread->complete ||
	       (members->cls && members->cls->public.is_static && !members->several &&
		now_ns - members->first_ns >= SOLE_LOCK_NS &&
		members->sole_holder_ns > watch->begin_ns);
}

static GPtrArray *assertions_at(struct hierarchy *hierarchy, const char *function)
{
	const struct config *config = hierarchy->config;
	GPtrArray *assertions = g_hash_table_lookup(hierarchy->checkpoints, function);

	if (assertions)
		return assertions;
	assertions = g_ptr_array_new();
	for (size_t i = 0; i < config->assert_count; i++)
		if (config_pattern_matches(&config->asserts[i].at, function))
			g_ptr_array_add(assertions, &config->asserts[i]);
	g_hash_table_insert(hierarchy->checkpoints, (void *)function, assertions);
	return assertions;
}

void hierarchy_checkpoint(struct hierarchy *hierarchy, struct thread *thread,
			  const struct event *event)
{
	const GPtrArray *assertions = assertions_at(hierarchy, event->name);

	for (guint i = 0; i < assertions->len; i++) {
		const struct config_assert *assertion = assertions->pdata[i];
		const struct config_lock *entry = assertion->lock;
		const struct hold *hold = find_member(hierarchy, thread, entry);
		struct violation violation = {
			.rule = (uintptr_t)assertion,
			.thread = thread,
			.stack = event->stack,
		};

		if (assertion->check == CONFIG_HOLDS && !hold) {
			const struct members *members = members_of(hierarchy, entry);

			if (event->flags & EVENT_PARTIAL ||
			    !surely_lacks(hierarchy, thread, members)) {
				hierarchy
					->assert_unchecked[assertion - hierarchy->config->asserts] =
					true;
				continue;
			}
			violation.wants = members->cls;
		}
		judge_assertion(hierarchy, &violation, assertion->check, entry ? entry->name : NULL,
				hold);
	}
}

static void note_unmatched(const struct hierarchy *hierarchy, const struct config_lock *entry)
{
	const struct config_pattern *pattern = entry->init.glob ? &entry->init : &entry->variable;
	bool attached = hierarchy->replay->trace->source == TRACE_ATTACHED;

	replay_note(hierarchy->replay,
		    "%s:%d: \"%s\" matches no lock that was taken, so %s was not checked%s.",
		    hierarchy->config->path, pattern->line, pattern->glob, entry->name,
		    entry->init.glob && attached ? " (init cannot match locks older than the trace)"
						 : "");
}

void hierarchy_add_notes(const struct hierarchy *hierarchy)
{
	const struct config *config = hierarchy->config;
	const struct replay *replay = hierarchy->replay;

	if (config->builtin)
		return;
	for (size_t i = 0; i < config->lock_count; i++)
		if (!hierarchy->members[i].cls)
			note_unmatched(hierarchy, &config->locks[i]);
	for (size_t i = 0; i < config->allow_count; i++)
		if (!hierarchy->allow_used[i])
			replay_note(replay, "%s:%d: the allow entry for %s under %s is unused.",
				    config->path, config->allows[i].line,
				    config->allows[i].acquire->name,
				    config->allows[i].holding->name);
	for (size_t i = 0; i < config->skip_frame_count; i++)
		if (!hierarchy->skip_used[i])
			replay_note(replay, "%s:%d: \"%s\" matches no function that took a lock.",
				    config->path, config->skip_frames[i].line,
				    config->skip_frames[i].glob);
	for (size_t i = 0; i < config->assert_count; i++)
		if (hierarchy->assert_unchecked[i])
			replay_note(replay,
				    "%s:%d: some calls were not checked: their threads may have "
				    "taken %s before the probes came on.",
				    config->path, config->asserts[i].line,
				    config->asserts[i].lock->name);
}
