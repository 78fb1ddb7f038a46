/*
 * A function that ends in a tail call returns from the function that it jumped to, so that one's
 * exits are probed too, in whichever file it is. They are hit by its other callers as well; a hit's
 * frame address tells whose call it ends.
 */
#include "probe/plan.h"

#include <string.h>

#include "objfile/body.h"
#include "probe/builtin.h"
#include "probe/needs.h"

#define MAX_TAIL_DEPTH 16

struct planner {
	struct planner_options options;
	GPtrArray *sites;	   /* GBytes of a struct probe_site, by a cookie's index */
	GHashTable *site_indexes;  /* by the same GBytes */
	GHashTable *files;	   /* struct objfile -> struct planned_file */
	GHashTable *imports;	   /* name -> struct tail_callee */
	GPtrArray *wanted_imports; /* the names of those that are wanted */
};

struct planned_file {
	struct objfile *file;
	GPtrArray *plans;
	GArray *choices;     /* for the next plan */
	guint imports_done;  /* how many of the wanted imports it has been searched for */
	GHashTable *callees; /* vaddr -> struct tail_callee */
	GHashTable *exits;   /* the set of vaddrs that its plans so far probe as exits */
};

struct draft_point {
	struct probe_site site;
	struct probe_point point;
};

/* A plan in the making. */
struct draft {
	struct planner *planner;
	struct planned_file *planned;
	GPtrArray *points;    /* struct draft_point */
	GHashTable *by_vaddr; /* the same */
};

static void plan_free(void *data)
{
	struct plan *plan = data;

	g_array_unref(plan->points);
	g_free(plan);
}

static void planned_file_free(void *data)
{
	struct planned_file *planned = data;

	g_ptr_array_unref(planned->plans);
	g_array_unref(planned->choices);
	g_hash_table_unref(planned->callees);
	g_hash_table_unref(planned->exits);
	objfile_unref(planned->file);
	g_free(planned);
}

struct planner *planner_new(const struct planner_options *options)
{
	struct planner *planner = g_new0(struct planner, 1);

	planner->options = *options;
	planner->sites = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	planner->site_indexes = g_hash_table_new(g_bytes_hash, g_bytes_equal);
	planner->files = g_hash_table_new_full(NULL, NULL, NULL, planned_file_free);
	planner->imports = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	planner->wanted_imports = g_ptr_array_new();
	return planner;
}

void planner_free(struct planner *planner)
{
	if (!planner)
		return;
	g_ptr_array_unref(planner->wanted_imports);
	g_hash_table_unref(planner->imports);
	g_hash_table_unref(planner->files);
	g_hash_table_unref(planner->site_indexes);
	g_ptr_array_unref(planner->sites);
	g_free(planner);
}

const struct probe_site *planner_site(const struct planner *planner, uint32_t index)
{
	return g_bytes_get_data(planner->sites->pdata[index], NULL);
}

static void G_GNUC_PRINTF(2, 3) refuse(const struct planner *planner, const char *format, ...)
{
	g_autofree char *sentence = NULL;
	va_list args;

	va_start(args, format);
	sentence = g_strdup_vprintf(format, args);
	va_end(args);
	planner->options.refuse(planner->options.context, sentence);
}

static struct planned_file *planned_file(struct planner *planner, struct objfile *file)
{
	struct planned_file *planned = g_hash_table_lookup(planner->files, file);

	if (planned)
		return planned;
	planned = g_new(struct planned_file, 1);
	*planned = (struct planned_file){
		.file = objfile_ref(file),
		.plans = g_ptr_array_new_with_free_func(plan_free),
		.choices = g_array_new(false, false, sizeof(struct choice)),
		.callees = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.exits = g_hash_table_new(NULL, NULL),
	};
	g_hash_table_insert(planner->files, file, planned);
	builtin_find_locks(file, planned->choices);
	if (planner->options.config)
		builtin_find_escapes(file, planner->options.config, planned->choices);
	return planned;
}

int planner_check(struct objfile *file, const struct choice *choice, unsigned int *flags,
		  struct error *err)
{
	struct needs needs;
	int ret = needs_find(file, choice, &needs, err);

	*flags = needs.function.flags;
	g_free(needs.exits);
	return ret;
}

void planner_choose(struct planner *planner, struct objfile *file, const struct choice *choice)
{
	g_array_append_vals(planned_file(planner, file)->choices, choice, 1);
}

static struct draft_point *point_at(struct draft *draft, const struct placement *at)
{
	struct draft_point *point =
		g_hash_table_lookup(draft->by_vaddr, GSIZE_TO_POINTER(at->vaddr));

	if (point)
		return point;
	point = g_new0(struct draft_point, 1);
	point->point.file_off = at->file_off;
	point->point.cookie.flags = PROBE_EXIT | (at->emulated ? 0 : PROBE_STEPPED);
	point->point.cookie.arg_reg = ARG_REG_AX;
	point->point.cookie.cfa_offset = 8;
	g_ptr_array_add(draft->points, point);
	g_hash_table_insert(draft->by_vaddr, GSIZE_TO_POINTER(at->vaddr), point);
	return point;
}

static void add_entry(struct draft *draft, const struct needs *needs)
{
	const struct placement *at = &needs->entry;
	struct draft_point *point = point_at(draft, at);
	union probe_cookie *cookie = &point->point.cookie;
	uint64_t lock_vaddr = needs->function.lock_vaddr;

	point->site.function = needs->function;
	point->site.flags |= SITE_ENTRY;
	point->site.lock_offset = lock_vaddr ? lock_vaddr - at->vaddr : 0;
	cookie->flags = (cookie->flags & PROBE_STEPPED) | needs->entry_flags;
	cookie->arg_reg = lock_vaddr ? ARG_REG_IP : at->arg_reg;
	cookie->cfa_offset = at->rule.cfa_offset;
	cookie->bp_depth = -at->rule.bp_offset;
}

static struct draft_point *add_exit(struct draft *draft, const struct placement *at,
				    const struct tail_callee *callee)
{
	struct draft_point *point = point_at(draft, at);

	point->site.flags |= at->tail_call ? SITE_TAIL_CALL : SITE_RETURN;
	point->site.condition = at->condition;
	point->site.callee = callee ?: point->site.callee;
	g_hash_table_add(draft->planned->exits, GSIZE_TO_POINTER(at->vaddr));
	return point;
}

static struct tail_callee *callee_in(GHashTable *callees, const void *key)
{
	if (!g_hash_table_contains(callees, key))
		g_hash_table_insert(callees, (void *)key, g_new0(struct tail_callee, 1));
	return g_hash_table_lookup(callees, key);
}

static const struct tail_callee *follow(struct draft *draft, const struct call_target *target,
					int depth);

/* Probes the exits of a function that a tail call leads to. */
static const struct tail_callee *follow_into(struct draft *draft, const struct symbol *function,
					     int depth)
{
	struct planned_file *planned = draft->planned;
	struct tail_callee *callee = callee_in(planned->callees, GSIZE_TO_POINTER(function->vaddr));
	g_autofree struct placement *exits = NULL;
	size_t count;

	if (callee->wanted)
		return callee;
	callee->wanted = true;
	if (placement_exits(planned->file, function, &exits, &count, NULL))
		return callee;
	callee->followed = true;
	for (size_t i = 0; i < count; i++) {
		const struct tail_callee *next = follow(draft, &exits[i].callee, depth + 1);

		if (!(next && next->followed) &&
		    !g_hash_table_contains(planned->exits, GSIZE_TO_POINTER(exits[i].vaddr)))
			add_exit(draft, &exits[i], next);
	}
	return callee;
}

/* NULL if the jump has to stand as the exit. An import is followed once its file is planned. */
static const struct tail_callee *follow(struct draft *draft, const struct call_target *target,
					int depth)
{
	struct planner *planner = draft->planner;
	struct tail_callee *import;
	struct symbol function;

	if (depth == MAX_TAIL_DEPTH)
		return NULL;
	if (target->vaddr)
		return body_find(draft->planned->file, target->vaddr, &function) &&
				       !is_brief_function(function.name)
			       ? follow_into(draft, &function, depth)
			       : NULL;
	if (!target->import || is_brief_function(target->import))
		return NULL;
	import = callee_in(planner->imports, target->import);
	if (!import->wanted)
		g_ptr_array_add(planner->wanted_imports, (void *)target->import);
	import->wanted = true;
	return import;
}

static void follow_imports(struct draft *draft)
{
	const struct planner *planner = draft->planner;
	struct planned_file *planned = draft->planned;
	size_t count;

	while (planned->imports_done < planner->wanted_imports->len) {
		const char *name = planner->wanted_imports->pdata[planned->imports_done++];
		const struct symbol *symbols = objfile_functions(planned->file, &count);

		for (size_t i = 0; i < count; i++) {
			if (!strcmp(symbols[i].name, name) &&
			    follow_into(draft, &symbols[i], 0)->followed)
				callee_in(planner->imports, name)->followed = true;
		}
	}
}

/* An acquire that jumps to pthread_mutex_lock() has as good as returned. */
static bool is_worth_following(const struct lock_function *function, const struct placement *exit)
{
	return function->flags & FUNCTION_SPAN || function_may_fail(function) ||
	       !exit->callee.import || !is_plain_function(exit->callee.import);
}

static void add_function(struct draft *draft, const struct choice *choice)
{
	const struct lock_function *function = &choice->function;
	bool jumps_blindly = false;
	struct needs needs;
	struct error err;

	if (needs_find(draft->planned->file, choice, &needs, &err)) {
		refuse(draft->planner, "%s", err.message);
		return;
	}
	add_entry(draft, &needs);
	for (size_t i = 0; i < needs.exit_count; i++) {
		const struct placement *exit = &needs.exits[i];
		const struct tail_callee *callee =
			is_worth_following(function, exit) ? follow(draft, &exit->callee, 0) : NULL;

		add_exit(draft, exit, callee)->site.function = needs.function;
		jumps_blindly |= exit->tail_call && !exit->callee.import && !exit->callee.vaddr;
	}
	g_free(needs.exits);

	if (jumps_blindly && function->flags & FUNCTION_SPAN)
		refuse(draft->planner,
		       "%s can end by jumping through a pointer; the time after that is not counted",
		       function->name);
	if (function_may_fail(function) && !(needs.entry_flags & PROBE_MAY_FAIL) &&
	    (jumps_blindly || !(needs.function.flags & FUNCTION_EXITS)))
		refuse(draft->planner, "whether %s succeeds cannot always be seen", function->name);
}

/* A config's own lock outranks what lockbpf would have made of the function. */
static void merge_into(struct lock_function *into, const struct lock_function *other)
{
	unsigned int extras = (into->flags | other->flags) & (FUNCTION_SPAN | FUNCTION_CHECKPOINT);
	const char *name = other->flags & extras ? other->name : into->name;

	if (other->custom || into->op == OP_NONE)
		*into = *other;
	into->flags |= extras;
	into->name = name;
}

static void add_choices(struct draft *draft, GArray *choices)
{
	g_autoptr(GHashTable) by_vaddr = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) distinct = g_ptr_array_new();

	for (guint i = 0; i < choices->len; i++) {
		struct choice *choice = &g_array_index(choices, struct choice, i);
		void *key = GSIZE_TO_POINTER(choice->symbol.vaddr);
		struct choice *first = g_hash_table_lookup(by_vaddr, key);

		if (first) {
			merge_into(&first->function, &choice->function);
			continue;
		}
		g_hash_table_insert(by_vaddr, key, choice);
		g_ptr_array_add(distinct, choice);
	}
	for (guint i = 0; i < distinct->len; i++)
		add_function(draft, distinct->pdata[i]);
	g_array_set_size(choices, 0);
}

/* Equal sites share an index, so that the governor counts every copy of a function together. */
static guint site_index(struct planner *planner, const struct probe_site *site)
{
	g_autoptr(GBytes) bytes = g_bytes_new(site, sizeof(*site));
	void *index;

	if (!g_hash_table_lookup_extended(planner->site_indexes, bytes, NULL, &index)) {
		index = GUINT_TO_POINTER(planner->sites->len);
		g_ptr_array_add(planner->sites, g_bytes_ref(bytes));
		g_hash_table_insert(planner->site_indexes, bytes, index);
	}
	return GPOINTER_TO_UINT(index);
}

/* All of a draft or none: a function without its exits, or half a lock, would mislead. */
static void finish(const struct draft *draft)
{
	struct planner *planner = draft->planner;
	g_autoptr(GArray) points = g_array_new(false, false, sizeof(struct probe_point));
	struct plan plan = { draft->planned->file, points };

	for (guint i = 0; i < draft->points->len; i++) {
		struct draft_point *point = draft->points->pdata[i];
		enum function_op op = point->site.function.op;
		guint index = site_index(planner, &point->site);

		if (index >= MAX_FUNCTIONS) {
			refuse(planner,
			       "%s is not probed: there is room for %d entries and exits; narrow the config's patterns",
			       objfile_path(plan.file), MAX_FUNCTIONS);
			return;
		}
		point->point.cookie.function = index;
		point->point.lifetime = op == OP_INIT || op == OP_DESTROY;
		g_array_append_val(points, point->point);
	}
	if (!points->len)
		return;
	g_array_ref(points);
	g_ptr_array_add(draft->planned->plans, g_memdup2(&plan, sizeof(plan)));
}

static void plan_file(struct planner *planner, struct planned_file *planned)
{
	g_autoptr(GPtrArray) points = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) by_vaddr = g_hash_table_new(NULL, NULL);
	struct draft draft = { planner, planned, points, by_vaddr };

	add_choices(&draft, planned->choices);
	follow_imports(&draft);
	finish(&draft);
}

GPtrArray *planner_plans(struct planner *planner, const GPtrArray *files)
{
	GPtrArray *plans = g_ptr_array_new();
	guint imports;

	do {
		imports = planner->wanted_imports->len;
		g_ptr_array_set_size(plans, 0);
		for (guint i = 0; i < files->len; i++) {
			struct planned_file *planned;

			if (objfile_fd(files->pdata[i]) < 0)
				continue;
			planned = planned_file(planner, files->pdata[i]);
			plan_file(planner, planned);
			g_ptr_array_extend(plans, planned->plans, NULL, NULL);
		}
	} while (imports < planner->wanted_imports->len);
	return plans;
}
