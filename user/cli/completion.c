/* lockbpf completion SHELL: a completion script, from the tables of options.c. */
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/values.h"

#define SHELLS "bash zsh fish"

enum shell {
	BASH,
	ZSH,
	FISH
};

/* How each shell is told what to offer. */
static const char *const hint_actions[][3] = {
	[HINT_NONE] = { ":", " ", "-x" },
	[HINT_FILE] = { "_lockbpf_offer_paths -f", "_files", "-r -F" },
	[HINT_DIRECTORY] = { "_lockbpf_offer_paths -d", "_files -/",
			     "-x -a '(__fish_complete_directories)'" },
	[HINT_PID] = { "_lockbpf_offer -W \"$(cd /proc && echo [0-9]*)\"", "_pids",
		       "-x -a '(__fish_complete_pids)'" },
};

static char *words_action(enum shell shell, const char *words)
{
	if (shell == BASH)
		return g_strdup_printf("_lockbpf_offer -W '%s'", words);
	return shell == ZSH ? g_strdup_printf("(%s)", words) : g_strdup_printf("-x -a '%s'", words);
}

static char *value_action(enum shell shell, const struct value_type *type)
{
	g_autofree char *words = type->word ? value_type_words(type, " ") : NULL;

	return words ? words_action(shell, words) : g_strdup(hint_actions[type->hint][shell]);
}

/* The names of the commands among @ids. */
static char *command_words(unsigned int ids, const char *separator)
{
	GString *words = g_string_new(NULL);

	for (const struct command *command = commands; command->run; command++)
		if (command->name && command->id & ids)
			g_string_append_printf(words, "%s%s", words->len ? separator : "",
					       command->name);
	return g_string_free(words, FALSE);
}

static char *operand_action(enum shell shell, const struct command *command)
{
	g_autofree char *names = command_words(UINT_MAX, " ");

	if (command->id == COMMAND_TRACE || command->id == COMMAND_COMPLETION)
		return words_action(shell, command->name ? SHELLS : names);
	return g_strdup(hint_actions[command->max_operands ? HINT_FILE : HINT_NONE][shell]);
}

/* The help up to its first aside. */
static char *short_help(const struct option_spec *spec)
{
	return g_strchomp(g_strndup(spec->help, strcspn(spec->help, "(;:")));
}

static void print_bash_values(void)
{
	puts("\tcase $previous in");
	for (const struct option_spec *spec = option_specs; spec->name; spec++) {
		g_autofree char *action = value_action(BASH, spec->type);

		if (!spec->value)
			continue;
		printf("\t--%s", spec->name);
		if (spec->letter)
			printf(" | -%c", spec->letter);
		printf(") %s; return ;;\n", action);
	}
	puts("\tesac");
}

static void print_bash(void)
{
	g_autofree char *names = command_words(UINT_MAX, " | ");

	printf("_lockbpf_offer() { mapfile -t COMPREPLY < <(compgen \"$@\" -- \"$current\"); }\n"
	       "_lockbpf_offer_paths() { compopt -o filenames 2>/dev/null; _lockbpf_offer \"$@\"; }\n\n"
	       "_lockbpf() {\n"
	       "\tlocal current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} name='' word\n"
	       "\tCOMPREPLY=()\n"
	       "\t[[ $current == = ]] && current=\n"
	       "\t[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
	       "\tfor word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
	       "\t\tcase $word in\n"
	       "\t\t--) if [[ $previous == -- ]]; then _lockbpf_offer_paths -c; else _lockbpf_offer_paths -f; fi; return ;;\n"
	       "\t\t%s) name=${name:-$word} ;;\n"
	       "\t\tesac\n"
	       "\tdone\n",
	       names);
	print_bash_values();
	puts("\tcase $name:$current in");
	for (const struct command *command = commands; command->run; command++) {
		g_autofree char *action = operand_action(BASH, command);
		const char *name = command->name ? command->name : "";

		printf("\t%s:-*) _lockbpf_offer -W '", name);
		for (const struct option_spec *spec = option_specs; spec->name; spec++)
			if (spec->commands & command->id)
				printf(" --%s", spec->name);
		printf("' ;;\n\t%s:*) %s ;;\n", name, action);
	}
	puts("\tesac\n}\n\ncomplete -F _lockbpf lockbpf");
}

static void print_quoted_line(char *argument)
{
	g_autofree char *quoted = g_shell_quote(argument);

	printf(" \\\n\t\t\t%s", quoted);
	g_free(argument);
}

static void print_zsh_option(const struct option_spec *spec)
{
	g_autofree char *help = short_help(spec);
	g_autofree char *action = value_action(ZSH, spec->type);
	g_autofree char *value =
		spec->value ? g_strdup_printf(":%s:%s", spec->name, action) : g_strdup("");

	print_quoted_line(
		g_strdup_printf("--%s%s[%s]%s", spec->name, spec->value ? "=" : "", help, value));
	if (spec->letter)
		print_quoted_line(g_strdup_printf("-%c%s[%s]%s", spec->letter,
						  spec->value ? "+" : "", help, value));
}

static void print_zsh(void)
{
	g_autofree char *names = command_words(UINT_MAX, "|");

	printf("#compdef lockbpf\n\n"
	       "_lockbpf() {\n"
	       "\tlocal dashes=${words[(i)--]} name=${(M)words[2]:#(%s)}\n"
	       "\tif (( dashes < CURRENT )); then\n"
	       "\t\tshift $dashes words; (( CURRENT -= dashes )); _normal; return\n"
	       "\telif [[ -n $name ]] && (( CURRENT > 2 )); then\n"
	       "\t\tshift words; (( CURRENT-- ))\n"
	       "\telse\n"
	       "\t\tname=\n"
	       "\tfi\n"
	       "\tcase $name in\n",
	       names);
	for (const struct command *command = commands; command->run; command++) {
		g_autofree char *action = operand_action(ZSH, command);

		printf("\t'%s')\n\t\t_arguments", command->name ? command->name : "");
		for (const struct option_spec *spec = option_specs; spec->name; spec++)
			if (spec->commands & command->id)
				print_zsh_option(spec);
		if (!command->name || command->max_operands)
			print_quoted_line(g_strdup_printf(
				"%s:argument:%s", command->max_operands > 1 ? "*" : "1", action));
		puts(" ;;");
	}
	puts("\tesac\n}\n\n"
	     "if [[ $funcstack[1] == _lockbpf ]]; then _lockbpf \"$@\"; else compdef _lockbpf lockbpf; fi");
}

/* Starts a rule that holds for the commands among @ids. */
static void print_fish_rule(unsigned int ids)
{
	bool in_trace = ids & COMMAND_TRACE;
	g_autofree char *names = command_words(in_trace ? ~ids : ids, " ");

	printf("complete -c lockbpf");
	if (*names)
		printf(" -n '%s__fish_seen_subcommand_from %s'", in_trace ? "not " : "", names);
}

static void print_fish(void)
{
	puts("complete -c lockbpf -n 'not contains -- -- (commandline -opc)' -f");
	for (const struct command *command = commands; command->run; command++) {
		g_autofree char *action = operand_action(FISH, command);

		print_fish_rule(command->id);
		printf(" %s\n", action);
	}
	for (const struct option_spec *spec = option_specs; spec->name; spec++) {
		g_autofree char *action = value_action(FISH, spec->type);
		g_autofree char *help = short_help(spec);

		print_fish_rule(spec->commands);
		if (spec->letter)
			printf(" -s %c", spec->letter);
		printf(" -l %s %s -d \"%s\"\n", spec->name, spec->value ? action : "", help);
	}
}

int completion_run(const struct options *options)
{
	static void (*const printers[])(void) = { print_bash, print_zsh, print_fish };
	g_auto(GStrv) shells = g_strsplit(SHELLS, " ", -1);
	const char *shell = options->operands->pdata[0];

	for (size_t i = 0; i < G_N_ELEMENTS(printers); i++) {
		if (g_str_equal(shell, shells[i])) {
			printers[i]();
			return EXIT_DONE;
		}
	}
	console_say("no completion for '%s'; the shells are: " SHELLS, shell);
	return EXIT_USAGE;
}
