/* Any text as a Mono trace, through Mono's hierarchy and into a format that its size picks. */
#include <glib.h>
#include <string.h>

#include "import/mono.h"
#include "render.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct config *config;
	struct catalog *catalog = catalog_new();
	struct input input = input_of(data, size);
	struct render render;
	struct event_sink sink;
	struct error err;

	if (!config)
		config = mono_config_new();
	sink = render_start(&render, catalog, config, size, false);
	mono_trace_has_magic(input.head, input.head_size);
	if (mono_trace_read(&input, NULL, NULL, catalog, &sink, &err))
		g_assert(strstr(err.message, "malformed Mono trace line"));
	render_finish(&render);
	input_close(&input);
	catalog_free(catalog);
	return 0;
}
