/* lockbpf: which lock, who waits, who holds it and why, and whether the lock order can deadlock. */
#include "cli/commands.h"
#include "cli/console.h"

static int run(struct options *options, int argc, char **argv)
{
	struct error err;

	if (options_parse(options, argc, argv, &err))
		return console_fail(EXIT_USAGE, &err);
	if (options->help)
		return help_run(options);
	if (options->version) {
		puts("lockbpf " LOCKBPF_VERSION);
		return EXIT_DONE;
	}
	if (options->config_path && config_load(options->config_path, &options->config, &err))
		return console_fail(EXIT_FAILED, &err);
	/* A failed "-f rules > FILE" leaves one, and CI would pass with it for ever. */
	if (options->config && config_is_empty(options->config))
		console_say("%s has no entries, so it checks nothing", options->config_path);
	return options->command->run(options);
}

int main(int argc, char **argv)
{
	struct options options;
	int status;

	console_open();
	status = run(&options, argc, argv);
	options_clear(&options);
	return console_close(status);
}
