/*
 * A row is one waiter's stack against one account, and an account is one holder's stack. Accounts
 * whose sites are the same place become one holder of the result.
 */
#include "analysis/ledger.h"

#include "analysis/classes.h"
#include "analysis/histogram.h"
#include "analysis/sites.h"
#include "analysis/sort.h"
#include "analysis/tally.h"

/* Past this many, new rows lose their waiter's stack. */
#define MAX_ROWS 200000

struct key {
	const struct class_state *cls;
	const struct stack *waiter; /* NULL in an account */
	const struct stack *holder;
	enum holder_site site;
};

struct account {
	struct key key;
	struct site site;
	uint64_t wait_ns;
	uint64_t state_ns[ACTIVITY_STATE_COUNT];
	struct tally threads; /* pid and tid, with the name */
	struct tally sleeps;  /* system calls, with the stack */
	struct tally blocks;  /* classes */
	bool merged;	      /* into its holder, in this result */
};

/* A holder in the making. */
struct holder_sums {
	struct account sum; /* of its accounts, with the site of the heaviest */
	uint64_t heaviest_ns;
	GPtrArray *rows;
};

struct row {
	struct key key;
	struct account *account;
	struct contention public;
};

struct class_sums {
	struct histogram *waits;
	uint64_t probed_ns;
	GArray *holders; /* in a result */
};

struct ledger {
	const struct replay *replay;
	GHashTable *rows, *accounts; /* sets, by key */
	GArray *classes;	     /* struct class_sums, by id */
	/* Of the latest result. */
	GPtrArray *locks, *unclassified, *contention;
	GPtrArray *holder_rows; /* an array for each holder */
};

static guint key_hash(const void *data)
{
	const struct key *key = data;
	guint hash = key->cls->public.id * 4 + key->site;

	hash = hash * 1000003 + (key->waiter ? key->waiter->id : 0);
	return hash * 1000003 + (key->holder ? key->holder->id : 0);
}

static gboolean key_equal(const void *left, const void *right)
{
	const struct key *a = left, *b = right;

	return a->cls == b->cls && a->waiter == b->waiter && a->holder == b->holder &&
	       a->site == b->site;
}

static void row_free(void *data)
{
	struct row *row = data;

	g_free(row->public.shares);
	g_free(row);
}

static void class_sums_clear(void *data)
{
	struct class_sums *sums = data;

	histogram_free(sums->waits);
	g_clear_pointer(&sums->holders, g_array_unref);
}

struct ledger *ledger_new(const struct replay *replay)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	ledger->replay = replay;
	ledger->rows = g_hash_table_new_full(key_hash, key_equal, row_free, NULL);
	ledger->accounts = g_hash_table_new_full(key_hash, key_equal, g_free, NULL);
	ledger->classes = g_array_new(false, true, sizeof(struct class_sums));
	g_array_set_clear_func(ledger->classes, class_sums_clear);
	ledger->locks = g_ptr_array_new();
	ledger->unclassified = g_ptr_array_new();
	ledger->contention = g_ptr_array_new();
	ledger->holder_rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	g_hash_table_unref(ledger->rows);
	g_hash_table_unref(ledger->accounts);
	g_array_unref(ledger->classes);
	g_ptr_array_unref(ledger->locks);
	g_ptr_array_unref(ledger->unclassified);
	g_ptr_array_unref(ledger->contention);
	g_ptr_array_unref(ledger->holder_rows);
	g_free(ledger);
}

struct ledger *ledger_copy(const struct ledger *ledger)
{
	struct ledger *copy = ledger_new(ledger->replay);
	GHashTableIter iter;
	void *entry;

	g_hash_table_iter_init(&iter, ledger->accounts);
	while (g_hash_table_iter_next(&iter, &entry, NULL))
		g_hash_table_add(copy->accounts, g_memdup2(entry, sizeof(struct account)));
	g_hash_table_iter_init(&iter, ledger->rows);
	while (g_hash_table_iter_next(&iter, &entry, NULL)) {
		struct row *row = g_memdup2(entry, sizeof(*row));

		row->account = g_hash_table_lookup(copy->accounts, row->account);
		row->public.shares = g_memdup2(
			row->public.shares, row->public.share_count * sizeof(*row->public.shares));
		g_hash_table_add(copy->rows, row);
	}
	for (guint i = 0; i < ledger->classes->len; i++) {
		struct class_sums sums = g_array_index(ledger->classes, struct class_sums, i);

		sums.waits = histogram_copy(sums.waits);
		sums.holders = NULL;
		g_array_append_val(copy->classes, sums);
	}
	return copy;
}

static struct class_sums *sums_of(struct ledger *ledger, const struct class_state *cls)
{
	if (cls->public.id >= ledger->classes->len)
		g_array_set_size(ledger->classes, cls->public.id + 1);
	return &g_array_index(ledger->classes, struct class_sums, cls->public.id);
}

void ledger_add_waits(struct ledger *ledger, const struct class_state *cls, uint64_t wait_ns,
		      uint64_t count)
{
	histogram_add(&sums_of(ledger, cls)->waits, wait_ns, count);
}

void ledger_add_probed(struct ledger *ledger, const struct class_state *cls, uint64_t wait_ns)
{
	sums_of(ledger, cls)->probed_ns += wait_ns;
}

static struct row *find_row(struct ledger *ledger, struct key key)
{
	struct row *row = g_hash_table_lookup(ledger->rows, &key);

	if (!row && key.waiter && g_hash_table_size(ledger->rows) >= MAX_ROWS) {
		replay_note(
			ledger->replay,
			"There were more than %d pairs of waiter and holder. The rest lack the waiter's stack.",
			MAX_ROWS);
		key.waiter = NULL;
		row = g_hash_table_lookup(ledger->rows, &key);
	}
	if (row)
		return row;
	row = g_new0(struct row, 1);
	row->key = key;
	row->public = (struct contention){
		.lock = &key.cls->public,
		.waiter = replay_site(ledger->replay, key.waiter),
		.holder_site = key.site,
	};
	g_hash_table_add(ledger->rows, row);

	key.waiter = NULL;
	row->account = g_hash_table_lookup(ledger->accounts, &key);
	if (!row->account) {
		row->account = g_new0(struct account, 1);
		row->account->key = key;
		row->account->site = replay_site(ledger->replay, key.holder);
		g_hash_table_add(ledger->accounts, row->account);
	}
	row->public.holder = row->account->site;
	return row;
}

static struct contention_share *current_share(struct contention *row, uint32_t trace)
{
	if (!row->share_count || row->shares[row->share_count - 1].trace != trace) {
		row->shares = g_renew(struct contention_share, row->shares, row->share_count + 1);
		row->shares[row->share_count++] = (struct contention_share){ .trace = trace };
	}
	return &row->shares[row->share_count - 1];
}

static uint64_t share_of(uint64_t wait_ns, float share)
{
	return (uint64_t)((double)MIN(wait_ns, INT64_MAX) * share);
}

static void charge_account(struct account *account, const struct blame *blame, uint64_t wait_ns)
{
	const struct activity *activity = &blame->activity;
	uint64_t left_ns = wait_ns;

	account->wait_ns += wait_ns;
	if (blame->thread.tid)
		tally_add(&account->threads, (uint64_t)blame->thread.pid << 32 | blame->thread.tid,
			  blame->thread.name, wait_ns);
	for (size_t state = 0; state < ACTIVITY_STATE_COUNT; state++) {
		uint64_t state_ns = MIN(share_of(wait_ns, activity->shares[state]), left_ns);

		account->state_ns[state] += state_ns;
		left_ns -= state_ns;
	}
	tally_add(&account->sleeps, (uintptr_t)activity->sleep_call, activity->sleep_stack,
		  share_of(wait_ns, activity->sleep_share));
	tally_add(&account->blocks, (uintptr_t)activity->blocked_on, activity->blocked_on,
		  share_of(wait_ns, activity->blocked_share));
}

void ledger_charge(struct ledger *ledger, const struct class_state *cls, const struct stack *waiter,
		   const struct blame *blame, uint64_t wait_ns, uint64_t count)
{
	struct contention_share *share;
	struct row *row;

	if (!wait_ns && !count)
		return;
	row = find_row(ledger, (struct key){ cls, waiter, blame->stack, blame->site });
	share = current_share(&row->public, ledger->replay->trace_index);
	row->public.wait_ns += wait_ns;
	row->public.count += count;
	share->wait_ns += wait_ns;
	share->count += count;
	if (wait_ns)
		charge_account(row->account, blame, wait_ns);
}

/* The result */

static int compare_names(const struct lock_class *a, const struct lock_class *b)
{
	return g_strcmp0(a->name, b->name) ?: SORT_ASCENDING(a->pid, b->pid) ?: SORT_ASCENDING(a->id, b->id);
}

static int compare_locks(const void *left, const void *right)
{
	const struct lock_class *a = *(void *const *)left, *b = *(void *const *)right;

	return SORT_DESCENDING(a->waits.total_ns, b->waits.total_ns) ?:
	       SORT_DESCENDING(a->probed_wait_ns, b->probed_wait_ns) ?:
	       SORT_DESCENDING(a->acquisitions, b->acquisitions) ?: compare_names(a, b);
}

static int compare_rows(const void *left, const void *right)
{
	const struct contention *a = &(*(struct row *const *)left)->public;
	const struct contention *b = &(*(struct row *const *)right)->public;

	return SORT_DESCENDING(a->wait_ns, b->wait_ns) ?: compare_names(a->lock, b->lock) ?:
	       SORT_ASCENDING(a->holder_site, b->holder_site) ?:
	       sites_compare(a->holder, b->holder) ?: sites_compare(a->waiter, b->waiter);
}

/* Holders are added in the order of their first rows, and the sort is stable. */
static int compare_holders(const void *left, const void *right)
{
	const struct holder *a = left, *b = right;

	return SORT_DESCENDING(a->wait_ns, b->wait_ns);
}

/* Rows are equal here if they belong to one holder. */
static guint holder_hash(const void *data)
{
	const struct contention *row = data;

	return sites_place_hash(site_frame(row->holder)) * 31 + row->lock->id;
}

static gboolean holder_equal(const void *left, const void *right)
{
	const struct contention *a = left, *b = right;

	return a->lock == b->lock && a->holder_site == b->holder_site &&
	       sites_same_place(site_frame(a->holder), site_frame(b->holder));
}

static void merge_account(struct holder_sums *holder, struct account *account)
{
	struct account *sum = &holder->sum;

	account->merged = true;
	if (account->wait_ns > holder->heaviest_ns) {
		holder->heaviest_ns = account->wait_ns;
		sum->site = account->site;
	}
	sum->wait_ns += account->wait_ns;
	for (size_t state = 0; state < ACTIVITY_STATE_COUNT; state++)
		sum->state_ns[state] += account->state_ns[state];
	tally_merge(&sum->threads, &account->threads);
	tally_merge(&sum->sleeps, &account->sleeps);
	tally_merge(&sum->blocks, &account->blocks);
}

static struct holder make_holder(const struct ledger *ledger, const struct holder_sums *holder)
{
	const struct account *account = &holder->sum;
	const struct tally_slot *thread = tally_largest(&account->threads);
	const struct tally_slot *sleep = tally_largest(&account->sleeps);
	const struct tally_slot *block = tally_largest(&account->blocks);
	const struct class_state *blocked_on = block->detail;
	const uint64_t *state_ns = account->state_ns;

	return (struct holder){
		.site = account->site,
		.holder_site = account->key.site,
		.thread = { thread->key >> 32, (uint32_t)thread->key, thread->detail },
		.wait_ns = account->wait_ns,
		.activity = {
			.running_ns = state_ns[ACTIVITY_RUNNING],
			.preempted_ns = state_ns[ACTIVITY_PREEMPTED],
			.asleep_ns = state_ns[ACTIVITY_ASLEEP],
			.blocked_ns = state_ns[ACTIVITY_BLOCKED],
			.sleep_call = GSIZE_TO_POINTER(sleep->key),
			.sleep_site = replay_site(ledger->replay, sleep->detail),
			.sleep_call_ns = MIN(sleep->amount, state_ns[ACTIVITY_ASLEEP]),
			.blocked_on = blocked_on ? &blocked_on->public : NULL,
			.blocked_on_ns = MIN(block->amount, state_ns[ACTIVITY_BLOCKED]),
		},
		.rows = (const struct contention **)holder->rows->pdata,
		.row_count = holder->rows->len,
	};
}

static struct holder_sums *holder_sums_new(struct ledger *ledger, struct account *first)
{
	struct holder_sums *holder = g_new(struct holder_sums, 1);

	*holder = (struct holder_sums){ *first, first->wait_ns, g_ptr_array_new() };
	first->merged = true;
	g_ptr_array_add(ledger->holder_rows, holder->rows);
	return holder;
}

static void gather_holders(struct ledger *ledger, const GPtrArray *rows)
{
	g_autoptr(GHashTable) by_holder = g_hash_table_new(holder_hash, holder_equal);
	g_autoptr(GPtrArray) holders = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; i < rows->len; i++) {
		struct row *row = rows->pdata[i];
		struct holder_sums *holder = g_hash_table_lookup(by_holder, &row->public);

		if (!holder) {
			holder = holder_sums_new(ledger, row->account);
			g_hash_table_insert(by_holder, &row->public, holder);
			g_ptr_array_add(holders, holder);
		}
		if (!row->account->merged)
			merge_account(holder, row->account);
		g_ptr_array_add(holder->rows, &row->public);
	}
	for (guint i = 0; i < holders->len; i++) {
		const struct holder_sums *gathered = holders->pdata[i];
		struct class_sums *sums = sums_of(ledger, gathered->sum.key.cls);
		struct holder holder = make_holder(ledger, gathered);

		sums->holders = sums->holders ?: g_array_new(false, false, sizeof(holder));
		g_array_append_val(sums->holders, holder);
	}
}

static void fill_class(struct ledger *ledger, struct class_state *cls)
{
	struct class_sums *sums = sums_of(ledger, cls);
	struct lock_class *lock = &cls->public;

	histogram_summarize(sums->waits, &lock->waits);
	histogram_summarize(cls->holds, &lock->holds);
	lock->probed_wait_ns = sums->probed_ns;
	if (sums->holders)
		g_array_sort(sums->holders, compare_holders);
	lock->holders = sums->holders ? (struct holder *)sums->holders->data : NULL;
	lock->holder_count = sums->holders ? sums->holders->len : 0;
	if (cls->selected && (lock->acquisitions || lock->waits.count || lock->probed_wait_ns))
		g_ptr_array_add(lock->kind == LOCK_FUTEX ? ledger->unclassified : ledger->locks,
				lock);
}

static size_t top_count(const struct ledger *ledger, const GPtrArray *locks)
{
	return MIN(locks->len, ledger->replay->options->filter.top ?: SIZE_MAX);
}

/* The rows of the locks that are listed. */
static void fill_contention(struct ledger *ledger, const GPtrArray *rows, struct result *result)
{
	g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < result->lock_count; i++)
		g_hash_table_add(listed, (void *)result->locks[i]);
	for (guint i = 0; i < rows->len; i++) {
		struct row *row = rows->pdata[i];

		if (g_hash_table_contains(listed, row->public.lock))
			g_ptr_array_add(ledger->contention, &row->public);
	}
	result->contention = (const struct contention **)ledger->contention->pdata;
	result->contention_count = ledger->contention->len;
}

static void forget_result(struct ledger *ledger)
{
	for (guint i = 0; i < ledger->classes->len; i++)
		g_clear_pointer(&g_array_index(ledger->classes, struct class_sums, i).holders,
				g_array_unref);
	g_ptr_array_set_size(ledger->locks, 0);
	g_ptr_array_set_size(ledger->unclassified, 0);
	g_ptr_array_set_size(ledger->contention, 0);
	g_ptr_array_set_size(ledger->holder_rows, 0);
}

void ledger_fill(struct ledger *ledger, struct result *result)
{
	const GPtrArray *classes = classes_all(ledger->replay->classes);
	g_autoptr(GPtrArray) rows = g_ptr_array_new();
	GHashTableIter iter;
	void *row;

	forget_result(ledger);
	g_hash_table_iter_init(&iter, ledger->rows);
	while (g_hash_table_iter_next(&iter, &row, NULL)) {
		((struct row *)row)->account->merged = false;
		g_ptr_array_add(rows, row);
	}
	g_ptr_array_sort(rows, compare_rows);
	gather_holders(ledger, rows);

	for (guint i = 0; i < classes->len; i++)
		fill_class(ledger, classes->pdata[i]);
	g_ptr_array_sort(ledger->locks, compare_locks);
	g_ptr_array_sort(ledger->unclassified, compare_locks);
	for (guint i = 0; i < ledger->locks->len; i++)
		result->wait_ns += ((struct lock_class *)ledger->locks->pdata[i])->waits.total_ns;
	result->locks = (const struct lock_class **)ledger->locks->pdata;
	result->lock_count = top_count(ledger, ledger->locks);
	result->unclassified = (const struct lock_class **)ledger->unclassified->pdata;
	result->unclassified_count = top_count(ledger, ledger->unclassified);
	fill_contention(ledger, rows, result);
}

const char *holder_site_name(enum holder_site site)
{
	static const char *const names[] = {
		[HOLDER_ACQUIRE] = "acquire",
		[HOLDER_RELEASE] = "release",
		[HOLDER_NONE] = "none",
		[HOLDER_UNKNOWN] = "unknown",
	};

	return names[site];
}
