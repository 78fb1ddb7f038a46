#include "capture/checkup.h"

#include <linux/capability.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "probe/features.h"
#include "probe/plan.h"
#include "probe/rings.h"
#include "probe/uprobes.h"
#include "symbolize/symbolizer.h"
#include "target/process.h"

static void G_GNUC_PRINTF(4, 5) say(const struct checkup_report *report, enum verdict verdict,
				    const char *subject, const char *format, ...)
{
	g_autofree char *sentence = NULL;
	va_list args;

	va_start(args, format);
	sentence = g_strdup_vprintf(format, args);
	va_end(args);
	report->line(report->context, verdict, subject, sentence);
}

static bool step(const struct checkup_report *report, const char *subject, int ret,
		 const struct error *err, const char *success)
{
	say(report, ret ? VERDICT_FAILED : VERDICT_OK, subject, "%s", ret ? err->message : success);
	return !ret;
}

static void check_capabilities(const struct checkup_report *report)
{
	static const struct {
		int capability;
		const char *name, *loss;
	} wanted[] = {
		{ CAP_SYS_PTRACE, "CAP_SYS_PTRACE", "other users' processes cannot be read" },
		{ CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH", "other users' files cannot be read" },
		{ CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE",
		  "deleted and upgraded binaries cannot be opened" },
		{ CAP_IPC_LOCK, "CAP_IPC_LOCK", "the rings must fit in `ulimit -l`" },
		{ CAP_SYS_NICE, "CAP_SYS_NICE", "windows close late on a saturated machine" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
		if (!feature_has_capability(wanted[i].capability))
			say(report, VERDICT_LIMITED, "privilege",
			    "without %s, %s; add it, or use sudo", wanted[i].name, wanted[i].loss);
	}
}

static void check_uprobes(const struct checkup_report *report, const struct tracer *tracer)
{
	if (tracer_uses_multi(tracer))
		say(report, VERDICT_OK, "uprobes", "uprobe_multi links");
	else if (access(UPROBE_PMU, R_OK))
		say(report, VERDICT_LIMITED, "uprobes",
		    "none, so only --overhead 0 works; use a kernel with CONFIG_UPROBE_EVENTS");
	else if (!feature_has_capability(CAP_SYS_ADMIN))
		say(report, VERDICT_LIMITED, "uprobes",
		    "perf events, which may need CAP_SYS_ADMIN; add it, or use Linux 6.10 or later");
	else
		say(report, VERDICT_LIMITED, "uprobes",
		    "perf events, which take seconds to remove; Linux 6.10 or later is quicker");
}

void checkup_kernel(const struct checkup_report *report)
{
	struct tracer *tracer = NULL;
	struct rings *rings = NULL;
	struct utsname host;
	struct error err;
	bool possible;

	uname(&host);
	say(report, VERDICT_OK, "kernel", "Linux %s", host.release);
	possible = step(report, "BTF", feature_require_btf(&err), &err, "the kernel has it");
	if (!step(report, "privilege", feature_require_privilege(&err), &err,
		  "may load BPF programs"))
		return;
	check_capabilities(report);
	if (!possible ||
	    !step(report, "BPF", tracer_new(&(struct tracer_options){ 0 }, &tracer, &err), &err,
		  "the programs load"))
		return;
	step(report, "waits", tracer_activate(tracer, &err), &err, "the scheduler's hooks attach");
	step(report, "rings", rings_new(tracer, 0, &(struct ring_handlers){ 0 }, &rings, &err),
	     &err, "perf rings open");
	check_uprobes(report, tracer);
	rings_free(rings);
	tracer_free(tracer);
}

static void on_refusal(void *report, const char *sentence)
{
	say(report, VERDICT_LIMITED, "probes", "%s", sentence);
}

static void check_probes(const struct checkup_report *report, const GPtrArray *files)
{
	struct planner *planner = planner_new(
		&(struct planner_options){ .context = (void *)report, .refuse = on_refusal });
	g_autoptr(GPtrArray) plans = planner_plans(planner, files);

	for (guint i = 0; i < plans->len; i++) {
		const struct plan *plan = plans->pdata[i];
		guint stepped = 0;

		for (guint k = 0; k < plan->points->len; k++)
			stepped +=
				!!(g_array_index(plan->points, struct probe_point, k).cookie.flags &
				   PROBE_STEPPED);
		say(report, VERDICT_OK, "probes", "%u in %s, of which %u are single-stepped",
		    plan->points->len, objfile_path(plan->file), stepped);
	}
	if (!plans->len)
		say(report, VERDICT_LIMITED, "probes",
		    "no pthread function has a symbol, so only waits are seen; name the program's own locks under `functions` in a config");
	planner_free(planner);
}

static void check_file(const struct checkup_report *report, struct symbolizer *symbolizer,
		       struct process *process, struct objfile *file)
{
	const char *path = objfile_path(file);

	symbolizer_prepare(symbolizer, file, process_root_fd(process));
	if (!objfile_has_section(file, ".eh_frame"))
		say(report, VERDICT_LIMITED, "stacks",
		    "%s has no .eh_frame, so stacks may end there unless it has frame pointers",
		    path);
	if (objfile_has_section(file, ".debug_info") || symbolizer_debug_file(symbolizer, file))
		say(report, VERDICT_OK, "names", "%s has debug info", path);
	else
		say(report, VERDICT_LIMITED, "names",
		    "%s has %s; install its debug package, or set DEBUGINFOD_URLS", path,
		    objfile_has_section(file, ".symtab") ? "no line numbers"
							 : "only exported symbols");
}

static void check_files(const struct checkup_report *report, struct process *process)
{
	g_autoptr(GPtrArray) files = process_files(process);
	struct catalog *catalog = catalog_new();
	struct symbolizer *symbolizer = symbolizer_new(catalog, &(struct symbolizer_options){ 0 });

	check_probes(report, files);
	for (guint i = 0; i < files->len; i++) {
		if (objfile_fd(files->pdata[i]) >= 0)
			check_file(report, symbolizer, process, files->pdata[i]);
	}
	symbolizer_free(symbolizer);
	catalog_free(catalog);
}

void checkup_process(const struct checkup_report *report, uint32_t pid)
{
	g_autofree char *subject = g_strdup_printf("pid %u", pid);
	struct file_cache *cache = file_cache_new();
	struct process *process = process_new(cache, pid);
	struct error err;

	if (step(report, subject, process_check(pid, &err) ?: process_refresh(process, &err), &err,
		 "can be traced"))
		check_files(report, process);
	process_free(process);
	file_cache_free(cache);
}
