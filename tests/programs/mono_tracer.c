/*
 * Prints a lock trace in Mono's format, with real return addresses: it takes DomainLock under
 * MarshalLock, which breaks Mono's hierarchy, and then releases them in order.
 */
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>

#define FUNCTION __attribute__((noinline)) void

enum {
	ACQUIRED = 3,
	RELEASED = 4
};
enum {
	DOMAIN = 3,
	MARSHAL = 8
};

static char locks[MARSHAL + 1];

FUNCTION add_record(int record, int kind)
{
	void *frames[6] = { 0 };

	backtrace(frames, 6);
	printf("%lx,%d,%d,%p", pthread_self(), record, kind, (void *)&locks[kind]);
	for (int i = 1; i < 6; i++)
		printf(",%p", frames[i]);
	putchar('\n');
}

FUNCTION mono_locks_lock_acquired(int kind)
{
	add_record(ACQUIRED, kind);
}

FUNCTION mono_locks_lock_released(int kind)
{
	add_record(RELEASED, kind);
}

static inline __attribute__((always_inline)) void mono_domain_lock(void)
{
	mono_locks_lock_acquired(DOMAIN);
}

FUNCTION create_domain(void)
{
	mono_domain_lock();
	mono_locks_lock_released(DOMAIN);
}

FUNCTION emit_wrapper(void)
{
	mono_locks_lock_acquired(MARSHAL);
	create_domain();
	mono_locks_lock_released(MARSHAL);
}

int main(void)
{
	emit_wrapper();
	return 0;
}
