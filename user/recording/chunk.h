/*
 * The bytes of a recording, as docs/recording-format.md gives them: what the writer and the reader
 * must agree on. Private to this directory and its tests.
 */
#pragma once

#include <stdint.h>
#include <zlib.h>

#include "recording/event.h"

#define RECORDING_MAGIC "\211LOCKBPF"
#define RECORDING_VERSION 1
#define CHUNK_MARKER "\211CHK"

#define CHUNK_MAX_PART_SIZE (64 << 20)
#define CHUNK_MAX_SHAPES 32768
#define CHUNK_MAX_STRING_SIZE 16384
#define VARINT_MAX_SIZE 10

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are written as they are");

struct file_header {
	char magic[8];
	uint32_t version;
	uint32_t crc;
};
_Static_assert(sizeof(struct file_header) == 16, "no padding");

/* Followed by the packed records, then the deltas. */
struct chunk_header {
	char marker[4];
	uint32_t recording_id;
	uint64_t first_event; /* how many events come before this chunk */
	uint32_t event_count;
	uint32_t records_size;
	uint32_t packed_size;
	uint32_t deltas_size;
	uint32_t body_crc;
	uint32_t crc;
};
_Static_assert(sizeof(struct chunk_header) == 40, "no padding");

/* What a header's last field, crc, should be. */
#define header_crc(header)                                                                         \
	((uint32_t)crc32(0, (const Bytef *)(header), sizeof(*(header)) - sizeof(uint32_t)))

/* A record starts with a token: one of these, or from 1 << TOKEN_SHAPE_SHIFT on, an event. */
enum record_tag {
	RECORD_STRING,
	RECORD_MODULE,
	RECORD_FRAME,
	RECORD_STACK,
	RECORD_SHAPE,
	RECORD_INFO,
};
/* The records before this one add entries to a table of their own, numbered from 1. */
#define RECORD_TABLE_COUNT RECORD_INFO

#define TOKEN_LOCK_MASK 7 /* below LOCK_AS_SHAPE: an age in the thread's lock history */
#define LOCK_AS_SHAPE 6	  /* the lock of the last event that had this shape */
#define LOCK_BY_DELTA 7	  /* that lock plus a delta */
#define TOKEN_HAS_TID 8
#define TOKEN_HAS_EXTRAS 16
#define TOKEN_SHAPE_SHIFT 5

/* The last locks that a thread used: most events repeat one, as a release repeats its acquire. */
struct lock_history {
	uint64_t locks[8];
	unsigned int newest;
};

/* What an event is coded against. All zero at the start of a chunk. */
struct chunk_context {
	uint64_t time_ns;
	uint32_t tid;
	struct lock_history histories[256]; /* by tid; threads that collide only compress worse */
};

static inline struct lock_history *lock_history_of(struct chunk_context *context, uint32_t tid)
{
	return &context->histories[tid % 256];
}

static inline uint64_t lock_history_get(const struct lock_history *history, unsigned int age)
{
	return history->locks[(history->newest - age) % 8];
}

static inline void lock_history_add(struct lock_history *history, uint64_t lock)
{
	if (lock != lock_history_get(history, 0))
		history->locks[++history->newest % 8] = lock;
}
