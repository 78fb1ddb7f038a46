#include "cli/console.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "report/names.h"

#define DEFAULT_COLUMNS 80

/* A closed stream's number would go to the next file opened, and a report into a recording. */
void console_open(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int console_close(int status)
{
	/* After an earlier failure, one more byte makes the write fail again and tell why. */
	if (ferror(stdout))
		putchar('\n');
	errno = EIO;
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	/* A reader such as head has had enough. We held the signal off only to finish our files. */
	if (errno == EPIPE) {
		signal(SIGPIPE, SIG_DFL);
		raise(SIGPIPE);
	}
	console_say("cannot write to standard output: %s", strerror(errno));
	return EXIT_FAILED;
}

void console_say(const char *format, ...)
{
	g_autofree char *text = NULL, *safe = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	safe = name_safe(text);
	fprintf(stderr, "lockbpf: %s\n", safe);
}

int console_fail(int status, const struct error *err)
{
	console_say("%s", err->message);
	return status;
}

struct format_options console_format(const struct options *options, FILE *out)
{
	struct format_options format = {
		.out = out,
		.by = options->by,
		.threshold_ns = options->threshold_ns,
		.filter = options->filter,
		.verbose = options->verbose,
	};
	const char *no_colour = g_getenv("NO_COLOR");
	struct winsize size;

	if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0) {
		format.columns = size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
		format.colour = !(no_colour && *no_colour) && g_strcmp0(g_getenv("TERM"), "dumb");
	}
	return format;
}
