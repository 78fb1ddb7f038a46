/*
 * Tells CPython's idle waits from waits for a threading.Lock.
 *
 * A Condition, and so a Queue or an Event, has its waiter take a fresh lock twice; a join takes the
 * lock that the other thread holds for life. From outside, the first is a thread that has
 * deadlocked with itself and the second a long hold. Only the Python function that waits can tell,
 * and it must be read during the wait: by the kernel as one begins, and by the loader for those
 * under way.
 *
 * Every step must find what it expects, down to the futex and the names. So another version or
 * another program gives "unknown", and no layout needs to be chosen beforehand.
 *
 * The includer defines python_read(), which fetches bytes of the target's memory.
 */
#pragma once

#include "wire.h"

/* The interpreter keeps each thread's state under a pthread key, and is among the first to ask. */
#define PYTHON_KEYS 8
#define GLIBC_KEYS_OFFSET 0x310 /* in a thread's control block */

/* The same in each of the layouts below. */
#define PYTHON_STRING_LENGTH 16
#define PYTHON_LOCK_SEMAPHORE 16

/* Offsets in the interpreter's structures. */
struct python_layout {
	__u16 thread_id, frame; /* in a PyThreadState */
	__s16 current_frame;	/* if not negative, `frame` is a _PyCFrame, which has it here */
	__u16 code, locals;	/* in a frame */
	__u16 file, name;	/* in a PyCodeObject */
	__u16 text;		/* in an ASCII string */
};

static const struct python_layout python_layouts[] = {
	{ 176, 24, -1, 32, 360, 104, 112, 48 }, /* 3.8 and 3.9 */
	{ 176, 24, -1, 32, 352, 104, 112, 48 }, /* 3.10 */
	{ 152, 56, 8, 32, 72, 112, 120, 48 },	/* 3.11 */
	{ 136, 56, 0, 0, 72, 112, 120, 40 },	/* 3.12 */
};

#define PYTHON_LAYOUTS (sizeof(python_layouts) / sizeof(*python_layouts))

static inline bool python_read(void *memory, __u64 address, void *bytes, __u32 size);

/* 0 if it cannot be read. */
static __always_inline __u64 python_word(void *memory, __u64 address)
{
	__u64 word;

	return python_read(memory, address, &word, sizeof(word)) ? word : 0;
}

#define PYTHON_TEXT_WORDS 3

union python_text {
	char bytes[PYTHON_TEXT_WORDS * 8];
	__u64 words[PYTHON_TEXT_WORDS];
};

static __always_inline bool python_text_is(void *memory, __u64 address, union python_text wanted,
					   __u32 size)
{
	union python_text found = {};
	__u64 difference = 0;

	if (!python_read(memory, address, &found, size))
		return false;
	for (int i = 0; i < PYTHON_TEXT_WORDS; i++)
		difference |= found.words[i] ^ wanted.words[i];
	return !difference;
}

#define PYTHON_TEXT(literal) (union python_text){ literal }, sizeof(literal)
#define PYTHON_THREADING "/threading.py"

static __always_inline bool python_is_threading(void *memory, const struct python_layout *layout,
						__u64 code)
{
	__u64 file = python_word(memory, code + layout->file);
	__u64 end = file + layout->text + python_word(memory, file + PYTHON_STRING_LENGTH) + 1;

	return python_text_is(memory, end - sizeof(PYTHON_THREADING),
			      PYTHON_TEXT(PYTHON_THREADING));
}

/*
 * The functions that idle take real locks too, as when wait() retakes an RLock. The one that they
 * idle on is their third or fourth local variable, which a real one never is.
 */
static __always_inline bool python_is_local(void *memory, const struct python_layout *layout,
					    __u64 frame, __u64 futex)
{
	__u64 locals[4];

	return python_read(memory, frame + layout->locals, locals, sizeof(locals)) &&
	       (python_word(memory, locals[2] + PYTHON_LOCK_SEMAPHORE) == futex ||
		python_word(memory, locals[3] + PYTHON_LOCK_SEMAPHORE) == futex);
}

static __always_inline enum python_wait
python_frame_wait(void *memory, const struct python_layout *layout, __u64 frame, __u64 futex)
{
	__u64 code = python_word(memory, frame + layout->code);
	__u64 name = python_word(memory, code + layout->name) + layout->text;

	if (!python_is_threading(memory, layout, code))
		return PYTHON_WAIT_UNKNOWN;
	/* These are a Condition's, and take the lock that it was made with. */
	if (python_text_is(memory, name, PYTHON_TEXT("__enter__")) ||
	    python_text_is(memory, name, PYTHON_TEXT("_acquire_restore")))
		return PYTHON_WAIT_LOCK;
	if ((python_text_is(memory, name, PYTHON_TEXT("wait")) ||
	     python_text_is(memory, name, PYTHON_TEXT("_wait_for_tstate_lock")) ||
	     python_text_is(memory, name, PYTHON_TEXT("_shutdown"))) &&
	    python_is_local(memory, layout, frame, futex))
		return PYTHON_WAIT_IDLE;
	return PYTHON_WAIT_UNKNOWN;
}

static __always_inline bool python_state_fits(void *memory, const struct python_layout *layout,
					      __u64 state, __u64 control_block)
{
	return python_word(memory, state + layout->thread_id) == control_block;
}

/* The PyThreadState of the thread that has @control_block, or 0. */
static __always_inline __u64 python_find_state(void *memory, __u64 control_block)
{
	struct {
		__u64 generation, value;
	} keys[PYTHON_KEYS];

	if (!python_read(memory, control_block + GLIBC_KEYS_OFFSET, keys, sizeof(keys)))
		return 0;
	for (int key = 0; key < PYTHON_KEYS; key++) {
		for (__u32 i = 0; keys[key].value && i < PYTHON_LAYOUTS; i++) {
			if (python_state_fits(memory, &python_layouts[i], keys[key].value,
					      control_block))
				return keys[key].value;
		}
	}
	return 0;
}

/* Why the thread that has @state sleeps on @futex. */
static __always_inline enum python_wait python_state_wait(void *memory, __u64 state,
							  __u64 control_block, __u64 futex)
{
	enum python_wait found = PYTHON_WAIT_UNKNOWN;

	for (__u32 i = 0; state && !found && i < PYTHON_LAYOUTS; i++) {
		const struct python_layout *layout = &python_layouts[i];
		__u64 frame;

		if (!python_state_fits(memory, layout, state, control_block))
			continue;
		frame = python_word(memory, state + layout->frame);
		if (layout->current_frame >= 0)
			frame = python_word(memory, frame + layout->current_frame);
		found = python_frame_wait(memory, layout, frame, futex);
	}
	return found;
}

/* Spares most other waits any reading. A lock is a sem_t from malloc, which counts its waiters. */
static __always_inline bool python_may_wait(const struct wire_wait *wait)
{
	return !wait->sleep.futex_value && wait->sleep.futex % 16 == 0 && wait->words[1];
}
