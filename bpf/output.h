/* The ways out to the loader. Whatever does not fit is counted. */
#pragma once

#include "wire.h"

struct controls controls;

/* By CPU. The loader sets the size. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} events SEC(".maps");

/* Samples may fill six eighths and stacks seven, so that there is room for what matters more. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, NOTICES_BYTES);
} notices SEC(".maps");

/* By CPU. The loader sets the size, and maps it. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct cpu_stats);
} stats SEC(".maps");

static __always_inline struct cpu_stats *this_cpu_stats(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&stats, &cpu);
}

static __always_inline void count_loss(__u32 count, __u64 since_ns)
{
	struct cpu_stats *cpu = this_cpu_stats();

	if (!cpu)
		return;
	if (!cpu->first_loss_ns || since_ns < cpu->first_loss_ns)
		cpu->first_loss_ns = since_ns;
	__sync_fetch_and_add(&cpu->lost_events, count);
}

static __always_inline bool event_send(void *ctx, void *record, __u64 size)
{
	return !bpf_perf_event_output(ctx, &events, BPF_F_CURRENT_CPU, record, size);
}

static __always_inline bool notices_filled_under(__u64 eighths)
{
	return bpf_ringbuf_query(&notices, BPF_RB_AVAIL_DATA) < NOTICES_BYTES / 8 * eighths;
}
