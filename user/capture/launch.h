/*
 * Starting a command so that no lock call is missed. It and its descendants are ptraced, only to
 * hold each new process, and each new program once its libraries are mapped, until it is probed.
 */
#pragma once

#include <sys/resource.h>

#include "capture/capture.h"

enum launch_stop {
	LAUNCH_EXEC, /* the command itself has replaced our child */
	LAUNCH_LOADED,
	LAUNCH_FORKED,
};

struct launch;

/* Returns once the command's exec has succeeded. @files is the limit that it should have. */
int launch_start(const struct capture_options *options, const struct rlimit *files,
		 struct launch **launch, struct error *err);
/* Lets go of every process, without disturbing any. */
void launch_release(struct launch *launch);
void launch_free(struct launch *launch);

bool launch_ended(struct launch *launch, int *status);

/* Readable when there is news. */
int launch_fd(const struct launch *launch);
/* The process that is being held, if any. It stays so until launch_resume(). */
bool launch_next_stop(struct launch *launch, uint32_t *pid, enum launch_stop *stop);
void launch_resume(void *launch);
