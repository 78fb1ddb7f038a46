/*
 * Half a lock is worse than none: a hold whose release is missed seems to last, and every lock that
 * the thread takes later seems to be taken under it. So an entry of `functions` is probed only once
 * all its releases can be seen. A missed acquire only hides things, and makes the entry partial.
 */
#include "capture/wanted.h"

#include <errno.h>
#include <string.h>

#include "capture/matches.h"
#include "capture/want.h"
#include "symbolize/demangle.h"

#define MAX_LISTED 4

static void want_free(void *data)
{
	struct want *want = data;

	g_ptr_array_unref(want->names);
	g_free(want);
}

static struct want *add_want(struct wanted *wanted, const struct config_pattern *pattern,
			     struct lock_function function, struct entry *entry)
{
	struct want *want;

	if (!pattern->glob)
		return NULL;
	want = g_new(struct want, 1);
	*want = (struct want){ pattern, function, entry, .names = g_ptr_array_new() };
	g_ptr_array_add(wanted->wants, want);
	return want;
}

struct wanted *wanted_new(struct session *session)
{
	const struct lock_function checkpoint = { .flags = FUNCTION_CHECKPOINT,
						  .arg = CONFIG_ARG_IMPLIED };
	const struct lock_function span = { .flags = FUNCTION_SPAN, .arg = CONFIG_ARG_IMPLIED };
	const struct config *config = session->options.config;
	struct wanted *wanted;

	if (!config || !(config->function_count + config->assert_count + config->span_count))
		return NULL;
	wanted = g_new(struct wanted, 1);
	*wanted = (struct wanted){
		.session = session,
		.config = config,
		.wants = g_ptr_array_new_with_free_func(want_free),
		.entries = g_new0(struct entry, config->function_count),
		.files = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)objfile_unref, NULL),
	};
	for (size_t i = 0; i < config->function_count; i++) {
		struct entry *entry = &wanted->entries[i];

		entry->config = &config->functions[i];
		entry->matches = g_array_new(false, false, sizeof(struct match));
		for (int role = 0; role < CONFIG_ROLE_COUNT; role++)
			entry->roles[role] = add_want(wanted, &entry->config->roles[role],
						      custom_function(entry->config, role), entry);
	}
	for (size_t i = 0; i < config->assert_count; i++)
		add_want(wanted, &config->asserts[i].at, checkpoint, NULL);
	for (size_t i = 0; i < config->span_count; i++)
		add_want(wanted, &config->spans[i], span, NULL);
	return wanted;
}

void wanted_free(struct wanted *wanted)
{
	if (!wanted)
		return;
	for (size_t i = 0; i < wanted->config->function_count; i++) {
		g_array_unref(wanted->entries[i].matches);
		g_free(wanted->entries[i].lock.members);
	}
	g_free(wanted->entries);
	g_ptr_array_unref(wanted->wants);
	g_hash_table_unref(wanted->files);
	g_free(wanted);
}

const struct custom_lock *wanted_lock(const struct wanted *wanted,
				      const struct config_function *entry)
{
	return &wanted->entries[entry - wanted->config->functions].lock;
}

bool wanted_misses_holds(const struct wanted *wanted)
{
	for (size_t i = 0; i < wanted->config->function_count; i++) {
		if (!wanted->entries[i].lock.probed || wanted->entries[i].lock.partial)
			return true;
	}
	return false;
}

/* A sentence about the line of @want. */
#define say(wanted, want, format, ...)                                                             \
	session_warn((wanted)->session, "%s:%d: " format, (wanted)->config->path,                  \
		     (want)->pattern->line, __VA_ARGS__)

void want_miss_calls(struct wanted *wanted, struct want *want, const char *reason)
{
	const char *outcome = "";

	if (want_is(want, OP_RELEASE)) {
		want->entry->refused = true;
		want->entry->lock.probed = false;
		outcome = "; so this lock is not probed, and only waits that sleep are seen";
	} else if (want_is(want, OP_ACQUIRE)) {
		want->entry->lock.partial = true;
	}
	say(wanted, want, "%s%s", reason, outcome);
}

/* Whether the lock can be found at a call of the function. Sets its place in @choice. */
static bool locate_lock(struct wanted *wanted, struct objfile *file, struct entry *entry,
			struct choice *choice)
{
	struct source_parameter parameter = symbolizer_parameter(
		wanted->session->symbolizer, file, choice->symbol.vaddr, choice->function.arg);

	if (entry->lock.members)
		g_free(parameter.members);
	else
		entry->lock.members = parameter.members;
	if (!parameter.may_have_moved && matches_clone(&choice->symbol) != CLONE_CHANGED)
		return true;
	choice->function.lock_vaddr = parameter.vaddr;
	if (parameter.position >= 0)
		choice->function.arg = parameter.position;
	return parameter.vaddr || parameter.position >= 0;
}

static void consider(struct wanted *wanted, struct match *match)
{
	struct choice *choice = &match->choice;
	struct want *want = match->want;
	unsigned int flags;
	struct error err;

	if (choice->function.arg != CONFIG_ARG_IMPLIED &&
	    !locate_lock(wanted, match->file, want->entry, choice)) {
		error_set(
			&err, ENOTSUP,
			"cannot probe %s: the compiler changed its arguments, and no debug info says where the lock is",
			choice->symbol.name);
		want_miss_calls(wanted, want, err.message);
	} else if (planner_check(match->file, choice, &flags, &err)) {
		want_miss_calls(wanted, want, err.message);
	} else if (want->entry) {
		want->found = true;
		want->entry->lock.late |= want_is(want, OP_RELEASE) && flags & FUNCTION_LATE;
		g_array_append_vals(want->entry->matches, match, 1);
	} else {
		want->found = true;
		planner_choose(wanted->session->planner, match->file, choice);
	}
}

static bool has_whole_function(const GPtrArray *symbols, const char *name)
{
	for (guint i = 0; i < symbols->len; i++) {
		const struct symbol *symbol = symbols->pdata[i];
		g_autofree char *other =
			matches_clone(symbol) < CLONE_PART ? demangle(symbol->name) : NULL;

		if (!g_strcmp0(other, name))
			return true;
	}
	return false;
}

static void note_ambiguity(struct wanted *wanted, const struct want *want, struct objfile *file,
			   const GPtrArray *symbols)
{
	g_autoptr(GString) list = g_string_new(NULL);
	guint count = 0;

	for (guint i = 0; i < symbols->len; i++) {
		const struct symbol *symbol = symbols->pdata[i];
		g_autofree char *signature = NULL;

		if (matches_clone(symbol) != CLONE_NONE || ++count > MAX_LISTED)
			continue;
		signature = demangle_signature(symbol->name);
		g_string_append_printf(list, "%s%s", count > 1 ? ", " : "", signature);
	}
	if (count > 1)
		say(wanted, want,
		    "\"%s\" is ambiguous: it names %u functions in %s, and all are used: %s%s",
		    want->pattern->glob, count, objfile_path(file), list->str,
		    count > MAX_LISTED ? ", ..." : "");
}

/* Appends @want's functions in @file to @matches. */
static void match_want(struct wanted *wanted, struct want *want, struct objfile *file,
		       GArray *matches)
{
	g_autoptr(GPtrArray) symbols = g_ptr_array_new();
	/* A program's "lock" and "unlock" are not the C library's private ones. */
	bool public_only = want->entry && is_libc_path(objfile_path(file));

	matches_find(public_only ? file : g_hash_table_lookup(wanted->files, file), want->pattern,
		     symbols);
	if (matches_exactly(want->pattern))
		note_ambiguity(wanted, want, file, symbols);
	for (guint i = 0; i < symbols->len; i++) {
		const struct symbol *symbol = symbols->pdata[i];
		struct match match = { want, file, { *symbol, want->function } };
		g_autofree char *name = demangle(symbol->name);
		enum clone clone = matches_clone(symbol);

		if (clone == CLONE_COLD)
			continue;
		match.choice.function.name = catalog_string(wanted->session->catalog, name);
		g_ptr_array_add(want->names, (void *)match.choice.function.name);
		/* What is left of a function is worth timing, if that is all there is. */
		if (clone != CLONE_PART ||
		    (want->function.flags & FUNCTION_SPAN && !has_whole_function(symbols, name)))
			g_array_append_val(matches, match);
		else if (!symbolizer_has_dwarf(wanted->session->symbolizer, file))
			want->host = "its callers";
	}
}

/* Whether one call could do for both, as a release does for two kinds of acquire. */
static bool agree(const struct lock_function *a, const struct lock_function *b)
{
	return a->op == b->op && a->arg == b->arg &&
	       (a->op != OP_ACQUIRE || a->flags == b->flags) &&
	       (a->arg != CONFIG_ARG_IMPLIED || a->custom == b->custom);
}

/* Of two lock roles for one function, a name wins over a wildcard. Otherwise neither does. */
static bool wins_role(struct wanted *wanted, const GArray *matches, const struct match *match)
{
	struct want *want = match->want;

	for (guint i = 0; want->entry && i < matches->len; i++) {
		const struct match *other = &g_array_index(matches, struct match, i);
		const struct want *rival = other->want;
		g_autofree char *reason = NULL;

		if (other->choice.symbol.vaddr != match->choice.symbol.vaddr || !rival->entry ||
		    agree(&rival->function, &want->function) ||
		    matches_exactly(want->pattern) > matches_exactly(rival->pattern))
			continue;
		if (matches_exactly(want->pattern) < matches_exactly(rival->pattern))
			return false;
		reason = g_strdup_printf(
			"\"%s\" is ambiguous: %s is also matched by \"%s\" on line %d",
			want->pattern->glob, match->choice.function.name, rival->pattern->glob,
			rival->pattern->line);
		want_miss_calls(wanted, want, reason);
		return false;
	}
	return true;
}

static void search_file(struct wanted *wanted, struct objfile *file)
{
	g_autoptr(GArray) matches = g_array_new(false, false, sizeof(struct match));

	g_hash_table_insert(wanted->files, objfile_ref(file),
			    symbolizer_debug_file(wanted->session->symbolizer, file) ?: file);
	for (guint i = 0; i < wanted->wants->len; i++)
		match_want(wanted, wanted->wants->pdata[i], file, matches);
	for (guint i = 0; i < matches->len; i++) {
		struct match *match = &g_array_index(matches, struct match, i);

		if (wins_role(wanted, matches, match))
			consider(wanted, match);
	}
	if (matches->len || !is_libc_path(objfile_path(file)))
		want_find_inlined(wanted, file, matches);
}

static bool is_found(const struct entry *entry, enum config_role role)
{
	return entry->roles[role] && entry->roles[role]->found;
}

/* Whether each way to take the lock that can be probed has its release. */
static bool is_whole(const struct entry *entry)
{
	bool exclusive = is_found(entry, CONFIG_ACQUIRE) || is_found(entry, CONFIG_TRY_ACQUIRE);
	bool shared = is_found(entry, CONFIG_ACQUIRE_SHARED) ||
		      is_found(entry, CONFIG_TRY_ACQUIRE_SHARED);
	enum config_role release =
		entry->roles[CONFIG_RELEASE] ? CONFIG_RELEASE : CONFIG_RELEASE_SHARED;
	enum config_role release_shared =
		entry->roles[CONFIG_RELEASE_SHARED] ? CONFIG_RELEASE_SHARED : CONFIG_RELEASE;

	return (exclusive || shared) && (!exclusive || is_found(entry, release)) &&
	       (!shared || is_found(entry, release_shared));
}

static void choose_entry(struct wanted *wanted, struct entry *entry)
{
	if (entry->refused || !is_whole(entry))
		return;
	entry->lock.probed = true;
	for (int role = 0; role < CONFIG_ROLE_COUNT; role++) {
		const struct want *want = entry->roles[role];

		entry->lock.partial |=
			want && want_is(want, OP_ACQUIRE) && (!want->found || want->host);
	}
	for (guint i = 0; i < entry->matches->len; i++) {
		const struct match *match = &g_array_index(entry->matches, struct match, i);

		planner_choose(wanted->session->planner, match->file, &match->choice);
	}
	g_array_set_size(entry->matches, 0);
}

void wanted_search(struct wanted *wanted, const GPtrArray *files)
{
	guint known = g_hash_table_size(wanted->files);

	for (guint i = 0; i < files->len; i++) {
		if (objfile_fd(files->pdata[i]) >= 0 &&
		    !g_hash_table_contains(wanted->files, files->pdata[i]))
			search_file(wanted, files->pdata[i]);
	}
	if (g_hash_table_size(wanted->files) == known)
		return;
	for (guint i = 0; i < wanted->wants->len; i++) {
		struct want *want = wanted->wants->pdata[i];

		if (want->found && want->host && !(want->entry && want->entry->refused))
			say(wanted, want, "\"%s\" is only partly seen: it is inlined in %s",
			    want->pattern->glob, want->host);
	}
	for (size_t i = 0; i < wanted->config->function_count; i++)
		choose_entry(wanted, &wanted->entries[i]);
}

/* Fills @names if it is empty: only a mistake is worth demangling every symbol for. */
static const char *nearest_name(const struct wanted *wanted, const struct want *want,
				GPtrArray *names)
{
	GHashTableIter all;
	void *file;

	if (!names->len) {
		g_hash_table_iter_init(&all, wanted->files);
		while (g_hash_table_iter_next(&all, NULL, &file))
			matches_list_names(file, names);
	}
	return matches_nearest(names, want->pattern);
}

/* What is wrong with a pattern for which nothing is probed; NULL if that has been said. */
static char *describe_missing(const struct wanted *wanted, const struct want *want,
			      GPtrArray *names)
{
	const char *glob = want->pattern->glob, *nearest;

	if (want->host)
		return g_strdup_printf(
			"\"%s\" is only inlined, as in %s, and cannot be probed; mark it noinline, or name its caller",
			glob, want->host);
	if (want->names->len)
		return NULL;
	nearest = nearest_name(wanted, want, names);
	if (nearest)
		return g_strdup_printf("no function matches \"%s\"; did you mean \"%s\"?", glob,
				       nearest);
	return g_strdup_printf(
		"no function matches \"%s\"; it may be inlined, stripped or not loaded", glob);
}

void wanted_report_missing(struct wanted *wanted, bool early)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; g_hash_table_size(wanted->files) && i < wanted->wants->len; i++) {
		const struct want *want = wanted->wants->pdata[i];
		g_autofree char *fault = want->found ? NULL : describe_missing(wanted, want, names);
		g_autofree char *sentence = NULL;

		if (!fault)
			continue;
		sentence = g_strdup_printf("%s:%d: %s", wanted->config->path, want->pattern->line,
					   fault);
		if (early)
			session_tell(wanted->session, sentence);
		else
			session_note(wanted->session, 0, "%s", sentence);
	}
	for (size_t i = 0; !early && i < wanted->config->function_count; i++) {
		const struct entry *entry = &wanted->entries[i];

		if (entry->matches->len && !entry->refused)
			session_note(
				wanted->session, 0,
				"%s:%d: this lock is not probed, as that takes both its acquire and its release",
				wanted->config->path, entry->config->line);
	}
}
