#include "locks.h"

#include <linux/futex.h>
#include <sched.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The compiler neither inlines nor clones a function that another file might replace. */
#define WHOLE __attribute__((weak))
#define NO_TAIL_CALL() __asm__ volatile("")

WHOLE bool spin_try(struct gadget *lock)
{
	return !__atomic_exchange_n(&lock->word, 1, __ATOMIC_ACQUIRE);
}

WHOLE void spin_take(struct gadget *lock)
{
	while (!spin_try(lock))
		sched_yield();
}

WHOLE void spin_drop(struct gadget *lock)
{
	__atomic_store_n(&lock->word, 0, __ATOMIC_RELEASE);
}

/* Each starts with an instruction that the kernel does not probe. */
#define ASSEMBLY(name, code)                                                                       \
	__asm__(".pushsection .text; .globl " name "; .type " name ", @function; " name            \
		": .cfi_startproc; " code "; .cfi_endproc; .size " name ", . - " name              \
		"; .popsection")

_Static_assert(offsetof(struct gadget, word) == 40, "the assembly below knows it");
ASSEMBLY("atomic_take", "1: lock btsl $0, 40(%rdi); jc 1b; ret");
ASSEMBLY("atomic_try", "lock btsl $0, 40(%rdi); setnc %al; ret");

WHOLE void atomic_drop(struct gadget *lock)
{
	__atomic_fetch_and(&lock->word, 0, __ATOMIC_RELEASE);
}

/* Its exits cannot be found. */
ASSEMBLY("murky_try", "xor %eax, %eax; ret; .byte 0x48, 0x31, 0xc0");
ASSEMBLY("murky_drop", "vzeroupper; movl $0, 40(%rdi); ret");

WHOLE bool futex_try(struct gadget *lock)
{
	return __sync_bool_compare_and_swap(&lock->word, 0, 1);
}

WHOLE void futex_take(struct gadget *lock)
{
	while (__atomic_exchange_n(&lock->word, 2, __ATOMIC_ACQUIRE))
		syscall(SYS_futex, &lock->word, FUTEX_WAIT_PRIVATE, 2, NULL);
}

WHOLE void futex_drop(struct gadget *lock)
{
	if (__atomic_exchange_n(&lock->word, 0, __ATOMIC_RELEASE) == 2)
		syscall(SYS_futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}

WHOLE int jumping_try_errno(struct gadget *lock)
{
	return pthread_mutex_trylock(&lock->first);
}

#define WRAPPER(kind, mutex, ending)                                                               \
	WHOLE void kind##_take(struct gadget *lock)                                                \
	{                                                                                          \
		pthread_mutex_lock(mutex);                                                         \
		ending;                                                                            \
	}                                                                                          \
	WHOLE bool kind##_try(struct gadget *lock)                                                 \
	{                                                                                          \
		return !pthread_mutex_trylock(mutex);                                              \
	}                                                                                          \
	WHOLE void kind##_drop(struct gadget *lock)                                                \
	{                                                                                          \
		pthread_mutex_unlock(mutex);                                                       \
		ending;                                                                            \
	}

WRAPPER(jumping, &lock->first, )
WRAPPER(calling, &lock->second, NO_TAIL_CALL())
WRAPPER(pointer, lock->remote, )
WRAPPER(helper, &lock->first, NO_TAIL_CALL())

WHOLE void gate_take(struct gadget *lock)
{
	pthread_mutex_lock(&lock->first);
	while (lock->word)
		pthread_cond_wait(&lock->changed, &lock->first);
	lock->word = 1;
	pthread_mutex_unlock(&lock->first);
}

WHOLE bool gate_try(struct gadget *lock)
{
	pthread_mutex_lock(&lock->first);

	bool was_free = !lock->word;
	lock->word = 1;
	pthread_mutex_unlock(&lock->first);
	return was_free;
}

WHOLE void gate_drop(struct gadget *lock)
{
	pthread_mutex_lock(&lock->first);
	lock->word = 0;
	pthread_cond_signal(&lock->changed);
	pthread_mutex_unlock(&lock->first);
}

/* On another of the config's locks. */
WHOLE void layered_take(struct gadget *lock)
{
	calling_take(lock);
}

WHOLE bool layered_try(struct gadget *lock)
{
	return calling_try(lock);
}

WHOLE void layered_drop(struct gadget *lock)
{
	calling_drop(lock);
	NO_TAIL_CALL();
}

/* By a tail call to a function that the config does not name. */
WHOLE void helped_take(struct gadget *lock)
{
	helper_take(lock);
}

WHOLE bool helped_try(struct gadget *lock)
{
	return helper_try(lock);
}

WHOLE void helped_drop(struct gadget *lock)
{
	helper_drop(lock);
}

/* The word counts readers, and is -1 for a writer. */
WHOLE void read_take(int unused __attribute__((unused)), struct gadget *lock)
{
	int readers;

	do
		readers = __atomic_load_n(&lock->word, __ATOMIC_RELAXED);
	while (readers < 0 || !__sync_bool_compare_and_swap(&lock->word, readers, readers + 1));
}

WHOLE void read_drop(int unused __attribute__((unused)), struct gadget *lock)
{
	__atomic_fetch_sub(&lock->word, 1, __ATOMIC_RELEASE);
}

WHOLE void write_take(int unused __attribute__((unused)), struct gadget *lock)
{
	while (!__sync_bool_compare_and_swap(&lock->word, 0, -1))
		;
}

WHOLE void write_drop(int unused __attribute__((unused)), struct gadget *lock)
{
	__atomic_store_n(&lock->word, 0, __ATOMIC_RELEASE);
}

static pthread_mutex_t loader_mutex;

__attribute__((constructor)) static void loader_init(void)
{
	pthread_mutexattr_t recursive;

	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&loader_mutex, &recursive);
}

WHOLE void loader_take(void)
{
	pthread_mutex_lock(&loader_mutex);
}

WHOLE void loader_drop(void)
{
	pthread_mutex_unlock(&loader_mutex);
}
