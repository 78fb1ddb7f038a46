#include "render.h"

#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

static void on_event(void *context, const struct event *event, const struct lock_class *lock)
{
	struct render *render = context;

	render->format->event(render->state, event, lock);
}

static void on_interval(void *context, const struct interval *interval)
{
	struct render *render = context;

	render->format->interval(render->state, interval);
}

static void on_violation(void *context, const struct finding *occurrence)
{
	struct render *render = context;

	render->format->violation(render->state, occurrence);
}

static int on_begin(void *context, const struct trace_info *info, struct error *err)
{
	struct render *render = context;
	struct event_sink sink = analysis_sink(render->analysis);
	const struct format *format = render->format;
	int result = sink.begin(sink.context, info, err);

	if (!render->started)
		render->state = format->start ? format->start(&render->options) : &render->options;
	render->started = true;
	if (format->trace)
		format->trace(render->state, info);
	return result;
}

static int on_events(void *context, const struct event *events, size_t count, struct error *err)
{
	struct event_sink sink = analysis_sink(((struct render *)context)->analysis);

	return sink.events(sink.context, events, count, err);
}

static const struct format *choose_format(unsigned int choice)
{
	size_t count = 1;

	while (formats[count])
		count++;
	return formats[choice % count];
}

struct event_sink render_start(struct render *render, struct catalog *catalog,
			       const struct config *config, uint8_t choice, bool merge)
{
	const struct format *format = choose_format(choice & 0x1f);
	struct analysis_options options = {
		.config = config,
		.merge = merge,
		.context = render,
		.on_event = format->event ? on_event : NULL,
		.on_interval = format->interval ? on_interval : NULL,
		.on_violation = format->violation ? on_violation : NULL,
	};

	*render = (struct render){ .format = format, .analysis = analysis_new(catalog, &options) };
	render->options = (struct format_options){
		.out = fopen("/dev/null", "we"),
		.by = choice & 0x20 ? BY_HOLDER : BY_WAITER,
		.threshold_ns = 1000,
		.config = config,
		.columns = choice & 0x40 ? 40 : 0,
		.verbose = choice & 0x80,
	};
	return (struct event_sink){ on_begin, on_events, render };
}

void render_finish(struct render *render)
{
	const struct format *format = render->format;

	if (render->started) {
		analysis_finish(render->analysis);
		if (format->finish)
			format->finish(render->state, analysis_result(render->analysis), NULL);
		if (format->free)
			format->free(render->state);
	}
	analysis_free(render->analysis);
	fclose(render->options.out);
}

struct input input_of(const void *data, size_t size)
{
	int fd = memfd_create("fuzz", 0);
	struct input input;

	if (pwrite(fd, data, size, 0) != (ssize_t)size || input_open_fd(&input, fd, "fuzz", NULL))
		g_error("cannot make an input");
	return input;
}
