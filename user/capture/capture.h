/* A live trace: the kernel's records, turned into events in time order. */
#pragma once

#include "config/config.h"
#include "recording/event.h"

struct capture_options {
	/* The target: exactly one of these. */
	const uint32_t *pids;
	size_t pid_count;
	char *const *command; /* NULL-terminated */
	const char *cgroup;
	bool all;

	double overhead_percent;
	const struct config *config;   /* may be NULL */
	const char *const *debug_dirs; /* NULL-terminated, or NULL */
	uint64_t ring_bytes;	       /* of each CPU's ring; 0 chooses */
	bool perf_uprobes;	       /* do not use uprobe_multi, even where it works */
	/* Told at once what is wrong with the config; the report repeats it. May be NULL. */
	void (*warn)(const char *sentence);
	/* A launched command. */
	bool divert_stdout; /* send its standard output to standard error */
	bool no_ptrace; /* leave it free for a debugger; its children are probed a little late */
	bool drop_privileges; /* run it as uid and gid, with that user's groups */
	uint32_t uid, gid;
};

struct capture;

/* Checks the target and loads the BPF programs. Nothing is traced or launched yet. */
int capture_new(const struct capture_options *options, struct catalog *catalog,
		struct capture **capture, struct error *err);
/* A launched command that still runs is left running, untraced. */
void capture_free(struct capture *capture);

/* Attaches or launches. @sink is first called from capture_poll() or capture_stop(). */
int capture_start(struct capture *capture, const struct event_sink *sink, struct error *err);

/*
 * Does the work that is due, sleeping for at most some tens of milliseconds. Returns 0, 1 once
 * every target has exited, or an error.
 */
int capture_poll(struct capture *capture, struct error *err);

/* Takes the probes off, and sends the remaining events and EVENT_END. */
int capture_stop(struct capture *capture, struct error *err);

/* Sends @signal to a launched command and its descendants. Never touches an attached process. */
void capture_signal_command(struct capture *capture, int signal);
/* Whether a launched command has ended, and its wait status. */
bool capture_command_status(const struct capture *capture, int *status);
