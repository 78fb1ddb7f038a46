/* glibc's x86-64 locks in memory. Static initialisers make these layouts part of its ABI. */
#pragma once

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#define MUTEX_TYPE_MASK 3
#define MUTEX_RECURSIVE 1
#define MUTEX_ERRORCHECK 2
#define MUTEX_ROBUST 16
#define MUTEX_INHERIT 32
#define MUTEX_PROCESS_SHARED 128
#define MUTEX_WORD_TID_MASK 0x3fffffff

struct glibc_mutex {
	__u32 word; /* the futex */
	__u32 count;
	__u32 owner;
	__u32 users;
	__u32 kind;
};

/* Where the word holds the tid, it is right even while `owner` says "inconsistent". */
static inline __u32 glibc_mutex_owner(const struct glibc_mutex *mutex)
{
	if (mutex->kind & (MUTEX_ROBUST | MUTEX_INHERIT))
		return mutex->word & MUTEX_WORD_TID_MASK;
	return mutex->owner;
}

/* PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP; glibc ignores the other writer preference. */
#define RWLOCK_PREFER_WRITER 2

struct glibc_rwlock {
	__u32 readers;
	__u32 writers;
	__u32 phase_futex;
	__u32 writers_futex;
	__u32 unused[2];
	__u32 writer;
	__u32 process_shared;
	__u32 unused_too[4];
	__u32 preference;
};
