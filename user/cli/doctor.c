/* lockbpf doctor: what this kernel and this target support, and the remedy for the rest. */
#include "capture/checkup.h"
#include "cli/commands.h"
#include "report/names.h"

static void print_line(void *failed, enum verdict verdict, const char *subject,
		       const char *sentence)
{
	static const char *const words[] = {
		[VERDICT_OK] = "ok",
		[VERDICT_LIMITED] = "limited",
		[VERDICT_FAILED] = "FAILED",
	};
	g_autofree char *safe = name_safe(sentence);

	printf("%-8s %-12s %s\n", words[verdict], subject, safe);
	*(bool *)failed |= verdict == VERDICT_FAILED;
}

int doctor_run(const struct options *options)
{
	bool failed = false;
	const struct checkup_report report = { print_line, &failed };

	checkup_kernel(&report);
	for (guint i = 0; options->pids && i < options->pids->len; i++) {
		putchar('\n');
		checkup_process(&report, g_array_index(options->pids, uint32_t, i));
	}
	return failed ? EXIT_FAILED : EXIT_DONE;
}
