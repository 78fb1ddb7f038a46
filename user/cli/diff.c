/* lockbpf diff BEFORE AFTER: what got better, worse or new. */
#include "report/diff.h"

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/source.h"

struct analysed {
	struct catalog *catalog;
	struct config *builtin;
	struct analysis_options options;
	struct analysis *analysis;
};

static int analyse(struct analysed *side, const struct options *options, const char *path,
		   struct error *err)
{
	struct event_sink sink;
	struct source source;
	int result = source_open(&source, path, err);

	if (result)
		return result;
	side->catalog = catalog_new();
	side->builtin = source_builtin_config(&source, options);
	side->options.config = side->builtin ? side->builtin : options->config;
	side->options.filter = options->filter;
	/* A lock that is among the top ones on one side only must not count as 0 on the other. */
	side->options.filter.top = 0;
	side->analysis = analysis_new(side->catalog, &side->options);
	sink = analysis_sink(side->analysis);
	result = source_drain(&source, options, side->catalog, &sink, err);
	if (!result)
		analysis_finish(side->analysis);
	return result;
}

static void analysed_clear(struct analysed *side)
{
	g_clear_pointer(&side->analysis, analysis_free);
	g_clear_pointer(&side->builtin, config_free);
	g_clear_pointer(&side->catalog, catalog_free);
}

static int compare(const struct options *options, const struct analysed *sides, bool as_json)
{
	struct diff *diff = diff_new(analysis_result(sides[BEFORE].analysis),
				     analysis_result(sides[AFTER].analysis));
	struct format_options format = console_format(options, stdout);
	int status = EXIT_DONE;

	(as_json ? diff_print_json : diff_print_text)(diff, &format);
	for (size_t i = 0; i < diff->new_findings->len; i++)
		if (options_fail_on(
			    options,
			    g_array_index(diff->new_findings, struct finding_change, i).finding))
			status = EXIT_FINDING;
	diff_free(diff);
	return status;
}

int diff_run(const struct options *options)
{
	bool as_json = g_str_equal(options->format->name, "json");
	struct analysed sides[SIDE_COUNT] = { { 0 } };
	struct error err;
	int status;

	if (!as_json && !g_str_equal(options->format->name, "text")) {
		console_say("diff writes text or json, not %s", options->format->name);
		return EXIT_USAGE;
	}
	if (analyse(&sides[BEFORE], options, options->operands->pdata[BEFORE], &err) ||
	    analyse(&sides[AFTER], options, options->operands->pdata[AFTER], &err))
		status = console_fail(EXIT_FAILED, &err);
	else
		status = compare(options, sides, as_json);
	analysed_clear(&sides[BEFORE]);
	analysed_clear(&sides[AFTER]);
	return status;
}
