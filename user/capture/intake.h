/* Reading what the kernel and the governor have sent, into the queue. */
#pragma once

#include "capture/session.h"

int intake_open(struct session *session, uint64_t ring_bytes, struct error *err);
void intake_close(struct session *session);

/* Without @events the perf rings are left to fill, and the kernel counts what is lost. */
void intake_read(struct session *session, bool events);
/* Reads at least all that had been sent before the call. */
void intake_catch_up(struct session *session);
int intake_snapshot(struct session *session, struct error *err);
