#include "probe/plan.h"

#include <errno.h>
#include <string.h>

#include "objfile/placement.h"

struct planner {
	struct planner_options options;
	GPtrArray *functions; /* struct lock_function, by a cookie's index */
	GHashTable *plans;    /* struct objfile -> struct plan */
	GArray *wanted;	      /* struct wanted */
	GStringChunk *names;
};

/* A pattern of the config, and what a call means to the functions that it matches. */
struct wanted {
	const struct config_pattern *pattern;
	struct lock_function function;
	bool matched;
};

static void plan_free(void *data)
{
	struct plan *plan = data;

	objfile_unref(plan->file);
	g_array_unref(plan->points);
	g_free(plan);
}

static void want(struct planner *planner, const struct config_pattern *pattern,
		 struct lock_function function)
{
	struct wanted wanted = { pattern, function, false };

	if (pattern->glob)
		g_array_append_val(planner->wanted, wanted);
}

static void want_config(struct planner *planner, const struct config *config)
{
	const struct lock_function checkpoint = { .op = OP_CHECKPOINT, .arg = CONFIG_ARG_IMPLIED };
	const struct lock_function span = { .op = OP_SPAN, .arg = CONFIG_ARG_IMPLIED };

	for (size_t i = 0; i < config->function_count; i++) {
		for (int role = 0; role < CONFIG_ROLE_COUNT; role++)
			want(planner, &config->functions[i].roles[role],
			     custom_function(&config->functions[i], role, NULL));
	}
	for (size_t i = 0; i < config->assert_count; i++)
		want(planner, &config->asserts[i].at, checkpoint);
	for (size_t i = 0; i < config->span_count; i++)
		want(planner, &config->spans[i], span);
}

struct planner *planner_new(const struct planner_options *options)
{
	struct planner *planner = g_new0(struct planner, 1);

	planner->options = *options;
	planner->functions = g_ptr_array_new_with_free_func(g_free);
	planner->plans = g_hash_table_new_full(NULL, NULL, NULL, plan_free);
	planner->wanted = g_array_new(false, false, sizeof(struct wanted));
	planner->names = g_string_chunk_new(1024);
	if (options->config)
		want_config(planner, options->config);
	return planner;
}

void planner_free(struct planner *planner)
{
	if (!planner)
		return;
	g_ptr_array_unref(planner->functions);
	g_hash_table_unref(planner->plans);
	g_array_unref(planner->wanted);
	g_string_chunk_free(planner->names);
	g_free(planner);
}

const struct lock_function *planner_function(const struct planner *planner, uint32_t index)
{
	return planner->functions->pdata[index];
}

bool planner_wants_debug_file(const struct planner *planner)
{
	return planner->wanted->len;
}

static gboolean function_equal(const void *left, const void *right)
{
	const struct lock_function *a = left, *b = right;

	return a->name == b->name && a->op == b->op && a->flags == b->flags &&
	       a->custom == b->custom;
}

static int function_index(struct planner *planner, const struct lock_function *function)
{
	guint index = planner->functions->len;

	if (g_ptr_array_find_with_equal_func(planner->functions, function, function_equal, &index))
		return index;
	if (planner->functions->len == MAX_FUNCTIONS)
		return -E2BIG;
	g_ptr_array_add(planner->functions, g_memdup2(function, sizeof(*function)));
	return planner->functions->len - 1;
}

static void G_GNUC_PRINTF(2, 3) refuse(struct planner *planner, const char *format, ...)
{
	g_autofree char *sentence = NULL;
	va_list args;

	va_start(args, format);
	sentence = g_strdup_vprintf(format, args);
	va_end(args);
	planner->options.refuse(planner->options.context, sentence);
}

static bool may_fail(const struct lock_function *function)
{
	return function->op == OP_ACQUIRE && function->flags & (FUNCTION_TRY | FUNCTION_TIMED);
}

/* Whether the lock's memory says if the caller got it. Readers leave no trace there. */
static bool has_owner_field(const struct lock_function *function)
{
	return function->flags & FUNCTION_GLIBC && function->family != FAMILY_SPIN &&
	       !(function->flags & FUNCTION_SHARED);
}

static bool needs_exits(const struct lock_function *function)
{
	return function->op == OP_SPAN || function->family == FAMILY_CUSTOM ||
	       (may_fail(function) && !has_owner_field(function));
}

static unsigned int entry_flags(const struct lock_function *function)
{
	unsigned int flags = function->op == OP_RELEASE ? 0 : PROBE_STACK;
	bool locking = function->op == OP_ACQUIRE || function->op == OP_RELEASE;

	if (function->op == OP_ACQUIRE)
		flags |= PROBE_ACQUIRE;
	if (function->op == OP_SPAN)
		flags |= PROBE_FRAME;
	if (may_fail(function) && has_owner_field(function))
		flags |= PROBE_MAY_FAIL;
	if (locking && (function->family == FAMILY_SPIN || function->family == FAMILY_CUSTOM))
		flags |= PROBE_SPINS;
	if (function->flags & FUNCTION_GLIBC && function->op != OP_INIT) {
		if (function->family == FAMILY_MUTEX)
			flags |= PROBE_MUTEX;
		if (function->family == FAMILY_RWLOCK)
			flags |= PROBE_RWLOCK;
	}
	return flags;
}

static void add_point(struct plan *plan, const struct lock_function *function, int index,
		      const struct placement *at, unsigned int flags)
{
	struct probe_point point = {
		.file_off = at->file_off,
		.cookie.function = index,
		.cookie.flags = flags | (at->emulated ? 0 : PROBE_STEPPED),
		.cookie.cfa_offset = 8,
		.lifetime = function->op == OP_INIT || function->op == OP_DESTROY,
	};

	if (!(flags & PROBE_EXIT)) {
		point.cookie.arg_reg = at->arg_reg;
		point.cookie.cfa_offset = at->rule.cfa_offset;
		point.cookie.bp_depth = -at->rule.bp_offset;
	}
	g_array_append_val(plan->points, point);
}

static int place_entry(struct plan *plan, const struct symbol *symbol,
		       const struct lock_function *function, struct placement *entry,
		       struct error *err)
{
	int ret = (function->op == OP_ACQUIRE ? placement_entry_or_late : placement_entry)(
		plan->file, symbol, function->arg, entry, err);

	if (!ret &&
	    (entry->rule.cfa_offset > MAX_CFA_OFFSET || -entry->rule.bp_offset > MAX_BP_DEPTH))
		return error_set(err, E2BIG, "its frame is too large");
	return ret;
}

static void plan_function(struct planner *planner, struct plan *plan, const struct symbol *symbol,
			  struct lock_function function)
{
	g_autofree struct placement *exits = NULL;
	struct placement entry;
	size_t exit_count = 0;
	struct error err;
	int index;

	if (place_entry(plan, symbol, &function, &entry, &err)) {
		refuse(planner, "%s is not probed: %s", function.name, err.message);
		return;
	}
	if (needs_exits(&function)) {
		if (!placement_exits(plan->file, symbol, function.op != OP_SPAN, &exits,
				     &exit_count, &err)) {
			function.flags |= FUNCTION_EXITS;
		} else if (function.op == OP_SPAN) {
			refuse(planner, "%s is not probed: %s", function.name, err.message);
			return;
		} else if (may_fail(&function)) {
			refuse(planner, "whether %s succeeds is not seen: %s", function.name,
			       err.message);
			function.flags |= FUNCTION_BLIND;
		}
	}

	index = function_index(planner, &function);
	if (index < 0) {
		refuse(planner,
		       "only the first %d functions are probed; narrow the config's patterns",
		       MAX_FUNCTIONS);
		return;
	}
	add_point(plan, &function, index, &entry,
		  entry_flags(&function) | (entry.repeats ? PROBE_REPEATS : 0));
	for (size_t i = 0; i < exit_count; i++) {
		if (!exits[i].conditional)
			add_point(plan, &function, index, &exits[i],
				  PROBE_EXIT | (exits[i].tail_call ? PROBE_TAIL : 0));
	}
}

/* Of two versions of a symbol, the small one is a shim that goes on into the other. */
static GHashTable *pthread_symbols(struct objfile *file)
{
	GHashTable *by_name = g_hash_table_new(g_str_hash, g_str_equal);
	size_t count;
	const struct symbol *symbols = objfile_functions(file, &count);

	for (size_t i = 0; i < count; i++) {
		const char *name = symbols[i].name + strspn(symbols[i].name, "_");
		const struct symbol *other;

		if (!g_str_has_prefix(name, "pthread_"))
			continue;
		other = g_hash_table_lookup(by_name, name);
		if (!other || other->size < symbols[i].size)
			g_hash_table_insert(by_name, (char *)name, (void *)&symbols[i]);
	}
	return by_name;
}

static bool same_code(const struct symbol *a, const struct symbol *b)
{
	return a && b && a->vaddr == b->vaddr;
}

/*
 * Only the file that implements the locks is probed, or each call would be seen twice: sanitizers
 * wrap these functions, and before glibc 2.34 libc has stubs for some that lead into libpthread.
 */
static void plan_pthread(struct planner *planner, struct plan *plan)
{
	bool is_static = !objfile_soname(plan->file) &&
			 !objfile_has_section(plan->file, ".interp") &&
			 !objfile_has_section(plan->file, ".gnu.version_r");
	g_autoptr(GHashTable) symbols = NULL;
	const struct symbol *spin_unlock, *spin_init;

	if (!is_static && !is_libc_path(objfile_soname(plan->file) ?: objfile_path(plan->file)))
		return;
	symbols = pthread_symbols(plan->file);
	if (!is_static && !g_hash_table_contains(symbols, "pthread_mutex_trylock"))
		return;
	spin_unlock = g_hash_table_lookup(symbols, "pthread_spin_unlock");
	spin_init = g_hash_table_lookup(symbols, "pthread_spin_init");

	for (size_t i = 0; i < pthread_function_count; i++) {
		struct lock_function function = pthread_functions[i];
		const struct symbol *symbol = g_hash_table_lookup(symbols, function.name);

		if (!symbol)
			continue;
		if (same_code(symbol, spin_unlock) && same_code(symbol, spin_init)) {
			if (function.op == OP_INIT)
				continue;
			function.flags |= FUNCTION_ALSO_INIT;
		}
		if (is_glibc(plan->file))
			function.flags |= FUNCTION_GLIBC;
		plan_function(planner, plan, symbol, function);
	}
}

static void plan_config(struct planner *planner, struct plan *plan, struct objfile *symbols_from)
{
	g_autoptr(GHashTable) done = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	size_t count;
	const struct symbol *symbols = objfile_functions(symbols_from, &count);

	for (size_t i = 0; i < count; i++) {
		g_autofree char *name = planner->options.demangle(symbols[i].name);

		/* A cold part is entered by a jump from its function, which is probed itself. */
		if (strstr(symbols[i].name, ".cold"))
			continue;
		for (guint w = 0; w < planner->wanted->len; w++) {
			struct wanted *wanted = &g_array_index(planner->wanted, struct wanted, w);
			struct lock_function function = wanted->function;

			if (!config_pattern_matches(wanted->pattern, name))
				continue;
			wanted->matched = true;
			function.name = g_string_chunk_insert_const(planner->names, name);
			if (g_hash_table_add(
				    done, g_strdup_printf("%lx %d", symbols[i].vaddr, function.op)))
				plan_function(planner, plan, &symbols[i], function);
		}
	}
}

const struct plan *planner_plan(struct planner *planner, struct objfile *file,
				struct objfile *debug_file)
{
	struct plan *plan = g_hash_table_lookup(planner->plans, file);

	if (objfile_fd(file) < 0)
		return NULL;
	if (!plan) {
		plan = g_new(struct plan, 1);
		plan->file = objfile_ref(file);
		plan->points = g_array_new(false, false, sizeof(struct probe_point));
		g_hash_table_insert(planner->plans, file, plan);
		plan_pthread(planner, plan);
		if (planner->wanted->len)
			plan_config(planner, plan, debug_file ?: file);
	}
	return plan->points->len ? plan : NULL;
}

void planner_report_unmatched(struct planner *planner)
{
	for (guint i = 0; i < planner->wanted->len; i++) {
		const struct wanted *wanted = &g_array_index(planner->wanted, struct wanted, i);

		if (!wanted->matched)
			refuse(planner, "%s:%d: no function matches \"%s\"",
			       planner->options.config->path, wanted->pattern->line,
			       wanted->pattern->glob);
	}
}
