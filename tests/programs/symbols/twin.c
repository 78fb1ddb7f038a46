/* A second unit for statics.c, with a static of the same name. */
#include <pthread.h>

#include "expect.h"

static pthread_mutex_t twin;

void expect_twins(void)
{
	EXPECT(twin, "twin@twin.c");
}
