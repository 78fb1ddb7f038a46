/*
 * Runs elfutils' debuginfod-find. Its library cannot be linked statically, and this way HTTP and
 * TLS stay out of a process that holds BPF programs.
 */
#include "symbolize/debuginfod.h"

#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define STALL_SECONDS 3
#define TOTAL_SECONDS 60
#define POLL_MS 50

static bool spawn_client(const char *build_id, GPid *pid, int *output_fd)
{
	const char *argv[] = { "debuginfod-find", "debuginfo", build_id, NULL };
	g_auto(GStrv) env = g_get_environ();

	env = g_environ_setenv(env, "DEBUGINFOD_TIMEOUT", G_STRINGIFY(STALL_SECONDS), false);
	env = g_environ_setenv(env, "DEBUGINFOD_MAXTIME", G_STRINGIFY(TOTAL_SECONDS), false);
	env = g_environ_setenv(env, "DEBUGINFOD_RETRY_LIMIT", "0", false);
	return g_spawn_async_with_pipes(NULL, (char **)argv, env,
					G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
						G_SPAWN_STDERR_TO_DEV_NULL,
					NULL, NULL, pid, NULL, output_fd, NULL, NULL);
}

/* Returns whether the client closed its output in time. */
static bool read_output(int fd, GString *output, uint64_t deadline_ns, atomic_bool *off)
{
	while (!*off && clock_now_ns() < deadline_ns) {
		char buffer[PATH_MAX];

		if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, POLL_MS) <= 0)
			continue;

		ssize_t size = read(fd, buffer, sizeof(buffer));
		if (size <= 0)
			return true;
		g_string_append_len(output, buffer, size);
	}
	return false;
}

char *debuginfod_fetch(const char *build_id, atomic_bool *off)
{
	const char *urls = g_getenv("DEBUGINFOD_URLS");
	uint64_t start_ns = clock_now_ns();
	GPid pid;
	int fd;

	if (!urls || !*urls || *off || !spawn_client(build_id, &pid, &fd))
		return NULL;

	g_autoptr(GString) output = g_string_new(NULL);
	if (!read_output(fd, output, start_ns + TOTAL_SECONDS * NS_PER_S, off))
		kill(pid, SIGKILL);
	close(fd);
	waitpid(pid, NULL, 0);
	if (g_str_has_suffix(output->str, "\n"))
		return g_strndup(output->str, output->len - 1);

	/* A process has dozens of files, and each would wait as long. */
	if (clock_now_ns() - start_ns >= STALL_SECONDS * NS_PER_S)
		*off = true;
	return NULL;
}
