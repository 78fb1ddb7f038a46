/* What is known about an address in a target: a cache of fixed size, however many locks there are.
 */
#pragma once

#include "capture/session.h"

struct known_address {
	uint64_t process_serial;
	uint64_t address;
	uint32_t epoch;
	struct lock_ref lock; /* the lock that starts here; its kind is not set */
	/* The last classified wait on a futex here, for later ones that come without a stack. */
	bool was_waited;
	struct waited waited;
};

struct known_address *addresses_new(void);

/* @maybe_shared if it may be in memory that other processes map. Valid until the next call. */
struct known_address *addresses_find(struct session *session, struct traced_process *process,
				     uint64_t address, bool maybe_shared);
