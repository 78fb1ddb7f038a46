/* lockbpf report FILE...: one report from recordings. */
#include <errno.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/renderer.h"
#include "cli/source.h"

/* Files are opened one at a time: a fleet has more of them than a process has descriptors. */
static int read_all(const struct options *options, struct source *first, struct catalog *catalog,
		    const struct event_sink *sink, struct error *err)
{
	int result = source_drain(first, options, catalog, sink, err);

	for (size_t i = 1; !result && i < options->operands->len; i++) {
		const char *path = options->operands->pdata[i];
		struct source source;

		result = source_open(&source, path, err);
		if (result)
			break;
		if (source.is_mono != first->is_mono) {
			input_close(&source.input);
			return error_set(
				err, EINVAL,
				"cannot merge %s with %s: only one is a Mono trace; report them apart",
				path, (char *)options->operands->pdata[0]);
		}
		result = source_drain(&source, options, catalog, sink, err);
	}
	return result;
}

int report_run(const struct options *options)
{
	struct renderer *renderer;
	struct catalog *catalog;
	struct config *builtin;
	struct event_sink sink;
	struct source first;
	struct error err;
	int status;

	if (renderer_check_output(options, &err))
		return console_fail(EXIT_USAGE, &err);
	if (source_open(&first, options->operands->pdata[0], &err))
		return console_fail(EXIT_FAILED, &err);
	builtin = source_builtin_config(&first, options);
	catalog = catalog_new();
	renderer = renderer_new(options, builtin ? builtin : options->config, catalog);
	sink = renderer_sink(renderer);
	if (read_all(options, &first, catalog, &sink, &err))
		status = console_fail(EXIT_FAILED, &err);
	else
		status = renderer_finish(renderer);
	renderer_free(renderer);
	catalog_free(catalog);
	g_clear_pointer(&builtin, config_free);
	return status;
}
