/* Who caused the waiting for a lock, why they were slow, and who waited. */
#include "report/names.h"
#include "report/text_parts.h"

/* Smaller shares are left out, unless the page is verbose. */
#define MIN_SHARE 0.1
#define MAX_WAITERS 3
#define MAX_CHAIN 8
#define DURATION_WIDTH 8

static bool has_code(const struct holder *holder)
{
	return holder->holder_site == HOLDER_ACQUIRE || holder->holder_site == HOLDER_RELEASE;
}

const struct holder *text_main_holder(const struct lock_class *lock)
{
	for (size_t i = 0; i < lock->holder_count; i++)
		if (has_code(&lock->holders[i]))
			return &lock->holders[i];
	return NULL;
}

static bool matters(uint64_t part_ns, uint64_t whole_ns)
{
	return part_ns && part_ns >= MIN_SHARE * whole_ns;
}

struct doing {
	uint64_t ns;
	char *text;
};

static int longest_first(const void *a, const void *b)
{
	const struct doing *x = a, *y = b;

	return x->ns == y->ns ? g_strcmp0(x->text, y->text) : x->ns < y->ns ? 1 : -1;
}

/* "asleep in fsync for 94% of that time, running for 6%"; empty if nothing is known. */
static char *activity_text(const struct page *page, const struct holder *holder)
{
	const struct holder_activity *did = &holder->activity;
	g_autofree char *call = name_safe(did->sleep_call);
	g_autofree char *lock = did->blocked_on ? text_lock_name(page, did->blocked_on) : NULL;
	uint64_t call_ns = did->sleep_call ? did->sleep_call_ns : 0;
	uint64_t lock_ns = lock ? did->blocked_on_ns : 0;
	struct doing doings[] = {
		{ did->running_ns, g_strdup("running") },
		{ did->preempted_ns, g_strdup("waiting for a CPU") },
		{ call_ns, g_strconcat("asleep in ", call, NULL) },
		{ did->asleep_ns - call_ns, g_strdup(call_ns ? "asleep elsewhere" : "asleep") },
		{ lock_ns, g_strconcat("waiting for ", lock, NULL) },
		{ did->blocked_ns - lock_ns, g_strdup("waiting for other locks") },
	};
	GString *text = g_string_new(NULL);

	qsort(doings, G_N_ELEMENTS(doings), sizeof(*doings), longest_first);
	for (size_t i = 0; i < G_N_ELEMENTS(doings); i++) {
		if (matters(doings[i].ns, page->verbose ? 0 : holder->wait_ns))
			g_string_append_printf(text, "%s%s for %s%s", i ? ", " : "", doings[i].text,
					       human_share(doings[i].ns, holder->wait_ns).text,
					       i ? "" : " of that time");
		g_free(doings[i].text);
	}
	return g_string_free(text, FALSE);
}

static void print_activity(struct page *page, int indent, const struct holder *holder)
{
	const struct holder_activity *did = &holder->activity;
	g_autofree char *text = activity_text(page, holder);

	if (*text)
		page_line(page, indent, "%s", text);
	if (did->sleep_site.stack && matters(did->sleep_call_ns, holder->wait_ns))
		text_print_site(page, indent, "sleeping at  ", did->sleep_site);
}

/* Follows a holder that itself waited for a lock, to the one at the root. */
static void print_cause(struct page *page, const struct lock_class *lock,
			const struct holder *holder)
{
	g_autoptr(GPtrArray) chain = g_ptr_array_new();

	print_activity(page, 4, holder);
	for (g_ptr_array_add(chain, (void *)lock); chain->len <= MAX_CHAIN;
	     g_ptr_array_add(chain, (void *)lock)) {
		g_autofree char *name = NULL, *lead = NULL;

		lock = holder->activity.blocked_on;
		if (!lock || !matters(holder->activity.blocked_on_ns, holder->wait_ns) ||
		    g_ptr_array_find(chain, lock, NULL) || !(holder = text_main_holder(lock)))
			return;
		name = text_lock_name(page, lock);
		lead = g_strdup_printf("%s was held by  ", name);
		text_print_site(page, 4, lead, holder->site);
		print_activity(page, 6, holder);
	}
}

struct waiter {
	struct site site;
	uint64_t wait_ns;
};

static int most_waiting_first(const void *a, const void *b)
{
	const struct waiter *x = *(void *const *)a, *y = *(void *const *)b;

	return (x->wait_ns < y->wait_ns) - (x->wait_ns > y->wait_ns);
}

/* Rows that would print alike are added up: by their stack if verbose, else by their frame. */
static GPtrArray *group_waiters(const struct page *page, const struct holder *holder)
{
	g_autoptr(GHashTable) by_place = g_hash_table_new(NULL, NULL);
	GPtrArray *waiters = g_ptr_array_new_with_free_func(g_free);

	for (size_t i = 0; i < holder->row_count; i++) {
		struct site site = holder->rows[i]->waiter;
		void *place = page->verbose ? (void *)site.stack : (void *)site_frame(site);
		struct waiter *waiter = g_hash_table_lookup(by_place, place);

		if (!waiter) {
			waiter = g_memdup2(&(struct waiter){ .site = site }, sizeof(*waiter));
			g_hash_table_insert(by_place, place, waiter);
			g_ptr_array_add(waiters, waiter);
		}
		waiter->wait_ns += holder->rows[i]->wait_ns;
	}
	g_ptr_array_sort(waiters, most_waiting_first);
	return waiters;
}

static void print_waiters(struct page *page, const struct holder *holder)
{
	g_autoptr(GPtrArray) waiters = group_waiters(page, holder);

	page_line(page, 2, "while these waited");
	for (size_t i = 0; i < waiters->len && (page->verbose || i < MAX_WAITERS); i++) {
		const struct waiter *waiter = waiters->pdata[i];
		g_autofree char *lead = g_strdup_printf("%*s  ", DURATION_WIDTH,
							human_duration(waiter->wait_ns).text);

		if (i && !page->verbose && !matters(waiter->wait_ns, holder->wait_ns))
			break;
		text_print_site(page, 2, lead, waiter->site);
	}
}

static char *cause_text(const struct holder *holder)
{
	static const char *const causes[] = {
		[HOLDER_ACQUIRE] = "was caused by",
		[HOLDER_RELEASE] = "was caused by the code that unlocks at",
		[HOLDER_NONE] = "came after it was free, while the waiter woke up and got a CPU",
		[HOLDER_UNKNOWN] = "was caused by a holder that was not seen",
	};
	g_autofree char *thread = thread_and_tid(&holder->thread);

	if (holder->holder_site == HOLDER_UNKNOWN && holder->thread.tid)
		return g_strdup_printf(
			"was caused by threads such as %s, at a place that was not seen", thread);
	return g_strdup(causes[holder->holder_site]);
}

static void print_holder(struct page *page, const struct lock_class *lock,
			 const struct holder *holder, bool first)
{
	g_autofree char *name = first ? text_lock_name(page, lock) : g_strdup("and");
	g_autofree char *cause = cause_text(holder);

	page_line(page, 0, "%s%s %s%s%s %s%s", name, first ? ":" : "", page_ink(page, INK_STRONG),
		  human_share(holder->wait_ns, lock->waits.total_ns).text,
		  page_ink(page, INK_PLAIN), first ? "of the waiting " : "", cause);
	if (has_code(holder)) {
		text_print_site(page, 2, "", holder->site);
		print_cause(page, lock, holder);
	}
}

void text_print_holders(struct page *page, const struct lock_class *lock, size_t max_holders)
{
	/* The code that is most to blame is always named, however small its share. */
	const struct holder *culprit = text_main_holder(lock);

	page_gap(page);
	for (size_t i = 0; i < lock->holder_count; i++) {
		const struct holder *holder = &lock->holders[i];
		bool is_main = culprit ? holder == culprit : i == 0;

		if (page->verbose)
			page_gap(page);
		if (page->verbose || is_main || i == 0 ||
		    (i < max_holders && matters(holder->wait_ns, lock->waits.total_ns)))
			print_holder(page, lock, holder, i == 0 || page->verbose);
		if (page->verbose || is_main)
			print_waiters(page, holder);
	}
}
