/*
 * What the files that turn probe hits into events share. calls.c reads a hit, and keeps the state
 * below; lock_calls.c, wrapped.c and span_calls.c each say what it means to them.
 */
#pragma once

#include "capture/stacks.h"

struct hit {
	struct session *session;
	struct traced_thread *thread;
	const struct wire_call *call;
	const struct probe_site *site;
	const struct lock_function *function; /* the site's */
	const struct walked *walked;	      /* at an entry; may be NULL */
	bool inside;			      /* it is part of the thread's open call */
};

/* Whether the stack @walked, which may be NULL, is of a call that will return to that address. */
bool calls_pass_through(const struct walked *walked, uint64_t return_address);

/* lock_calls.c */
void lock_call_enter(const struct hit *hit);
void lock_call_leave(const struct hit *hit);
/* The thread's last call has turned out to have failed. */
void lock_call_failed(struct session *session, struct traced_thread *thread, uint64_t address);
/* The open call has gone without returning. Unless that is @explained, a fiber may return to it. */
void lock_call_abandon(struct session *session, struct traced_thread *thread, bool explained);

/* span_calls.c */
void span_call_enter(const struct hit *hit);
void span_call_leave(const struct hit *hit);
/* Every frame up to the hit's is gone. */
void span_call_unwind(const struct hit *hit);
