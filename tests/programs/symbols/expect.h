/* The programs here say what their locks should be called. They must be position-independent. */
#pragma once

#include <stdio.h>

extern const char __ehdr_start[];

/* Prints "VADDR SIZE NAME": every byte of @lock should get the name @name. */
#define EXPECT(lock, name)                                                                         \
	printf("%zx %zu %s\n", (size_t)((const char *)&(lock)-__ehdr_start), sizeof(lock), name)
