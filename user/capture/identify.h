/* Which lock a sleeping thread waits for: its stack's class, joined with what the address is. */
#pragma once

#include "capture/session.h"

/* For a wait as it begins. One that cannot be told is a LOCK_FUTEX. */
void identify_wait(struct session *session, struct traced_thread *thread,
		   const struct wire_sleep *sleep, struct waited *waited);
/* For a holder's sleep, which is over, and may have been identified before. */
void identify_past_sleep(struct session *session, struct traced_thread *thread,
			 const struct wire_sleep *sleep, struct waited *waited);
