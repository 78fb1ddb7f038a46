/* Lock functions that the compiler has changed. The order is always plain, then the other lock. */
#include <pthread.h>

#define ALWAYS static inline __attribute__((always_inline))
#define NEVER static __attribute__((noinline))

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER;
static int only_lock, some_lock;

/* Every call has the same argument, so the compiler drops it. */
NEVER void clone_take(int *lock)
{
	while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
		;
}

NEVER void clone_drop(int *lock)
{
	__atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

/* NAME() is inlined, and called_NAME() is a real call to it. */
#define TAKE(name)                                                                                 \
	ALWAYS void name(int *lock)                                                                \
	{                                                                                          \
		while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))                             \
			;                                                                          \
	}
#define DROP(name)                                                                                 \
	ALWAYS void name(int *lock)                                                                \
	{                                                                                          \
		__atomic_store_n(lock, 0, __ATOMIC_RELEASE);                                       \
	}
#define CALLED(name) static void (*volatile called_##name)(int *) = name

TAKE(gone_take)
DROP(gone_drop)
TAKE(early_take)
DROP(early_drop)
TAKE(late_take)
DROP(late_drop)
TAKE(both_take)
DROP(both_drop)
CALLED(early_take);
CALLED(early_drop);
CALLED(late_take);
CALLED(late_drop);
CALLED(both_take);
CALLED(both_drop);

NEVER void needs_lock(void)
{
	__asm__ volatile("");
}

NEVER void inlines_take(void)
{
	early_take(&some_lock);
	needs_lock();
	called_early_drop(&some_lock);
}

NEVER void inlines_drop(void)
{
	called_late_take(&some_lock);
	late_drop(&some_lock);
}

NEVER void inlines_both(void)
{
	gone_take(&some_lock);
	gone_drop(&some_lock);
	both_take(&some_lock);
	both_drop(&some_lock);
}

int main(void)
{
	for (int i = 0; i < 3; i++) {
		pthread_mutex_lock(&plain);
		clone_take(&only_lock);
		clone_drop(&only_lock);
		called_early_take(&some_lock);
		called_early_drop(&some_lock);
		called_late_take(&some_lock);
		called_late_drop(&some_lock);
		called_both_take(&some_lock);
		called_both_drop(&some_lock);
		inlines_take();
		inlines_both();
		inlines_drop();
		pthread_mutex_unlock(&plain);
	}
	return 0;
}
