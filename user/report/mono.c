/*
 * -f mono: a line for each occurrence of a broken rule, in the words of Mono's lock tracer decoder.
 * Scripts compare them exactly. The decoder has no words for assertions or for other misuse.
 */
#include <glib.h>

#include "report/format.h"
#include "report/names.h"
#include "report/text.h"

/* "LoaderLock at site_3" */
static char *lock_at(const struct lock_class *lock, struct site site)
{
	g_autofree char *name = name_safe(lock ? lock->name : NULL);
	g_autofree char *function = frame_label(site_frame(site));

	return g_strconcat(name, " at ", function, NULL);
}

static void print_acquire(FILE *out, const char *level, const char *wanted, const char *held,
			  const char *why)
{
	fprintf(out, "%s: tried to acquire lock %s while holding %s: %s\n", level, wanted, held,
		why);
}

static void print_other(FILE *out, const struct finding *occurrence)
{
	const struct step *step = &occurrence->steps[occurrence->step_count - 1];
	g_autofree char *level = g_ascii_strup(severity_name(occurrence->severity), -1);
	g_autofree char *title = text_finding_title(occurrence);
	g_autofree char *reason = text_finding_reason(occurrence);
	g_autofree char *function =
		frame_label(site_frame(step->wanted_at.stack ? step->wanted_at : step->held_at));

	fprintf(out, "%s: %s at %s%s%s\n", level, title, function, reason ? ": " : "",
		reason ? reason : "");
}

static void mono_violation(void *state, const struct finding *occurrence)
{
	FILE *out = ((const struct format_options *)state)->out;
	const struct step *step = &occurrence->steps[0];
	g_autofree char *wanted = lock_at(step->wants, step->wanted_at);
	g_autofree char *held = lock_at(step->holds, step->held_at);

	switch (occurrence->kind) {
	case FINDING_HIERARCHY:
		print_acquire(
			out, "ERROR", wanted, held,
			g_strcmp0(occurrence->reason, "global-late") == 0
				? "Acquired a global lock after a regular lock without having it before."
				: "Hierarchy violation.");
		break;
	case FINDING_RECURSIVE_LEAF:
		print_acquire(out, "WARNING", wanted, held,
			      "Avoid taking simple locks recursively");
		break;
	case FINDING_RELEASE_ORDER:
		fprintf(out, "WARNING: released lock %s out of order with %s!\n", wanted, held);
		break;
	case FINDING_RELEASE_UNHELD:
		fprintf(out, "ERROR: released lock %s while holding no locks!\n", wanted);
		break;
	default:
		print_other(out, occurrence);
	}
}

const struct format mono_format = {
	.name = "mono",
	.summary = "a line for each violation, as Mono's lock tracer decoder prints it",
	.violation = mono_violation,
};
