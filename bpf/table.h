/*
 * A table of threads, by the kernel's own tid.
 *
 * A look-up in a BPF hash takes calls and cache misses. So a thread has a seat in an array if the
 * one for its tid is free, and only the others are in a hash. One load tells where a thread is, and
 * mostly that an untraced one is nowhere.
 *
 * Task storage would free itself, but before Linux 6.2 every look-up on a CPU fails while a thread
 * that was preempted inside one waits there to run again.
 */
#pragma once

#include "wire.h"

#define SEATS 512
#define SEAT_BEING_CLEARED (~0U)

struct seat {
	__u32 tid;	/* 0 if it is free */
	__u32 standing; /* how many threads in the hash found it taken */
};

/* Zeros for new entries, which are too large for the BPF stack. */
static __u64 zeros[512];

#define DEFINE_TABLE(name, entry, capacity)                                                        \
	_Static_assert(sizeof(entry) <= sizeof(zeros), "new entries are copied from zeros");       \
	static struct seat name##_seats[SEATS];                                                    \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);                                                  \
		__uint(max_entries, SEATS);                                                        \
		__type(key, __u32);                                                                \
		__type(value, entry);                                                              \
	} name##_array SEC(".maps");                                                               \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_HASH);                                                   \
		__uint(map_flags, BPF_F_NO_PREALLOC);                                              \
		__uint(max_entries, capacity);                                                     \
		__type(key, __u32);                                                                \
		__type(value, entry);                                                              \
	} name##_hash SEC(".maps")

/* The first three arguments of the functions below. */
#define TABLE(name) name##_seats, &name##_array, &name##_hash

static __always_inline void *table_find(const struct seat *seats, void *array, void *hash,
					__u32 tid)
{
	const struct seat *seat = &seats[tid % SEATS];
	__u32 index = tid % SEATS;
	void *entry;

	if (!tid) /* the idle task */
		return NULL;
	if (seat->tid != tid)
		return seat->standing ? bpf_map_lookup_elem(hash, &tid) : NULL;
	entry = bpf_map_lookup_elem(array, &index);
	/* Or clang makes one call of the two, which the kernel then cannot inline. */
	barrier_var(entry);
	return entry;
}

/* Returns the thread's entry, zeroed if it is new, or NULL if the table is full. */
static __always_inline void *table_add(struct seat *seats, void *array, void *hash, __u32 tid)
{
	struct seat *seat = &seats[tid % SEATS];
	__u32 holder = __sync_val_compare_and_swap(&seat->tid, 0, SEAT_BEING_CLEARED);
	__u32 index = tid % SEATS;

	if (!holder) {
		bpf_map_update_elem(array, &index, zeros, BPF_ANY);
		seat->tid = tid;
	} else if (holder != tid && !bpf_map_update_elem(hash, &tid, zeros, BPF_NOEXIST)) {
		__sync_fetch_and_add(&seat->standing, 1);
	}
	return table_find(seats, array, hash, tid);
}

static __always_inline void table_remove(struct seat *seats, void *array, void *hash, __u32 tid)
{
	struct seat *seat = &seats[tid % SEATS];

	__sync_val_compare_and_swap(&seat->tid, tid, 0);
	if (seat->standing && !bpf_map_delete_elem(hash, &tid))
		__sync_fetch_and_add(&seat->standing, -1);
}
