/* The BPF programs in the kernel: loading them, their scheduler hooks, and their maps. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "wire.h"

struct tracer_options {
	bool perf_uprobes; /* even where uprobe_multi works */
	bool no_probes;	   /* do not even load the uprobe program */
};

struct tracer;

/* Loads the programs. Nothing is attached yet. */
int tracer_new(const struct tracer_options *options, struct tracer **tracer, struct error *err);
void tracer_free(struct tracer *tracer);

/* Attaches the scheduler's hooks, which ignore a process until it is a target. */
int tracer_activate(struct tracer *tracer, struct error *err);
void tracer_deactivate(struct tracer *tracer);

/* Takes effect at the next snapshot. A target's children are traced without being named. */
int tracer_set_target(struct tracer *tracer, uint32_t pid, enum target_state state);
void tracer_forget_target(struct tracer *tracer, uint32_t pid);

/* Adopts the threads of new targets, and calls @visit (if any) for every traced thread. */
int tracer_snapshot(struct tracer *tracer, void (*visit)(void *, const struct wire_task *),
		    void *context, struct error *err);

/* Has running threads send the calls that they are still collecting. */
void tracer_flush(struct tracer *tracer);

/* Runs that the kernel skipped, because the program was already running on that CPU. */
uint64_t tracer_skipped_runs(const struct tracer *tracer);

/* Memory shared with the programs, which may change it at any moment. */
struct controls *tracer_controls(const struct tracer *tracer);
struct rule_set *tracer_rules(const struct tracer *tracer);
struct cpu_stats *tracer_cpu_stats(const struct tracer *tracer, int *cpu_count);
/* The sum over all CPUs of a 64-bit counter of struct cpu_stats. */
#define tracer_total(tracer, counter) tracer_total_at(tracer, offsetof(struct cpu_stats, counter))
uint64_t tracer_total_at(const struct tracer *tracer, size_t offset);

int tracer_events_fd(const struct tracer *tracer);
int tracer_notices_fd(const struct tracer *tracer);
int tracer_uprobe_fd(const struct tracer *tracer, bool multi);
bool tracer_uses_multi(const struct tracer *tracer);
