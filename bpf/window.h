/* Reading a thread's stack, a piece at a time. */
#pragma once

#include "wire.h"

#define PAGE_SIZE 4096
#define WINDOW_BYTES 1024

/* One bulk read costs about as much as two reads of a word. */
struct window {
	__u64 start;
	__u64 size;
	__u8 bytes[WINDOW_BYTES];
};

static __always_inline bool window_read(struct window *window, __u64 address, __u64 *word)
{
	__u64 offset = address - window->start, size;

	if (offset >= window->size) {
		/* Never across a page: the next may be absent, and a fault is slow. */
		size = PAGE_SIZE - address % PAGE_SIZE;
		if (size > WINDOW_BYTES)
			size = WINDOW_BYTES;
		if (address % 8 || bpf_probe_read_user(window->bytes, size, (void *)address))
			return false;
		window->start = address;
		window->size = size;
		offset = 0;
	}
	*word = *(__u64 *)&window->bytes[offset & (WINDOW_BYTES - 8)];
	return true;
}
