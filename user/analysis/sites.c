/* What counts as a lock wrapper. Each frame and each stack is judged once. */
#include "analysis/sites.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

#include "analysis/sort.h"

/*
 * Globs over function names in lower case, without template arguments. They are narrow on purpose:
 * a frame such as std::function's invoker may have the program's own code inlined into it.
 */
static const char *const wrapper_functions[] = {
	/* The C library, C11 threads and libgcc. */
	"pthread_mutex_*", "pthread_rwlock_*", "pthread_spin_*", "pthread_cond_*", "__*pthread_*",
	"*lll_lock*", "*lll_unlock*", "lll_mutex_*", "*futex_wait*", "*futex_wake*", "__futex_*",
	"syscall", "mtx_*lock", "mtx_init", "cnd_*wait", "__gthread_*",
	/* libstdc++, libc++ and Rust. */
	"std::*mutex*", "std::*lock*", "std::*cond*var*", "std::*futex*", "std::sync::*",
	"core::ptr::drop_in_place", "core::mem::drop", "parking_lot*::*", "lock_api::*",
	/* Other libraries. */
	"absl::*mutex*", "absl::*condvar*", "absl::*synchronization_internal::*",
	"absl::*spinlock*", "abslinternal*", "boost::*mutex*", "boost::*lock*",
	"boost::condition_variable*", "boost::posix::*", "g_mutex_*", "g_rec_mutex_*",
	"g_rw_lock_*", "g_cond_*", "qmutex*::*", "qbasicmutex::*", "folly::*mutex*",
	"rocksdb::*mutex*::*", "rocksdb::*condvar::*", "rocksdb::readlock::*",
	"rocksdb::writelock::*", "leveldb::port::*",
	/* MariaDB and MySQL. */
	"psi_mutex_*", "psi_rwlock_*", "psi_cond_*", "inline_mysql_*", "safe_mutex_*", "rw_pr_*",
	"my_rw_*", "srw_mutex*::*", "srw_lock*::*", "ssux_lock*::*", "sux_lock::*",
	/* What programs usually call their own. */
	"*mutex_lock", "*mutex_trylock", "*mutex_timedlock", "*mutex_unlock", "*mutex_init",
	"*rwlock_rdlock", "*rwlock_wrlock", "*rwlock_unlock", "*rwlock_init", "*mutex::lock",
	"*mutex::trylock", "*mutex::try_lock", "*mutex::unlock", "*mutex::*mutex",
	"*mutexlock::*mutexlock", "*lockguard::*lockguard", "*scopedlock::*scopedlock", NULL
};

/* Libraries that lock only on their callers' behalf, and whose inner functions have no names. */
static const char *const wrapper_modules[] = { "libc.so*",
					       "libc-[0-9]*",
					       "libpthread*",
					       "ld-linux*",
					       "ld-musl*",
					       "libstdc++.so*",
					       "libc++.so*",
					       "libgomp.so*",
					       "libomp.so*",
					       "libglib-2.0.so*",
					       "libabsl_synchronization*",
					       "libabsl_spinlock*",
					       "libboost_thread*",
					       NULL };

/* The standard libraries' templates. Code inlined into them has frames of its own. */
static const char *const wrapper_files[] = { "*/include/c++/*", "/rustc/*", NULL };

/* Mono's decoder skips any frame whose name contains one of these. */
static const char *const mono_wrappers[] = { "*mono_loader_lock*",
					     "*mono_loader_unlock*",
					     "*mono_image_lock*",
					     "*mono_image_unlock*",
					     "*mono_icall_lock*",
					     "*mono_icall_unlock*",
					     "*mono_threads_lock*",
					     "*mono_threads_unlock*",
					     "*mono_domain_lock*",
					     "*mono_domain_unlock*",
					     "*add_record*",
					     "*mono_locks_lock_acquired*",
					     "*mono_locks_lock_released*",
					     NULL };

enum verdict {
	UNJUDGED,
	OWN,
	WRAPPER
};

struct sites {
	const struct config *config;
	bool mono;
	GArray *frames; /* uint8_t by frame id: enum verdict */
	GArray *stacks; /* uint16_t by stack id: 1 + the index of its site, or 0 */
};

struct sites *sites_new(const struct config *config)
{
	struct sites *sites = g_new0(struct sites, 1);

	sites->config = config;
	sites->frames = g_array_new(false, true, sizeof(uint8_t));
	sites->stacks = g_array_new(false, true, sizeof(uint16_t));
	return sites;
}

void sites_free(struct sites *sites)
{
	g_array_unref(sites->frames);
	g_array_unref(sites->stacks);
	g_free(sites);
}

void sites_set_source(struct sites *sites, enum trace_source source)
{
	if (sites->mono == (source == TRACE_MONO))
		return;
	sites->mono = source == TRACE_MONO;
	g_array_set_size(sites->frames, 0);
	g_array_set_size(sites->stacks, 0);
}

static bool matches_any(const char *const *globs, const char *text)
{
	for (; text && *globs; globs++) {
		if (!fnmatch(*globs, text, 0))
			return true;
	}
	return false;
}

/* Rust's "<Type as Trait>::method" is judged by its type. */
static bool is_wrapper_function(const char *function)
{
	g_autoptr(GString) plain = g_string_new(NULL);
	size_t depth = 0;

	for (const char *c = function + (*function == '<'); *c; c++) {
		if (*c == '<')
			depth++;
		else if (*c == '>' && depth)
			depth--;
		else if (!depth && (*c == '.' || g_str_has_prefix(c, " as ")))
			break;
		else if (!depth)
			g_string_append_c(plain, g_ascii_tolower(*c));
	}
	return matches_any(wrapper_functions, plain->str);
}

bool sites_is_library_template(const struct frame *frame)
{
	return matches_any(wrapper_files, frame->file);
}

static bool is_configured_wrapper(const struct config *config, const char *function)
{
	for (size_t i = 0; i < config->skip_frame_count; i++) {
		if (config_pattern_matches(&config->skip_frames[i], function))
			return true;
	}
	for (size_t i = 0; i < config->function_count; i++) {
		for (int role = 0; role < CONFIG_ROLE_COUNT; role++) {
			if (config_pattern_matches(&config->functions[i].roles[role], function))
				return true;
		}
	}
	return false;
}

static bool judge_frame(const struct sites *sites, const struct frame *frame)
{
	if (sites->config && is_configured_wrapper(sites->config, frame->function))
		return true;
	if (sites->mono)
		return matches_any(mono_wrappers, frame->function);
	return (frame->module && matches_any(wrapper_modules, frame->module->name)) ||
	       sites_is_library_template(frame) ||
	       (frame->function && is_wrapper_function(frame->function));
}

static bool is_wrapper(struct sites *sites, const struct frame *frame)
{
	uint8_t *verdict;

	if (frame->id >= sites->frames->len)
		g_array_set_size(sites->frames, frame->id + 1);
	verdict = &g_array_index(sites->frames, uint8_t, frame->id);
	if (*verdict == UNJUDGED)
		*verdict = judge_frame(sites, frame) ? WRAPPER : OWN;
	return *verdict == WRAPPER;
}

struct site sites_find(struct sites *sites, const struct stack *stack)
{
	uint16_t *known;

	if (!stack)
		return (struct site){ 0 };
	if (stack->id >= sites->stacks->len)
		g_array_set_size(sites->stacks, stack->id + 1);
	known = &g_array_index(sites->stacks, uint16_t, stack->id);
	if (!*known) {
		uint16_t first = 0;

		while (first < stack->depth && is_wrapper(sites, stack->frames[first]))
			first++;
		*known = first + 1;
	}
	if (*known <= stack->depth)
		return (struct site){ stack, *known - 1 };
	return (struct site){ sites->mono ? NULL : stack, 0 };
}

static int compare_frames(const struct frame *a, const struct frame *b)
{
	int order;

	if (a == b)
		return 0;
	order = g_strcmp0(a->function, b->function) ?: g_strcmp0(a->file, b->file);
	order = order ?: SORT_ASCENDING(a->line, b->line);
	order = order ?: SORT_ASCENDING(a->offset, b->offset);
	return order ?: SORT_ASCENDING(a->id, b->id);
}

int sites_compare(struct site a, struct site b)
{
	int order = 0;

	if (!a.stack || !b.stack)
		return !a.stack - !b.stack;
	for (size_t i = 0; !order && i < MIN(a.stack->depth, b.stack->depth); i++)
		order = compare_frames(a.stack->frames[i], b.stack->frames[i]);
	return order ?: SORT_ASCENDING(a.stack->id, b.stack->id);
}

bool sites_same_place(const struct frame *a, const struct frame *b)
{
	if (!a || !b || a == b)
		return a == b;
	if (a->function != b->function || a->file != b->file || a->line != b->line)
		return false;
	/* A module's path differs between hosts, and its name does not. */
	return a->line ||
	       (a->offset == b->offset &&
		!g_strcmp0(a->module ? a->module->name : NULL, b->module ? b->module->name : NULL));
}

unsigned int sites_place_hash(const struct frame *frame)
{
	return frame ? g_direct_hash(frame->function) * 31 + (frame->line ?: frame->offset) : 0;
}
