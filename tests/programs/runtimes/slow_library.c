/* Takes a while to load, during which dlopen() holds its lock. */
#include "runtimes/contend.h"

static __attribute__((constructor)) void load_slowly(void)
{
	usleep(HOLD_US);
}
