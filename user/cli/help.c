/* lockbpf --help, from the tables of options.c. */
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "report/text_page.h"

#define HELP_COLUMNS 100
#define TERM_WIDTH 28

static const struct {
	unsigned int commands;
	const char *line;
	const char *meaning;
} examples[] = {
	{ COMMAND_TRACE, "sudo lockbpf -p \"$(pidof mariadbd)\"", "why is it slow, or hung?" },
	{ COMMAND_TRACE, "sudo lockbpf -p 4121 -d 1m -o slow.lockbpf", "and keep the recording" },
	{ COMMAND_TRACE, "sudo lockbpf -o tests.lockbpf -- ./tests", "can the tests deadlock?" },
	{ COMMAND_REPORT, "lockbpf report tests.lockbpf -f rules > locks.yaml",
	  "learn their lock order" },
	{ COMMAND_TRACE, "sudo lockbpf -c locks.yaml -- ./tests", "and enforce it" },
	{ COMMAND_TOP, "sudo lockbpf top -p 4121", "watch it live" },
	{ COMMAND_REPORT, "lockbpf report slow.lockbpf -v --lock 'cache*'", "one lock, in full" },
	{ COMMAND_REPORT, "lockbpf report slow.lockbpf -f html > slow.html", "a page to share" },
	{ COMMAND_DIFF, "lockbpf diff slow.lockbpf fixed.lockbpf", "did the fix work?" },
	{ COMMAND_COMPLETION, "source <(lockbpf completion bash)", "complete in this shell" },
};

static void print_heading(struct page *page, const char *heading)
{
	page_gap(page);
	page_line(page, 0, "%s%s:%s", page_ink(page, INK_STRONG), heading,
		  page_ink(page, INK_PLAIN));
}

static void print_commands(struct page *page, unsigned int shown)
{
	print_heading(page, "Usage");
	for (const struct command *command = commands; command->run; command++) {
		g_autofree char *usage = NULL;

		if (!(command->id & shown))
			continue;
		usage = g_strdup_printf("lockbpf %s%s%s", command->name ? command->name : "",
					command->name ? " " : "", command->operands);
		page_entry(page, usage, TERM_WIDTH, command->summary);
		if (command->id == COMMAND_TRACE)
			page_entry(page, "lockbpf -- COMMAND [ARG...]", TERM_WIDTH,
				   "launch and trace from the first instruction, children too");
	}
}

static void print_options(struct page *page, unsigned int shown)
{
	const char *heading = NULL;

	for (const struct option_spec *spec = option_specs; spec->name; spec++) {
		char letter[] = { '-', spec->letter, ',', '\0' };
		g_autofree char *term = NULL;

		if (spec->heading)
			heading = spec->heading;
		if (!(spec->commands & shown))
			continue;
		if (heading)
			print_heading(page, g_steal_pointer(&heading));
		term = g_strdup_printf("%3s --%s %s", spec->letter ? letter : "", spec->name,
				       spec->value ? spec->value : "");
		page_entry(page, term, TERM_WIDTH, spec->help);
	}
}

static void print_examples(struct page *page, unsigned int shown)
{
	bool first = true;

	for (size_t i = 0; i < G_N_ELEMENTS(examples); i++) {
		if (!(examples[i].commands & shown))
			continue;
		if (first)
			print_heading(page, "Examples");
		first = false;
		page_entry(page, examples[i].line, 52, examples[i].meaning);
	}
}

int help_run(const struct options *options)
{
	unsigned int shown = options->command->name ? options->command->id : UINT_MAX;
	struct format_options format = console_format(options, stdout);
	struct page page;

	format.columns = format.columns ? MIN(format.columns, HELP_COLUMNS) : HELP_COLUMNS;
	page = page_start(&format);
	page_line(
		&page, 0,
		"lockbpf shows which lock a running program waits for, who holds it and why, and whether its lock order can deadlock.");
	print_commands(&page, shown);
	print_options(&page, shown);
	if (shown & COMMAND_REPORT) {
		print_heading(&page, "Formats");
		for (const struct format *const *each = formats; *each; each++)
			page_entry(&page, (*each)->name, 8, (*each)->summary);
	}
	print_examples(&page, shown);
	page_gap(&page);
	page_line(
		&page, 0,
		"Exit status: 0 done, 1 could not do the job, 2 wrong usage, 3 a finding at the --fail-on level. The reference is lockbpf(1).");
	return EXIT_DONE;
}
