/*
 * Feeds an analysis with events written as text, one for each line or semicolon:
 *
 *   [TIME:] [PID/]TID TYPE WORD...        10: 2 acquire Cache try @refill:12<main
 *
 * Times are in microseconds; an event without one comes at the time of the last. The pid is 1
 * unless given. TYPE is as in event_type_name(). A WORD is one of:
 *
 *   Cache        a static lock of that name       0x1000       a lock with no name
 *   rwlock       a kind; the default is mutex     try          a flag: EVENT_TRY
 *   @f:12<g      a whole stack; f is on line 12   @f<...       one that does not reach the root
 *   name=TEXT  other=TID  value=N  weight=N  ago=TIME  for=TIME (a value that is a duration)
 *
 * A frame called ?HEX has no symbol, and that offset. In a frame's name, [ and ] stand for < and >.
 */
#pragma once

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/analysis.h"
#include "base/clock.h"

/* Process 1 is probed from its first instruction, so every thread's held list is complete. */
#define SCRIPT_LAUNCH "1 process-start name=app; 1 probes-on from-start;"
/* Process 1 was running already, and has no probes yet. */
#define SCRIPT_ATTACH "1 process-start name=app existing;"

struct script {
	struct catalog *catalog;
	struct analysis *analysis;
	GArray *intervals; /* struct interval: all that were streamed */
	uint64_t now_ns;
	bool begun;
};

/* @options may be NULL; its context and on_interval are the script's own. */
struct script *script_new(const struct analysis_options *options);
void script_free(struct script *script);
typedef struct script Script;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Script, script_free)

/* Begins a trace. Without this, the first event begins one that is launched and fully probed. */
void script_begin(struct script *script, enum trace_source source, double overhead_percent);
void script_run(struct script *script, const char *format, ...) G_GNUC_PRINTF(2, 3);
void script_send(struct script *script, const struct event *event);
/* @text is what follows the @. */
const struct stack *script_stack(struct script *script, const char *text);

/* Ends the trace. */
const struct result *script_finish(struct script *script);

/* Fails the test unless @result lists a lock of this name. */
const struct lock_class *script_lock(const struct result *result, const char *name);
/* The function at @site, or NULL. */
const char *script_function(struct site site);
