/* The user behind sudo, who owns the recording and whom a launched command runs as. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False if lockbpf was not made root by sudo. */
bool invoker_ids(uint32_t *uid, uint32_t *gid);
