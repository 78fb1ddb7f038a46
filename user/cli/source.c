#include "cli/source.h"

#include "cli/console.h"
#include "import/mono.h"
#include "recording/recording.h"
#include "symbolize/relabel.h"

int source_open(struct source *source, const char *path, struct error *err)
{
	int result = input_open(&source->input, path, err);

	if (!result)
		source->is_mono = mono_trace_has_magic(source->input.head, source->input.head_size);
	return result;
}

static int read_relabelled(struct input *input, const char *const *debug_dirs,
			   struct catalog *catalog, const struct event_sink *next,
			   struct error *err)
{
	struct relabel *relabel = relabel_new(catalog, debug_dirs, next);
	struct event_sink sink = relabel_sink(relabel);
	int result = recording_read(input, catalog, &sink, err);

	relabel_free(relabel);
	return result;
}

int source_drain(struct source *source, const struct options *options, struct catalog *catalog,
		 const struct event_sink *sink, struct error *err)
{
	const char *const *debug_dirs = (const char *const *)options->debug_dirs->pdata;
	const char *servers = g_getenv("DEBUGINFOD_URLS");
	int result;

	if (options->binary && !source->is_mono)
		console_say(
			"--binary is only for Mono traces; to put names on %s, give the binary's directory to --debug-dir",
			source->input.path);
	if (source->is_mono)
		result = mono_trace_read(&source->input, options->binary, debug_dirs, catalog, sink,
					 err);
	else if (options->debug_dirs->len || (servers && *servers))
		result = read_relabelled(&source->input, debug_dirs, catalog, sink, err);
	else
		result = recording_read(&source->input, catalog, sink, err);
	input_close(&source->input);
	return result;
}

struct config *source_builtin_config(const struct source *source, const struct options *options)
{
	return source->is_mono && !options->config ? mono_config_new() : NULL;
}
