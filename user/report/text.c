/* -f text: the answer first, the evidence under it, and what was not seen. */
#include "report/text.h"

#include "report/names.h"
#include "report/text_parts.h"

#define MAX_CAVEATS 5

uint64_t measured_ns(const struct coverage *coverage)
{
	return MAX(coverage->duration_ns - coverage->disturbed_ns, 1);
}

char *text_subject(const struct result *result)
{
	const struct coverage *all = &result->coverage;
	GString *text = g_string_new(NULL);

	if (result->trace_count > 1)
		g_string_append_printf(text, "%zu recordings, ", result->trace_count);
	if (result->traces[0].source == TRACE_MONO) {
		g_string_append_printf(text, "Mono lock trace, %s %s%s.",
				       COUNTED(all->threads, "thread"));
		return g_string_free(text, FALSE);
	}
	if (result->process_count == 1 && result->trace_count == 1) {
		g_autofree char *name = name_safe(result->processes[0].name);

		g_string_append_printf(text, "%s (pid %u)", name, result->processes[0].pid);
	} else {
		g_string_append_printf(text, "%s process%s",
				       human_count(result->process_count).text,
				       result->process_count == 1 ? "" : "es");
	}
	g_string_append_printf(text, ", %s, %s %s%s.", human_duration(all->duration_ns).text,
			       COUNTED(all->threads, "thread"));
	return g_string_free(text, FALSE);
}

char *text_coverage(const struct result *result)
{
	const struct coverage *all = &result->coverage;
	double budget = result->traces[0].overhead_percent;
	GString *text;

	if (result->traces[0].source == TRACE_MONO)
		return g_strdup_printf("%s %s%s, with no times.",
				       COUNTED(all->lock_calls, "lock call"));
	text = g_string_new(all->sampled_waits ? "Short sleeping waits sampled"
			    : all->lost_events ? "Sleeping waits watched throughout"
					       : "All sleeping waits seen");
	g_string_append_printf(text, "; lock calls probed %s of the time",
			       human_share(all->probed_fraction, 1).text);
	if (budget < 100 && result->trace_count == 1)
		g_string_append_printf(text, " (budget %g%%)", budget);
	if (all->lost_events)
		g_string_append_printf(text, ". %s %s%s lost.", COUNTED(all->lost_events, "event"));
	else
		g_string_append(text, ". No events lost.");
	if (!all->complete)
		g_string_append(text, " The recording is incomplete.");
	return g_string_free(text, FALSE);
}

static void add_caveat(GPtrArray *caveats, const char *format, ...) G_GNUC_PRINTF(2, 3);

static void add_caveat(GPtrArray *caveats, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_ptr_array_add(caveats, g_strdup_vprintf(format, args));
	va_end(args);
}

static uint64_t probed_wait_ns(const struct result *result)
{
	uint64_t total_ns = 0;

	for (size_t i = 0; i < result->lock_count; i++)
		total_ns += result->locks[i]->probed_wait_ns;
	return total_ns;
}

static bool has_inflated_waits(const struct result *result)
{
	g_autoptr(GHashTable) inflated = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < result->process_count; i++)
		if (result->processes[i].waits_inflated)
			g_hash_table_add(inflated, GUINT_TO_POINTER(result->processes[i].pid));
	for (size_t i = 0; i < result->lock_count && result->locks[i]->waits.total_ns; i++)
		if (result->trace_count > 1
			    ? result->coverage.waits_inflated
			    : g_hash_table_contains(inflated,
						    GUINT_TO_POINTER(result->locks[i]->pid)))
			return true;
	return false;
}

/* The file of the code that the report leads with, if that code has no name. */
static char *stripped_module(const struct result *result)
{
	const struct finding *finding = text_has_alarm(result) ? result->findings[0] : NULL;
	const struct frame *frame = NULL;

	if (finding && finding->step_count)
		frame = site_frame(finding->steps[0].wanted_at);
	else if (result->contention_count)
		frame = site_frame(result->contention[0]->waiter);
	return frame && !frame->function && frame->module ? name_safe(frame->module->name) : NULL;
}

char **text_caveats(const struct result *result)
{
	g_autofree char *stripped = stripped_module(result);
	const struct coverage *all = &result->coverage;
	GPtrArray *caveats = g_ptr_array_new_null_terminated(1, NULL, TRUE);

	if (has_inflated_waits(result))
		add_caveat(
			caveats,
			"Waits are inflated: probing every call slowed the holders. For true times, use --overhead 5.");
	if (all->lost_events)
		add_caveat(
			caveats,
			"Lost events make counts and times too low, and may hide findings. Raise --ring-size, or lower --overhead.");
	if (probed_wait_ns(result))
		add_caveat(
			caveats,
			"Left out: %s of waiting in the %s when probing was heavy enough to inflate it.",
			human_duration(probed_wait_ns(result)).text,
			human_duration(all->disturbed_ns).text);
	if (all->sampled_waits)
		add_caveat(
			caveats,
			"Short waits came too fast to record each: their counts and times are estimates from %s %s%s.",
			COUNTED(all->sampled_waits, "sample"));
	if (all->failed_stacks)
		add_caveat(caveats, "%s %s%s could not be read.",
			   COUNTED(all->failed_stacks, "stack"));
	if (result->traces[0].source != TRACE_MONO &&
	    all->rooted_stacks < 0.99 * all->acquire_stacks)
		add_caveat(
			caveats,
			"%s of the stacks of acquisitions stop short of their thread's start.",
			human_share(all->acquire_stacks - all->rooted_stacks, all->acquire_stacks)
				.text);
	if (stripped)
		add_caveat(
			caveats,
			"%s is stripped, so its code is shown by address. For names, install its debug symbols, set DEBUGINFOD_URLS, or give --debug-dir with those of this very build; that works on a recording too.",
			stripped);
	for (size_t i = 0; i < result->note_count; i++)
		g_ptr_array_add(caveats, name_safe(result->notes[i]));
	return (char **)g_ptr_array_free(caveats, FALSE);
}

void text_print_caveats(struct page *page, const struct result *result)
{
	g_auto(GStrv) caveats = text_caveats(result);
	size_t count = g_strv_length(caveats);
	size_t shown = page->verbose || count <= MAX_CAVEATS + 1 ? count : MAX_CAVEATS;

	page_gap(page);
	if (count)
		page_line(page, 0, "%sLimits of this trace:%s", page_ink(page, INK_STRONG),
			  page_ink(page, INK_PLAIN));
	for (size_t i = 0; i < shown; i++)
		page_line(page, 2, "%s", caveats[i]);
	if (shown < count)
		page_line(page, 2, "and %zu more (-v shows all)", count - shown);
}

char *text_filter(const struct filter *filter)
{
	const char *const names[] = { "lock", "thread", "process" };
	const char *const values[] = { filter->lock, filter->thread, filter->process };
	g_autoptr(GString) text = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *value = name_safe(values[i]);

		if (values[i])
			g_string_append_printf(text, ", %s %s", names[i], value);
	}
	if (filter->from_ns || filter->to_ns)
		g_string_append(text, ", the time");
	if (filter->from_ns)
		g_string_append_printf(text, " from %s", human_duration(filter->from_ns).text);
	if (filter->to_ns)
		g_string_append_printf(text, " up to %s", human_duration(filter->to_ns).text);
	return text->len ? g_strdup_printf("Narrowed to%s.", text->str + 1) : NULL;
}

void text_print_subject(struct page *page, const struct result *result)
{
	g_autofree char *subject = text_subject(result);
	g_autofree char *coverage = text_coverage(result);

	page_line(page, 0, "%s%s%s %s", page_ink(page, INK_STRONG), subject,
		  page_ink(page, INK_PLAIN), coverage);
}

static bool is_empty(const struct result *result)
{
	return !result->lock_count && !result->unclassified_count && !result->finding_count &&
	       !result->span_count;
}

static int text_finish(void *state, const struct result *result, struct error *err G_GNUC_UNUSED)
{
	const struct format_options *options = state;
	g_autofree char *narrowed = text_filter(&options->filter);
	struct page page = page_start(options);

	text_print_subject(&page, result);
	if (narrowed && is_empty(result)) {
		/* "No findings" would pass for a verdict on the target. */
		page_line(&page, 0, "%s Nothing in the trace matches that.", narrowed);
		text_print_caveats(&page, result);
		return 0;
	}
	if (narrowed)
		page_line(&page, 0, "%s", narrowed);
	/* For a hung process, "No findings" is not the answer. */
	if (text_has_alarm(result))
		text_print_findings(&page, result);
	text_print_open_waits(&page, result, NULL);
	if (!text_has_alarm(result))
		text_print_findings(&page, result);
	text_print_locks(&page, result, options->filter.top);
	text_print_spans(&page, result);
	text_print_unclassified(&page, result);
	text_print_caveats(&page, result);
	return 0;
}

const struct format text_format = {
	.name = "text",
	.summary = "the answer, its evidence, and what was not seen",
	.is_report = true,
	.finish = text_finish,
};
