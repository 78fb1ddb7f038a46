/* -f html: html/page.html, with its style, its data and its scripts in the three gaps. */
#include "report/html_result.h"
#include "report/html_timeline.h"

#define GAP "{{}}\n"

/* Paths are from the top of the source tree. html.mk makes them prerequisites. */
#define FILE_BYTES(name) ".incbin \"user/report/html/" name "\"\n"
#define EMBED(symbol, files)                                                                       \
	__asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection");              \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

/* clang-format off */
EMBED(html_page, FILE_BYTES("page.html"));
EMBED(html_style, FILE_BYTES("page.css"));
EMBED(html_script,
      FILE_BYTES("common.js")
      FILE_BYTES("table.js")
      FILE_BYTES("summary.js")
      FILE_BYTES("locks.js")
      FILE_BYTES("flame.js")
      FILE_BYTES("timeline_model.js")
      FILE_BYTES("timeline.js")
      FILE_BYTES("order_layout.js")
      FILE_BYTES("order.js")
      FILE_BYTES("main.js"));
/* clang-format on */

struct html {
	const struct format_options *options;
	struct html_timeline *timeline;
	uint32_t recording_count;
};

static void *html_start(const struct format_options *options)
{
	struct html *html = g_new0(struct html, 1);

	html->options = options;
	html->timeline = html_timeline_new();
	return html;
}

static void html_free(void *state)
{
	struct html *html = state;

	html_timeline_free(html->timeline);
	g_free(html);
}

static void html_trace(void *state, const struct trace_info *info G_GNUC_UNUSED)
{
	struct html *html = state;

	html->recording_count++;
}

static void html_interval(void *state, const struct interval *interval)
{
	struct html *html = state;

	html_timeline_add(html->timeline, interval, html->recording_count - 1);
}

static int html_finish(void *state, const struct result *result, struct error *err)
{
	struct html *html = state;
	FILE *out = html->options->out;
	g_auto(GStrv) page = g_strsplit(html_page, GAP, 0);
	struct html_data data;
	int status = html_data_open(&data, err);

	if (status)
		return status;
	html_put_result(&data, result, &html->options->filter);
	html_timeline_write(html->timeline, &data);

	fprintf(out, "%s%s%s", page[0], html_style, page[1]);
	html_data_write(&data, out);
	fprintf(out, "%s%s%s", page[2], html_script, page[3]);
	html_data_close(&data);
	return 0;
}

const struct format html_format = {
	.name = "html",
	.summary = "one page that works offline: tables, flame graphs, timeline, lock order",
	.is_report = true,
	.start = html_start,
	.trace = html_trace,
	.interval = html_interval,
	.finish = html_finish,
	.free = html_free,
};
