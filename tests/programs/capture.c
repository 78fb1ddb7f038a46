/* capture SCENARIO [NUMBER]: programs whose lock calls are known exactly. */
#include <alloca.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
static long number;
static volatile long counter;
static atomic_bool stop;

static void expect(int result, int wanted)
{
	if (result != wanted)
		abort();
}

static NOINLINE void take(pthread_mutex_t *lock)
{
	pthread_mutex_lock(lock);
	counter++;
	pthread_mutex_unlock(lock);
	__asm__ volatile("");
}

static void run_threads(int count, void *(*work)(void *))
{
	pthread_t threads[16];

	for (int i = 0; i < count; i++)
		expect(pthread_create(&threads[i], NULL, work, NULL), 0);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void *nest(void *unused)
{
	for (long i = 0; i < number; i++) {
		pthread_mutex_lock(&outer);
		take(&inner);
		pthread_mutex_unlock(&outer);
	}
	return unused;
}

static void flat_out(void)
{
	run_threads(4, nest);
	expect(counter == 4 * number, 1);
}

static void once(void)
{
	nest(NULL);
}

static void *exec_once(void *unused)
{
	execl("/proc/self/exe", "capture", "once", "1000", NULL);
	return unused;
}

/* 52 children, and the program itself after an exec from a second thread: 1000 calls each. */
static void family(void)
{
	char *const words[] = { "capture", "once", "1000", NULL };
	int status;
	pid_t pid;

	number = 1000;
	for (int i = 0; i < 50; i++) {
		if (fork())
			continue;
		if (i % 2)
			exec_once(NULL);
		once();
		_exit(0);
	}
	expect(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, words, environ), 0);
	expect(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, words, environ), 0);
	while (wait(&status) > 0)
		expect(status, 0);
	run_threads(1, exec_once);
}

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, robust, inherit;
static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t adaptive = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;
static mtx_t c11;
static const struct timespec past = { 1, 0 };

static void *fail_at_everything(void *unused)
{
	expect(pthread_mutex_trylock(&plain), EBUSY);
	expect(pthread_mutex_timedlock(&plain, &past), ETIMEDOUT);
	expect(pthread_mutex_clocklock(&plain, CLOCK_MONOTONIC, &past), ETIMEDOUT);
	expect(pthread_rwlock_tryrdlock(&rwlock), EBUSY);
	expect(pthread_rwlock_trywrlock(&rwlock), EBUSY);
	expect(pthread_rwlock_timedrdlock(&rwlock, &past), ETIMEDOUT);
	expect(pthread_rwlock_timedwrlock(&rwlock, &past), ETIMEDOUT);
	expect(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &past), ETIMEDOUT);
	expect(pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC, &past), ETIMEDOUT);
	expect(pthread_spin_trylock(&spin), EBUSY);
	expect(mtx_trylock(&c11), thrd_busy);
	return unused;
}

#define PAIR(lock, unlock) (expect(lock, 0), expect(unlock, 0))

static void every_function(void)
{
	pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
	pthread_mutexattr_t kind;

	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&inherit, &kind);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&robust, &kind);
	pthread_spin_init(&spin, 0);
	mtx_init(&c11, mtx_timed);

	PAIR(pthread_mutex_trylock(&plain), pthread_mutex_unlock(&plain));
	PAIR(pthread_mutex_timedlock(&plain, &past), pthread_mutex_unlock(&plain));
	PAIR(pthread_mutex_clocklock(&plain, CLOCK_MONOTONIC, &past), pthread_mutex_unlock(&plain));
	PAIR(pthread_mutex_trylock(&robust), pthread_mutex_unlock(&robust));
	PAIR(pthread_mutex_trylock(&inherit), pthread_mutex_unlock(&inherit));
	take(&robust);
	take(&inherit);
	take(&adaptive);
	PAIR(pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
	PAIR(pthread_rwlock_tryrdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
	PAIR(pthread_rwlock_trywrlock(&rwlock), pthread_rwlock_unlock(&rwlock));
	PAIR(pthread_rwlock_timedrdlock(&rwlock, &past), pthread_rwlock_unlock(&rwlock));
	PAIR(pthread_rwlock_timedwrlock(&rwlock, &past), pthread_rwlock_unlock(&rwlock));
	PAIR(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &past),
	     pthread_rwlock_unlock(&rwlock));
	PAIR(pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC, &past),
	     pthread_rwlock_unlock(&rwlock));
	PAIR(pthread_spin_trylock(&spin), pthread_spin_unlock(&spin));
	PAIR(mtx_timedlock(&c11, &past), mtx_unlock(&c11));

	pthread_mutex_lock(&recursive);
	PAIR(pthread_mutex_trylock(&recursive), pthread_mutex_unlock(&recursive));
	pthread_mutex_unlock(&recursive);
	pthread_mutex_lock(&checked);
	expect(pthread_mutex_lock(&checked), EDEADLK);
	expect(pthread_mutex_trylock(&checked), EBUSY);
	expect(pthread_cond_timedwait(&condition, &checked, &past), ETIMEDOUT);
	expect(pthread_cond_clockwait(&condition, &checked, CLOCK_MONOTONIC, &past), ETIMEDOUT);
	pthread_mutex_unlock(&checked);

	pthread_mutex_lock(&plain);
	pthread_rwlock_wrlock(&rwlock);
	pthread_spin_lock(&spin);
	mtx_lock(&c11);
	run_threads(1, fail_at_everything);
	mtx_unlock(&c11);
	pthread_spin_unlock(&spin);
	pthread_rwlock_unlock(&rwlock);
	pthread_mutex_unlock(&plain);
	pthread_spin_destroy(&spin);
	mtx_destroy(&c11);
}

static void *spin_hard(void *unused)
{
	for (long i = 0; i < number; i++) {
		pthread_spin_lock(&spin);
		counter++;
		pthread_spin_unlock(&spin);
	}
	return unused;
}

static void spinning(void)
{
	pthread_spin_init(&spin, 0);
	run_threads(2, spin_hard);
}

static NOINLINE void recurse(long depth)
{
	if (depth)
		recurse(depth - 1);
	else
		take(&inner);
	counter++;
}

static NOINLINE void with_alloca(void)
{
	volatile char *bytes = alloca(counter % 64 + 100);

	bytes[0] = 0;
	recurse(number);
	counter += bytes[0];
}

static NOINLINE void realigned(int size)
{
	volatile char aligned[64] __attribute__((aligned(64))), *bytes = alloca(size);

	aligned[0] = bytes[0] = 0;
	with_alloca();
	counter += aligned[0];
}

static NOINLINE void with_untouched_pages(void)
{
	volatile char unused[40000];

	unused[0] = 0;
	realigned(counter % 8 + 8);
	counter += unused[0];
}

static void on_signal(int signal)
{
	with_untouched_pages();
	counter += signal;
}

/* The pauses let the loader teach the kernel the rules, so that both of them walk this stack. */
static NOINLINE void odd_frames(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	for (int i = 0; i < 20; i++) {
		raise(SIGUSR1);
		usleep(5000);
	}
}

static void *until_stopped(void *unused)
{
	long mine = 0;

	for (; !stop; mine++) {
		pthread_mutex_lock(&outer);
		take(&inner);
		pthread_mutex_unlock(&outer);
		if (number)
			usleep(number);
	}
	pthread_mutex_lock(&inner);
	counter -= mine;
	pthread_mutex_unlock(&inner);
	return unused;
}

/* Two threads lock, NUMBER microseconds apart, until a line comes. Fails if a count is wrong. */
static void serve(void)
{
	pthread_t threads[2];

	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_create(&threads[i], NULL, until_stopped, NULL);
	say_ready();
	getchar();
	stop = 1;
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	expect(counter, 0);
}

/* A shorter sleep can be over before the thread has left its CPU, and then nobody waits. */
#define STORM_US 20

static atomic_long waited_ns;

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *storm_thread(void *unused)
{
	for (long end_ns = now_ns() + number * 1000000, asked_ns; (asked_ns = now_ns()) < end_ns;) {
		pthread_mutex_lock(&outer);
		waited_ns += now_ns() - asked_ns;
		usleep(STORM_US);
		pthread_mutex_unlock(&outer);
		usleep(STORM_US);
	}
	return unused;
}

/* Many short waits, for NUMBER milliseconds. Prints their total on standard error. */
static void storm(void)
{
	/* On a busy machine they would be few and long. */
	setpriority(PRIO_PROCESS, 0, -20);
	prctl(PR_SET_TIMERSLACK, 1);
	run_threads(4, storm_thread);
	fprintf(stderr, "waited %ld\n", (long)waited_ns);
}

/* Any system call but these kills it, as would the one that a return probe makes. */
static void sandboxed(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	expect(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	expect(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ COUNT(filter), filter }),
	       0);
	once();
	PAIR(pthread_rwlock_tryrdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
	_exit(0);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenarios[] = {
		{ "flat-out", flat_out },     { "once", once },		{ "family", family },
		{ "every", every_function },  { "spinning", spinning }, { "serve", serve },
		{ "odd-frames", odd_frames }, { "storm", storm },	{ "sandboxed", sandboxed },
	};

	number = argc > 2 ? atol(argv[2]) : 0;
	for (size_t i = 0; argc > 1 && i < COUNT(scenarios); i++) {
		if (!strcmp(argv[1], scenarios[i].name)) {
			scenarios[i].run();
			return 0;
		}
	}
	return 2;
}
