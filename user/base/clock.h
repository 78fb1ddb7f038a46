/* Time, always in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

uint64_t clock_read_ns(clockid_t clock);

/* CLOCK_MONOTONIC, which is also the clock of bpf_ktime_get_ns(). */
uint64_t clock_now_ns(void);
