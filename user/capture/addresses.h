/* What is known about an address in a target: a cache of fixed size, however many locks there are.
 */
#pragma once

#include "capture/session.h"

enum part_role {
	PART_NONE,
	PART_USED, /* the custom lock's functions take it, or sleep on it */
	PART_CORE, /* it is held for as long as the custom lock is */
};

/* What a lock or a futex is to a custom lock. */
struct lock_part {
	struct lock_ref whole;
	enum part_role role;
};

struct known_address {
	uint64_t process_serial;
	uint64_t address;
	uint32_t epoch;
	/* The lock that is here. It has a kind only if its variable is one of a runtime's. */
	struct lock_ref lock;
	bool has_symbol;
	const char *custom_name; /* of a custom lock that is here, once one has been seen */
	struct lock_part part;
	/* The last classified wait on a futex here, for later ones that come without a stack. */
	bool was_waited;
	struct waited waited;
	/* For a semaphore that may be a lock or a signal. */
	uint32_t turns;	    /* waits in a row by a thread that had just woken another here */
	uint64_t proven_ns; /* when it last showed itself to be a lock */
};

struct known_address *addresses_new(void);

/* @maybe_shared if it may be in memory that other processes map. Valid until the next call. */
struct known_address *addresses_find(struct session *session, struct traced_process *process,
				     uint64_t address, bool maybe_shared);
