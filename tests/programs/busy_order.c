/*
 * Busy servers, which a default attach can only probe in windows. Each thread takes a hot lock flat
 * out, and two of them also take a and b, in opposite orders. None ever hangs.
 */
#include <stdint.h>

#include "scenario.h"

#define MS UINT64_C(1000000)

static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER, hot[MAX_PARTS];
static int inside;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void serve(void)
{
	LOCK(&hot[part_index]);
	UNLOCK(&hot[part_index]);
}

static void take_pair(void)
{
	if (part_index)
		NEST(&b, &a);
	else
		NEST(&a, &b);
}

/* A hundred times a second. An atomic flag, which no tracer sees, keeps it from hanging. */
static void invert(void)
{
	for (uint64_t due_ns = 0;; serve()) {
		if (now_ns() < due_ns || __atomic_exchange_n(&inside, 1, __ATOMIC_ACQUIRE))
			continue;
		take_pair();
		__atomic_store_n(&inside, 0, __ATOMIC_RELEASE);
		due_ns = now_ns() + 10 * MS;
	}
}

static void invert_under_guard(uint64_t hold_ns)
{
	for (;;) {
		uint64_t end_ns;

		LOCK(&guard);
		end_ns = now_ns() + hold_ns;
		do {
			serve();
			take_pair();
		} while (now_ns() < end_ns);
		UNLOCK(&guard);
		if (hold_ns)
			usleep(100);
	}
}

static void short_guard(void)
{
	invert_under_guard(0);
}

/* Longer than a window, so that most windows see neither end of it. */
static void long_guard(void)
{
	invert_under_guard(70 * MS);
}

static const struct scenario scenarios[] = {
	{ "inversion", ALL_AT_ONCE, { invert, invert } },
	{ "short-guard", ALL_AT_ONCE, { short_guard, short_guard } },
	{ "long-guard", ALL_AT_ONCE, { long_guard, long_guard } },
	{ 0 },
};

int main(int argc, char **argv)
{
	return scenario_main(scenarios, argc, argv);
}
