#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

#include "base/clock.h"
#include "base/spelling.h"
#include "cli/commands.h"
#include "cli/values.h"

const struct command commands[] = {
	{ NULL, COMMAND_TRACE, trace_run, "TARGET", 0, 0, "trace, then print the report" },
	{ "top", COMMAND_TOP, top_run, "TARGET", 0, 0, "a live view" },
	{ "report", COMMAND_REPORT, report_run, "FILE...", 1, UINT_MAX,
	  "analyse recordings, with no root and no binaries; several merge" },
	{ "diff", COMMAND_DIFF, diff_run, "BEFORE AFTER", 2, 2, "what got better, worse or new" },
	{ "doctor", COMMAND_DOCTOR, doctor_run, "[-p PID]", 0, 0,
	  "what this kernel and this target support, and the remedy for the rest" },
	{ "completion", COMMAND_COMPLETION, completion_run, "SHELL", 1, 1,
	  "print a completion script for bash, zsh or fish" },
	{ 0 },
};

#define LIVE (COMMAND_TRACE | COMMAND_TOP)
#define RENDERING (COMMAND_TRACE | COMMAND_REPORT)
#define JUDGING (RENDERING | COMMAND_DIFF)
#define ANALYSING (JUDGING | COMMAND_TOP)
#define EVERYWHERE UINT_MAX
#define INTO(field) offsetof(struct options, field)

const struct option_spec option_specs[] = {
	{ "pid", 'p', LIVE | COMMAND_DOCTOR, "PID[,PID...]", &pids_value, INTO(pids),
	  .help = "running processes", .heading = "Target" },
	{ "cgroup", 0, LIVE, "DIR", &directory_value, INTO(cgroup),
	  .help = "a service or container, with processes that start later" },
	{ "all", 'a', LIVE, NULL, &switch_value, INTO(all), .help = "the whole system" },

	{ "duration", 'd', LIVE, "TIME", &time_value, INTO(duration_ns),
	  .help = "how long to trace; 0 is until Ctrl-C or the target's exit (default: 10s, but 0 for a launched command and for top)",
	  .heading = "Tracing" },
	{ "output", 'o', LIVE, "FILE", &file_value, INTO(output),
	  .help = "also save the recording" },
	{ "max-size", 0, LIVE, "SIZE", &size_value, INTO(max_bytes),
	  .help = "stop when the recording reaches this size (default: 1G)" },
	{ "overhead", 0, LIVE, "PERCENT", &percent_value, INTO(overhead_percent),
	  .help = "budget for the target's slowdown; 100 probes every call, 0 sets no uprobe (default: 5, but 100 for a launched command and 0 with -a)" },
	{ "ring-size", 0, LIVE, "SIZE", &size_value, INTO(ring_bytes),
	  .help = "each CPU's event buffer; raise it if events are lost" },
	{ "perf-uprobes", 0, LIVE, NULL, &switch_value, INTO(perf_uprobes),
	  .help = "attach as on kernels that lack uprobe_multi" },
	{ "no-ptrace", 0, COMMAND_TRACE, NULL, &switch_value, INTO(no_ptrace),
	  .help = "leave a launched command free for a debugger or LeakSanitizer" },

	{ "config", 'c', ANALYSING, "FILE", &file_value, INTO(config_path),
	  .help = "lock hierarchy, assertions, custom locks and spans, in YAML",
	  .heading = "Analysis" },
	{ "debug-dir", 0, ANALYSING, "DIR", &directories_value, INTO(debug_dirs),
	  .help = "also look here for debug files; may be repeated" },
	{ "binary", 0, COMMAND_REPORT | COMMAND_DIFF, "FILE", &file_value, INTO(binary),
	  .help = "symbols for a Mono locks.PID trace" },
	{ "fail-on", 0, JUDGING, "LEVEL", &fail_level_value, INTO(fail_on),
	  .help = "exit with 3 on a finding at this level: error (default), warning or never" },

	{ "lock", 0, ANALYSING, "GLOB", &text_value, INTO(filter.lock),
	  .help = "only locks with this name", .heading = "Filters" },
	{ "thread", 0, ANALYSING, "TID|GLOB", &text_value, INTO(filter.thread),
	  .help = "only this thread, or threads with this name" },
	{ "process", 0, ANALYSING, "PID|GLOB", &text_value, INTO(filter.process),
	  .help = "only this process, or processes with this name" },
	{ "from", 0, JUDGING, "TIME", &time_value, INTO(filter.from_ns),
	  .help = "only from this long after the start" },
	{ "to", 0, JUDGING, "TIME", &time_value, INTO(filter.to_ns),
	  .help = "only up to this long after the start" },
	{ "top", 0, JUDGING, "N", &count_value, INTO(filter.top),
	  .help = "only the N locks with the most waiting" },

	{ "format", 'f', JUDGING, "NAME", &format_value, INTO(format),
	  .help = "what to write to standard output (default: text)", .heading = "Output" },
	{ "by", 0, RENDERING, "STACK", &stack_choice_value, INTO(by),
	  .help = "waiter (default) or holder, where a format has one stack per sample" },
	{ "threshold", 0, RENDERING, "TIME", &time_value, INTO(threshold_ns),
	  .help = "for -f dvm: shorter waits are sampled (default: 10ms)" },
	{ "verbose", 'v', EVERYWHERE, NULL, &switch_value, INTO(verbose),
	  .help = "every lock and finding, with whole stacks" },
	{ "help", 'h', EVERYWHERE, NULL, &switch_value, INTO(help), .help = "print this help" },
	{ "version", 'V', EVERYWHERE, NULL, &switch_value, INTO(version),
	  .help = "print the version" },
	{ 0 },
};

#define OPTION_COUNT (G_N_ELEMENTS(option_specs) - 1)

/* Until the target is known, which the defaults depend on. */
#define DURATION_DEFAULT UINT64_MAX
#define OVERHEAD_DEFAULT (-1.0)

/* What getopt_long() returns for an operand, when its option string starts with "-". */
#define GETOPT_OPERAND 1

/* What getopt_long() returns for an option. */
static int option_code(const struct option_spec *spec)
{
	return spec->letter ? spec->letter : UCHAR_MAX + 1 + (int)(spec - option_specs);
}

static const struct option_spec *option_with_code(int code)
{
	for (const struct option_spec *spec = option_specs; spec->name; spec++)
		if (option_code(spec) == code)
			return spec;
	return NULL;
}

static int set_option(struct options *options, const struct option_spec *spec, const char *text,
		      struct error *err)
{
	const struct value_type *type = spec->type;
	g_autofree char *words = NULL;

	if (type->parse(type, text, (char *)options + spec->offset))
		return 0;
	if (!type->word)
		return error_set(err, EINVAL, "--%s takes %s, not '%s'", spec->name, type->expected,
				 text);
	words = value_type_words(type, ", ");
	return error_set(err, EINVAL, "--%s takes one of %s; not '%s'", spec->name, words, text);
}

static const char *nearest_option(const char *argument)
{
	g_autofree char *word = g_strndup(argument, strcspn(argument, "="));
	const char *names[OPTION_COUNT];

	for (size_t i = 0; i < OPTION_COUNT; i++)
		names[i] = option_specs[i].name;
	return spelling_nearest(word + strspn(word, "-"), names, OPTION_COUNT);
}

static int refuse_option(const char *argument, struct error *err)
{
	const struct option_spec *spec = option_with_code(optopt);
	const char *meant = nearest_option(argument);

	if (spec && spec->value)
		return error_set(err, EINVAL, "--%s needs a value: %s", spec->name, spec->value);
	if (spec)
		return error_set(err, EINVAL, "--%s takes no value", spec->name);
	if (optopt)
		return error_set(err, EINVAL, "unknown option -%c; see lockbpf --help", optopt);
	if (meant)
		return error_set(err, EINVAL, "unknown option %s; did you mean --%s?", argument,
				 meant);
	return error_set(err, EINVAL, "unknown option %s; see lockbpf --help", argument);
}

/* Reads up to "--", and leaves optind after it. */
static int read_arguments(struct options *options, int argc, char **argv, bool *given,
			  struct error *err)
{
	struct option long_options[OPTION_COUNT + 1] = { { 0 } };
	g_autoptr(GString) letters = g_string_new("-:");
	int code, result = 0;

	for (size_t i = 0; i < OPTION_COUNT; i++) {
		const struct option_spec *spec = &option_specs[i];

		long_options[i] =
			(struct option){ spec->name, !!spec->value, NULL, option_code(spec) };
		if (spec->letter)
			g_string_append_printf(letters, "%c%s", spec->letter,
					       spec->value ? ":" : "");
	}
	optind = 0;
	while (!result &&
	       (code = getopt_long(argc, argv, letters->str, long_options, NULL)) != -1) {
		const struct option_spec *spec = option_with_code(code);

		if (code == GETOPT_OPERAND) {
			g_ptr_array_add(options->operands, optarg);
		} else if (spec) {
			given[spec - option_specs] = true;
			result = set_option(options, spec, optarg, err);
		} else {
			result = refuse_option(argv[optind - 1], err);
		}
	}
	return result;
}

static bool take_word(GPtrArray *operands, const char *word)
{
	if (!operands->len || g_strcmp0(operands->pdata[0], word) != 0)
		return false;
	g_ptr_array_remove_index(operands, 0);
	return true;
}

static const char *nearest_command(const char *word)
{
	const char *names[G_N_ELEMENTS(commands)];
	size_t count = 0;

	for (const struct command *command = commands; command->run; command++)
		if (command->name)
			names[count++] = command->name;
	return spelling_nearest(word, names, count);
}

static int refuse_command(const struct options *options, const char *word, struct error *err)
{
	bool is_pid = g_ascii_string_to_unsigned(word, 10, 1, INT32_MAX, NULL, NULL);
	const char *meant = nearest_command(word);

	if (is_pid && options->pids->len)
		return error_set(err, EINVAL, "put commas between pids, as in -p %u,%s",
				 g_array_index(options->pids, uint32_t, 0), word);
	if (is_pid)
		return error_set(err, EINVAL, "unknown command '%s'; to attach, use lockbpf -p %s",
				 word, word);
	if (meant)
		return error_set(
			err, EINVAL,
			"unknown command '%s'; did you mean %s? To launch a program, put -- before it",
			word, meant);
	if (g_str_has_suffix(word, ".lockbpf"))
		return error_set(err, EINVAL,
				 "unknown command '%s'; to read it, use lockbpf report %s", word,
				 word);
	return error_set(
		err, EINVAL,
		"unknown command '%s'; to launch a program, put -- before it, or see lockbpf --help",
		word);
}

static int choose_command(struct options *options, struct error *err)
{
	options->help |= take_word(options->operands, "help");
	for (const struct command *command = commands; command->run; command++) {
		if (take_word(options->operands, command->name)) {
			options->command = command;
			return 0;
		}
	}
	return options->operands->len ? refuse_command(options, options->operands->pdata[0], err)
				      : 0;
}

static int check_target(const struct options *options, struct error *err)
{
	int targets = !!options->pids->len + !!options->cgroup + options->all + !!options->launch;
	const char *choices = options->command->id == COMMAND_TOP
				      ? "-p PID, --cgroup DIR or -a"
				      : "-p PID, --cgroup DIR, -a or -- COMMAND";

	if (targets == 0)
		return error_set(err, EINVAL, "nothing to trace: give %s, or see lockbpf --help",
				 choices);
	if (targets > 1)
		return error_set(err, EINVAL, "more than one target: give only one of %s", choices);
	return 0;
}

static int check_usage(const struct options *options, const bool *given, struct error *err)
{
	const struct command *command = options->command;
	const char *name = command->name ? command->name : "a live trace";

	for (size_t i = 0; i < OPTION_COUNT; i++)
		if (given[i] && !(option_specs[i].commands & command->id))
			return error_set(err, EINVAL, "--%s does not apply to %s",
					 option_specs[i].name, name);
	if (options->operands->len < command->min_operands ||
	    options->operands->len > command->max_operands)
		return error_set(err, EINVAL, "usage: lockbpf %s %s", name, command->operands);
	if (options->filter.to_ns <= options->filter.from_ns)
		return error_set(err, EINVAL, "--to must be later than %s",
				 options->filter.from_ns ? "--from" : "the start");
	return command->id & LIVE ? check_target(options, err) : 0;
}

static void apply_defaults(struct options *options)
{
	bool open_ended = options->launch || options->command->id == COMMAND_TOP;

	if (options->duration_ns == DURATION_DEFAULT)
		options->duration_ns = open_ended ? 0 : 10 * NS_PER_S;
	if (options->overhead_percent == OVERHEAD_DEFAULT)
		options->overhead_percent = options->launch ? 100 : options->all ? 0 : 5;
	if (options->filter.to_ns == UINT64_MAX)
		options->filter.to_ns = 0;
}

int options_parse(struct options *options, int argc, char **argv, struct error *err)
{
	bool given[OPTION_COUNT] = { false };
	int result;

	*options = (struct options){
		.command = commands,
		.operands = g_ptr_array_new(),
		.pids = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
		.duration_ns = DURATION_DEFAULT,
		.max_bytes = 1 << 30,
		.overhead_percent = OVERHEAD_DEFAULT,
		.debug_dirs = g_ptr_array_new_null_terminated(1, NULL, TRUE),
		.format = formats[0],
		.threshold_ns = 10 * NS_PER_MS,
		.filter.to_ns = UINT64_MAX,
	};
	result = read_arguments(options, argc, argv, given, err);
	/* A program's own options are wrong too, but the missing "--" is the mistake to name. */
	if (choose_command(options, err))
		return -EINVAL;
	if (result || options->help || options->version)
		return result;
	if (options->command->id == COMMAND_TRACE)
		options->launch = optind < argc ? argv + optind : NULL;
	else
		for (int i = optind; i < argc; i++)
			g_ptr_array_add(options->operands, argv[i]);
	result = check_usage(options, given, err);
	apply_defaults(options);
	return result;
}

void options_clear(struct options *options)
{
	g_ptr_array_unref(options->operands);
	g_array_unref(options->pids);
	g_ptr_array_unref(options->debug_dirs);
	g_clear_pointer(&options->config, config_free);
}

bool options_fail_on(const struct options *options, const struct finding *finding)
{
	if (options->fail_on == FAIL_NEVER)
		return false;
	return finding->severity >=
	       (options->fail_on == FAIL_ON_WARNING ? SEVERITY_WARNING : SEVERITY_ERROR);
}
