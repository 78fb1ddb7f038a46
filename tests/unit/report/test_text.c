#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "report/text_page.h"

extern const struct format text_format;

#define MANY 40

/* A result that fills every part of the report, with one name for everything. */
struct scene {
	struct catalog *catalog;
	struct trace_info trace;
	struct coverage process;
	struct contention row;
	const struct contention *rows[1];
	struct holder holders[MANY];
	struct lock_class classes[MANY];
	const struct lock_class *locks[MANY];
	struct step steps[2];
	struct finding kinds[3];
	const struct finding *findings[MANY];
	struct open_wait open_wait;
	struct span_wait span_wait;
	struct span span;
	struct result result;
};

static void add_locks(struct scene *scene, const char *name, struct site site)
{
	scene->row = (struct contention){ .waiter = site, .wait_ns = NS_PER_S };
	scene->rows[0] = &scene->row;
	for (int i = 0; i < MANY; i++) {
		/* Each holder waits for the next lock, in a ring. */
		struct holder_activity activity = { .blocked_ns = NS_PER_S,
						    .blocked_on_ns = NS_PER_S,
						    .blocked_on = &scene->classes[(i + 1) % MANY] };

		scene->holders[i] =
			(struct holder){ site, .wait_ns = NS_PER_S, .activity = activity,
					 .rows = scene->rows, .row_count = 1 };
		scene->classes[i] =
			(struct lock_class){ .name = name,
					     .kind = LOCK_RWLOCK,
					     .pid = 10,
					     .instances = 512,
					     .waits = { .count = 8112, .total_ns = NS_PER_S },
					     .holders = &scene->holders[i],
					     .holder_count = 1 };
		scene->locks[i] = &scene->classes[i];
	}
}

static void scene_init(struct scene *scene, const char *name)
{
	struct catalog *catalog = catalog_new();
	const struct frame *frame = catalog_frame(
		catalog, &(struct frame){ .function = name, .file = name, .line = 7 });
	struct site site = { .stack = catalog_stack(catalog,
						    (const struct frame *[]){ frame, frame, frame },
						    3, STACK_TRUNCATED) };
	struct thread_ref thread = { 10, 11, name };

	*scene = (struct scene){ catalog, .process = { .pid = 10, .name = name } };
	add_locks(scene, name, site);
	scene->steps[0] = scene->steps[1] =
		(struct step){ thread, scene->locks[0], site, true, scene->locks[1], site, false };
	scene->kinds[0] = (struct finding){
		FINDING_DEADLOCK, SEVERITY_ERROR, NULL, name,	      1, scene->locks + 1,
		MANY - 1,	  scene->steps,	  2,	scene->steps, 2
	};
	scene->kinds[1] = (struct finding){ FINDING_ORDER_CYCLE,
					    SEVERITY_WARNING,
					    NULL,
					    name,
					    1,
					    scene->locks,
					    2,
					    scene->steps,
					    2,
					    NULL,
					    0 };
	scene->kinds[2] = scene->kinds[1];
	scene->kinds[2].severity = SEVERITY_NOTE;
	for (int i = 0; i < MANY; i++)
		scene->findings[i] = &scene->kinds[(i > 0) + (i > 30)];
	scene->open_wait = (struct open_wait){ thread, scene->locks[0], site, thread, site,
					       site,   NS_PER_S,	true };
	scene->span_wait = (struct span_wait){ scene->locks[0], NS_PER_S };
	scene->span =
		(struct span){ name, .calls = { .count = 1200, .total_ns = 4 * NS_PER_S },
			       .wait_ns = NS_PER_S, .waits = &scene->span_wait, .wait_count = 1 };
	scene->result = (struct result){
		&scene->trace,
		1,
		{ .duration_ns = NS_PER_S, .complete = true },
		&scene->process,
		1,
		&scene->process.name,
		1,
		.wait_ns = MANY * NS_PER_S,
		.locks = scene->locks,
		.lock_count = MANY,
		.unclassified = scene->locks,
		.unclassified_count = MANY,
		.open_waits = &scene->open_wait,
		.open_wait_count = 1,
		.findings = scene->findings,
		.finding_count = MANY,
		.spans = &scene->span,
		.span_count = 1,
	};
}

static char *render(const struct scene *scene, struct format_options options)
{
	char *text;
	size_t size;

	options.out = open_memstream(&text, &size);
	assert_int_equal(text_format.finish(&options, &scene->result, NULL), 0);
	fclose(options.out);
	return text;
}

static void check_says(const struct scene *scene, const char *expected)
{
	g_autofree char *text = render(scene, (struct format_options){ 0 });

	if (!strstr(text, expected))
		fail_msg("no \"%s\" in:\n%s", expected, text);
}

static void every_line_fits_the_terminal(void **state G_GNUC_UNUSED)
{
	static const char *const names[] = {
		"",
		"f",
		"rocksdb::clock_cache::ClockCacheShard<rocksdb::clock_cache::HyperClockTable>::Lookup",
		"\xe4\xb8\xad\xe4\xb8\xad\xe4\xb8\xad\xe4\xb8\xad\xe4\xb8\xad\xe4\xb8\xad\033[2J\xff\n\r\b\xc2\x9b",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		struct scene scene;

		scene_init(&scene, names[i]);

		for (int columns = 40; columns <= 200; columns += 7) {
			g_autofree char *text = render(
				&scene, (struct format_options){ .columns = columns,
								 .colour = columns % 2,
								 .verbose = columns % 3 == 0 });
			g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

			assert_true(g_utf8_validate(text, -1, NULL));
			assert_false(strstr(text, "\033[2J") || strpbrk(text, "\r\b") ||
				     strstr(text, "\xc2\x9b"));
			for (char **line = lines; *line; line++)
				if (page_width(*line) > columns)
					fail_msg("over %d columns: %s", columns, *line);
		}
		catalog_free(scene.catalog);
	}
}

static void what_is_left_out_is_counted(void **state G_GNUC_UNUSED)
{
	struct scene scene;

	scene_init(&scene, "f");
	check_says(&scene, "deadlock: f -> f -> f -> f -> f -> f -> (33 more) -> f\n");
	check_says(&scene, "Also 27 order-cycle warnings, 9 order-cycle notes (-v shows them).");
	check_says(&scene, "\nand 32 more (-v shows all)\n");
	check_says(&scene, "f (tid 11) and 1 more, for f at");
	catalog_free(scene.catalog);
}

static void spans_show_their_waiting_by_lock(void **state G_GNUC_UNUSED)
{
	struct scene scene;

	scene_init(&scene, "f");
	check_says(&scene, "SPAN  CALLS   TIME   P99  LOCK WAIT  SHARE OF TIME, BY LOCK\n"
			   "f     1,200  4.0 s  0 ns      1.0 s  f 25%\n");
	catalog_free(scene.catalog);
}

static void what_was_not_seen_is_said(void **state G_GNUC_UNUSED)
{
	struct scene scene;

	scene_init(&scene, "f");
	scene.result.finding_count = 0;
	check_says(
		&scene,
		"No findings, with lock calls probed 0% of the time: lock order was not checked.");
	scene.trace.overhead_percent = 5;
	scene.result.coverage = (struct coverage){
		.probed_fraction = 0.14,
		.lost_events = 1200,
		.failed_stacks = 3,
		.sampled_waits = 9,
	};
	scene.process.waits_inflated = true;
	check_says(&scene, "No findings, with lock calls probed 14% of the time.");
	check_says(
		&scene,
		"Short sleeping waits sampled; lock calls probed 14% of the time (budget 5%). 1,200 events lost. The recording is incomplete.");
	check_says(&scene, "Waits are inflated");
	check_says(&scene, "3 stacks could not be read.");
	catalog_free(scene.catalog);
}

static void a_wait_with_no_owner_may_be_a_deadlock(void **state G_GNUC_UNUSED)
{
	struct scene scene;
	g_autofree char *owned = NULL;

	scene_init(&scene, "f");
	scene.result.finding_count = 0;
	owned = render(&scene, (struct format_options){ 0 });
	assert_null(strstr(owned, "ruled out"));
	scene.open_wait.owner = (struct thread_ref){ 0 };
	check_says(&scene, "a deadlock cannot be ruled out");
	catalog_free(scene.catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_line_fits_the_terminal),
		cmocka_unit_test(what_is_left_out_is_counted),
		cmocka_unit_test(spans_show_their_waiting_by_lock),
		cmocka_unit_test(what_was_not_seen_is_said),
		cmocka_unit_test(a_wait_with_no_owner_may_be_a_deadlock),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
