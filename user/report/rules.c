/*
 * -f rules: a config that allows the lock order of this run, and no other.
 *
 * A lock's level is the length of the longest chain of locks held before it. What levels cannot
 * say goes under allow: two of one class nested, an inversion that cannot deadlock, a release out
 * of order. An inversion that can deadlock is never allowed.
 */
#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "report/export.h"
#include "report/names.h"
#include "report/text.h"

/* Leaves room for locks that are added by hand. */
#define LEVEL_STEP 10

/* The classes that one pattern matches, in every process. */
struct rule {
	const char *name;
	bool reentered;
	bool named_by_first_use;
	GPtrArray *under; /* of struct nesting: the locks taken while this is held */
	enum {
		UNVISITED,
		ON_PATH,
		VISITED
	} state;
	size_t next_under;
	bool is_leaf;
	int level;
};

struct nesting {
	struct rule *outer, *inner;
	const struct order_edge *edge; /* the most frequent */
	bool ordered, released_first, can_deadlock;
	bool backward; /* it would close a cycle */
};

struct rules {
	GHashTable *by_name, *by_pair;
	GPtrArray *all;
	GPtrArray *nestings; /* most frequent first */
};

static void rule_free(void *data)
{
	struct rule *rule = data;

	g_ptr_array_unref(rule->under);
	g_free(rule);
}

static struct rule *rule_for(struct rules *rules, const struct lock_class *lock)
{
	struct rule *rule = g_hash_table_lookup(rules->by_name, lock->base_name);

	if (!rule) {
		rule = g_new(struct rule, 1);
		*rule = (struct rule){ .name = lock->base_name,
				       .under = g_ptr_array_new(),
				       .is_leaf = true };
		g_hash_table_insert(rules->by_name, (void *)rule->name, rule);
		g_ptr_array_add(rules->all, rule);
	}
	rule->reentered |= lock->reentered;
	rule->named_by_first_use |= lock_is_named_by_origin(lock) && !lock->origin_is_init;
	return rule;
}

static void add_edge(struct rules *rules, const struct result *result,
		     const struct order_edge *edge)
{
	struct rule *outer = rule_for(rules, edge->from), *inner = rule_for(rules, edge->to);
	g_autofree char *pair = g_strdup_printf("%p %p", (void *)outer, (void *)inner);
	struct nesting *nesting = g_hash_table_lookup(rules->by_pair, pair);
	const struct finding *finding = edge->in_finding ? edge_finding(result, edge) : NULL;

	if (!nesting) {
		nesting = g_new(struct nesting, 1);
		*nesting = (struct nesting){ outer, inner, .edge = edge };
		g_hash_table_insert(rules->by_pair, g_steal_pointer(&pair), nesting);
		g_ptr_array_add(rules->nestings, nesting);
		g_ptr_array_add(outer->under, nesting);
	}
	nesting->ordered |= edge->ordered;
	nesting->released_first |= edge->released_first;
	nesting->can_deadlock |=
		finding && finding_is_cycle(finding) && finding->severity > SEVERITY_NOTE;
}

static int most_frequent_first(const void *a, const void *b)
{
	const struct order_edge *x = *(void *const *)a, *y = *(void *const *)b;

	return (x->count < y->count) - (x->count > y->count);
}

/*
 * Locks whose stack could not be read share a class, and would be others in the next run. When the
 * dynamic loader takes its own is not the program's choice, and differs between versions of libc.
 */
static bool gets_rule(const struct lock_class *lock)
{
	return lock->kind != LOCK_LOADER && !g_str_has_prefix(lock->base_name, "[unknown");
}

static void gather(struct rules *rules, const struct result *result)
{
	g_autoptr(GPtrArray) edges = g_ptr_array_new();

	for (size_t i = 0; i < result->edge_count; i++)
		if (gets_rule(result->edges[i]->from) && gets_rule(result->edges[i]->to))
			g_ptr_array_add(edges, (void *)result->edges[i]);
	g_ptr_array_sort(edges, most_frequent_first);
	for (size_t i = 0; i < edges->len; i++)
		add_edge(rules, result, edges->pdata[i]);
	for (size_t i = 0; i < result->lock_count; i++)
		if (result->locks[i]->acquisitions && gets_rule(result->locks[i]))
			rule_for(rules, result->locks[i]);
}

/* Depth first, without recursion: a chain is as long as the target likes. */
static void walk_from(struct rule *start, GPtrArray *finished)
{
	g_autoptr(GPtrArray) path = g_ptr_array_new();

	for (g_ptr_array_add(path, start); path->len;) {
		struct rule *rule = path->pdata[path->len - 1];
		struct nesting *nesting;

		rule->state = ON_PATH;
		if (rule->next_under == rule->under->len) {
			rule->state = VISITED;
			g_ptr_array_add(finished, g_ptr_array_steal_index(path, path->len - 1));
			continue;
		}
		nesting = rule->under->pdata[rule->next_under++];
		nesting->backward = nesting->ordered && nesting->inner->state == ON_PATH;
		if (nesting->ordered && nesting->inner->state == UNVISITED)
			g_ptr_array_add(path, nesting->inner);
	}
}

/* The walk follows frequent nestings first, so the rare direction of an inversion goes backward. */
static void assign_levels(struct rules *rules)
{
	g_autoptr(GPtrArray) finished = g_ptr_array_new();

	for (size_t i = 0; i < rules->all->len; i++)
		if (((struct rule *)rules->all->pdata[i])->state == UNVISITED)
			walk_from(rules->all->pdata[i], finished);
	for (size_t i = finished->len; i-- > 0;) {
		struct rule *rule = finished->pdata[i];

		rule->is_leaf = !rule->reentered;
		for (size_t j = 0; j < rule->under->len; j++) {
			struct nesting *nesting = rule->under->pdata[j];

			if (!nesting->ordered || nesting->backward)
				continue;
			nesting->inner->level =
				MAX(nesting->inner->level, rule->level + LEVEL_STEP);
			rule->is_leaf = false;
		}
	}
}

/* @lead, then @text as a quoted YAML string. */
static void put_string(FILE *out, const char *lead, const char *text)
{
	g_autofree char *safe = name_safe(text);
	g_autoptr(GString) quoted = g_string_new(safe);

	g_string_replace(quoted, "'", "''", 0);
	fprintf(out, "%s'%s'", lead, quoted->str);
}

/* A glob for @name alone. A byte that a config cannot hold is matched by "?". */
static char *glob_for(const char *name)
{
	g_autofree char *safe = name_safe(name);
	bool printable = g_str_equal(safe, name);
	GString *glob = g_string_new(NULL);

	for (const char *c = name; *c; c++) {
		if (strchr("*?[\\", *c))
			g_string_append_c(glob, '\\');
		g_string_append_c(glob, printable || g_ascii_isprint(*c) ? *c : '?');
	}
	return g_string_free(glob, FALSE);
}

static int by_level(const void *a, const void *b)
{
	const struct rule *x = *(void *const *)a, *y = *(void *const *)b;
	int difference = x->is_leaf || y->is_leaf ? x->is_leaf - y->is_leaf : x->level - y->level;

	return difference ? difference : strcmp(x->name, y->name);
}

static void print_locks(FILE *out, struct rules *rules)
{
	g_ptr_array_sort(rules->all, by_level);
	fputs(rules->all->len ? "locks:\n" : "locks: []\n", out);
	for (size_t i = 0; i < rules->all->len; i++) {
		const struct rule *rule = rules->all->pdata[i];
		g_autofree char *glob = glob_for(rule->name);

		put_string(out, "  - {name: ", rule->name);
		put_string(out, ", variable: ", glob);
		if (!rule->is_leaf)
			fprintf(out, ", level: %d", rule->level);
		fputs(rule->reentered ? ", global: true}  # taken recursively" : "}", out);
		fputs(rule->named_by_first_use ? "  # only if first taken there\n" : "\n", out);
	}
}

static int by_names(const void *a, const void *b)
{
	const struct nesting *x = *(void *const *)a, *y = *(void *const *)b;
	int difference = strcmp(x->outer->name, y->outer->name);

	return difference ? difference : strcmp(x->inner->name, y->inner->name);
}

static const char *why_allowed(const struct nesting *nesting)
{
	if (!nesting->backward)
		return "released out of order";
	if (nesting->can_deadlock)
		return "NOT ALLOWED, since it can deadlock";
	return nesting->outer == nesting->inner ? "two of one class" : "against the levels";
}

static void print_allowed(FILE *out, struct rules *rules)
{
	bool first = true;

	g_ptr_array_sort(rules->nestings, by_names);
	for (size_t i = 0; i < rules->nestings->len; i++) {
		const struct nesting *nesting = rules->nestings->pdata[i];
		g_autofree char *function = NULL;

		if (!nesting->backward && !nesting->released_first)
			continue;
		function = frame_label(site_frame(nesting->edge->example.wanted_at));
		fputs(first ? "allow:\n" : "", out);
		first = false;
		put_string(out,
			   nesting->backward && nesting->can_deadlock ? "# - {acquire: "
								      : "  - {acquire: ",
			   nesting->inner->name);
		put_string(out, ", holding: ", nesting->outer->name);
		fprintf(out, "}  # %s, as in %s\n", why_allowed(nesting), function);
	}
}

static void print_function(FILE *out, const struct config_function *function)
{
	for (int role = 0, written = 0; role < CONFIG_ROLE_COUNT; role++) {
		if (!function->roles[role].glob)
			continue;
		fprintf(out, "%s%s", written++ ? ", " : "  - {", config_role_key(role));
		put_string(out, ": ", function->roles[role].glob);
	}
	if (function->name)
		put_string(out, ", name: ", function->name);
	if (function->arg != CONFIG_ARG_IMPLIED)
		fprintf(out, ", arg: %d", function->arg);
	if (function->try_success != 1)
		fprintf(out, ", try_success: %" PRId64, function->try_success);
	fputs(function->recursive ? ", recursive: true}\n" : "}\n", out);
}

/* Without these parts of the run's own config, the next run would see or name other locks. */
static void print_inherited(FILE *out, const struct config *config)
{
	for (size_t i = 0; i < config->function_count; i++) {
		fputs(i ? "" : "functions:\n", out);
		print_function(out, &config->functions[i]);
	}
	for (size_t i = 0; i < config->skip_frame_count; i++) {
		put_string(out, i ? "  - " : "skip_frames:\n  - ", config->skip_frames[i].glob);
		fputc('\n', out);
	}
}

static int rules_finish(void *state, const struct result *result, struct error *err G_GNUC_UNUSED)
{
	const struct format_options *options = state;
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) by_pair =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(rule_free);
	g_autoptr(GPtrArray) nestings = g_ptr_array_new_with_free_func(g_free);
	struct rules rules = { by_name, by_pair, all, nestings };

	gather(&rules, result);
	assign_levels(&rules);
	fprintf(options->out,
		"# The lock order of a run in which lock calls were probed %s of the time.\n"
		"# Lower levels are taken first. Nothing is taken under a lock with no level.\n"
		"# To enforce it: sudo lockbpf -c THIS_FILE --fail-on warning -- COMMAND\n",
		human_share(result->coverage.probed_fraction, 1).text);
	print_locks(options->out, &rules);
	print_allowed(options->out, &rules);
	if (options->config)
		print_inherited(options->out, options->config);
	return 0;
}

const struct format rules_format = {
	.name = "rules",
	.summary = "a config that holds later runs to this run's lock order",
	.finish = rules_finish,
};
