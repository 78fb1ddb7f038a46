/* lockbpf report FILE...: one report from recordings. */
#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/renderer.h"
#include "cli/source.h"
#include "recording/read_ahead.h"

#define HUGE_HEAP_SIZE (48 << 20)

struct reading {
	const struct options *options;
	struct catalog *catalog;
	struct source *first;
};

/* Files are opened one at a time: a fleet has more of them than a process has descriptors. */
static int read_all(void *context, const struct event_sink *sink, struct error *err)
{
	const struct reading *reading = context;
	const struct options *options = reading->options;
	int result = source_drain(reading->first, options, reading->catalog, sink, err);

	for (size_t i = 1; !result && i < options->operands->len; i++) {
		const char *path = options->operands->pdata[i];
		struct source source;

		result = source_open(&source, path, err);
		if (result)
			break;
		if (source.is_mono != reading->first->is_mono) {
			input_close(&source.input);
			return error_set(
				err, EINVAL,
				"cannot merge %s with %s: only one is a Mono trace; report them apart",
				path, (char *)options->operands->pdata[0]);
		}
		result = source_drain(&source, options, reading->catalog, sink, err);
	}
	return result;
}

/*
 * The analysis reads small records at random, and on small pages most reads would miss the TLB. So
 * the heap is grown ahead of need, which takes no memory until it is used, and given huge pages.
 */
static void use_huge_pages(void)
{
	void *block;

	mallopt(M_TOP_PAD, HUGE_HEAP_SIZE);
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
	block = g_malloc(1 << 20);
	madvise((char *)sbrk(0) - HUGE_HEAP_SIZE, HUGE_HEAP_SIZE, MADV_HUGEPAGE);
	g_free(block);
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

	use_huge_pages();
	if (renderer_check_output(options, &err))
		return console_fail(EXIT_USAGE, &err);
	if (source_open(&first, options->operands->pdata[0], &err))
		return console_fail(EXIT_FAILED, &err);
	builtin = source_builtin_config(&first, options);
	catalog = catalog_new();
	renderer = renderer_new(options, builtin ? builtin : options->config, catalog);
	sink = renderer_sink(renderer);
	if (read_ahead(read_all, &(struct reading){ options, catalog, &first }, &sink, &err))
		status = console_fail(EXIT_FAILED, &err);
	else
		status = renderer_finish(renderer);
	renderer_free(renderer);
	catalog_free(catalog);
	g_clear_pointer(&builtin, config_free);
	return status;
}
