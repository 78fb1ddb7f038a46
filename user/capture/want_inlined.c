/* Where the config's functions are inlined, and so run without hitting a probe. */
#include <string.h>

#include "capture/matches.h"
#include "capture/want.h"
#include "objfile/placement.h"

/* How one function uses the functions of one entry. */
struct host {
	const char *name;
	struct want *inlined_release;
	bool inlines_acquire, calls_acquire;
};

struct inlining {
	struct wanted *wanted;
	const GArray *matches;
	GHashTable *hosts; /* "ENTRY NAME" -> struct host */
};

static bool names(const struct want *want, const char *function)
{
	return config_pattern_matches(want->pattern, function) ||
	       (matches_exactly(want->pattern) &&
		g_ptr_array_find_with_equal_func(want->names, function, g_str_equal, NULL));
}

static bool is_named(const struct wanted *wanted, const char *function, bool by_locks_only)
{
	for (guint i = 0; i < wanted->wants->len; i++) {
		const struct want *want = wanted->wants->pdata[i];

		if ((want->entry || !by_locks_only) && names(want, function))
			return true;
	}
	return false;
}

static bool is_wanted(void *context, const char *function)
{
	return is_named(((struct inlining *)context)->wanted, function, false);
}

static void note_lock_use(struct inlining *inlining, struct want *want, const char *host_name,
			  bool inlined)
{
	char *key = g_strdup_printf("%p %s", (void *)want->entry, host_name);
	const struct host *known = g_hash_table_lookup(inlining->hosts, key);
	struct host host = known ? *known : (struct host){ .name = host_name };

	if (want_is(want, OP_RELEASE) && inlined)
		host.inlined_release = want;
	host.inlines_acquire |= want_is(want, OP_ACQUIRE) && inlined;
	host.calls_acquire |= want_is(want, OP_ACQUIRE) && !inlined;
	g_hash_table_replace(inlining->hosts, key, g_memdup2(&host, sizeof(host)));
}

static bool is_recursive(const GArray *matches, const char *function)
{
	for (guint i = 0; i < matches->len; i++) {
		const struct match *match = &g_array_index(matches, struct match, i);
		g_autofree struct call_target *callees = NULL;
		size_t count, tail_count;

		if (strcmp(match->choice.function.name, function) != 0 ||
		    !placement_callees(match->file, &match->choice.symbol, &callees, &count,
				       &tail_count))
			continue;
		while (count--) {
			if (callees[count].vaddr == match->choice.symbol.vaddr)
				return true;
		}
	}
	return false;
}

/* What goes on inside a lock's own functions is not reported anyway. */
static void note_use(void *context, const char *function, const char *host, bool inlined)
{
	struct inlining *inlining = context;
	const struct wanted *wanted = inlining->wanted;

	for (guint i = 0; i < wanted->wants->len; i++) {
		struct want *want = wanted->wants->pdata[i];

		if (!names(want, function) || (want->entry && is_named(wanted, host, true)))
			continue;
		host = catalog_string(wanted->session->catalog, host);
		/* A function's copy of itself may be a part that was split off and put back. */
		if (inlined && !want->host &&
		    (strcmp(function, host) != 0 || is_recursive(inlining->matches, host)))
			want->host = host;
		if (want->entry)
			note_lock_use(inlining, want, host, inlined);
	}
}

/* An inlined release does no harm in a function whose acquires are inlined too. */
static void refuse_unseen_releases(struct wanted *wanted, GHashTable *hosts)
{
	const struct host *host;
	GHashTableIter all;

	g_hash_table_iter_init(&all, hosts);
	while (g_hash_table_iter_next(&all, NULL, (void **)&host)) {
		struct want *want = host->inlined_release;
		g_autofree char *reason = NULL;

		if (!want || want->entry->refused ||
		    (host->inlines_acquire && !host->calls_acquire))
			continue;
		reason = g_strdup_printf(
			"\"%s\" is inlined in %s, where a hold would seem never to end",
			want->pattern->glob, host->name);
		want_miss_calls(wanted, want, reason);
	}
}

void want_find_inlined(struct wanted *wanted, struct objfile *file, const GArray *matches)
{
	g_autoptr(GHashTable) hosts =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	size_t count = matches->len;
	g_autofree uint64_t *vaddrs = g_new(uint64_t, count);
	struct inlining inlining = { wanted, matches, hosts };

	for (size_t i = 0; i < count; i++)
		vaddrs[i] = g_array_index(matches, struct match, i).choice.symbol.vaddr;
	symbolizer_find_uses(wanted->session->symbolizer, file,
			     &(struct use_search){ vaddrs, count, &inlining, is_wanted, note_use });
	refuse_unseen_releases(wanted, hosts);
}
