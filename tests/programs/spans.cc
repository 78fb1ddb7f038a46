// `spans SCENARIO`: calls that end in every way. The last line of stderr is the program's own
// account.
#include <chrono>
#include <csetjmp>
#include <cstdio>
#include <map>
#include <mutex>
#include <pthread.h>
#include <semaphore.h>
#include <string>
#include <thread>
#include <unistd.h>

#include "asleep.h"

// The compiler neither inlines nor clones a function that another file might replace.
#define WHOLE extern "C" __attribute__((weak))
#define NO_TAIL_CALL() __asm__ volatile("")

// A call sleeps for INSIDE_US; after it has gone the thread sleeps for AFTER_US.
constexpr int INSIDE_US = 5000, AFTER_US = 50000, REQUESTS = 20;

static long now_ns()
{
	return std::chrono::steady_clock::now().time_since_epoch().count();
}

static std::mutex table_lock;
static sem_t held, served;
// Each time is taken from within and from without, so that the true one lies between the two.
static long asleep_ns, locking_ns, inside_ns, outside_ns;

WHOLE void handle_request()
{
	const long start_ns = now_ns();

	table_lock.lock();
	locking_ns += now_ns() - start_ns;
	table_lock.unlock();
	usleep(INSIDE_US);
	inside_ns += now_ns() - start_ns;
}

static void requests()
{
	std::thread hog([] {
		for (int i = 0; i < REQUESTS; i++) {
			table_lock.lock();
			sem_post(&held);
			await_sleep_on(&table_lock, getpid());
			asleep_ns -= now_ns();
			usleep(2 * INSIDE_US);
			asleep_ns += now_ns();
			table_lock.unlock();
			sem_wait(&served);
		}
	});

	for (int i = 0; i < REQUESTS; i++) {
		sem_wait(&held);
		outside_ns -= now_ns();
		handle_request();
		outside_ns += now_ns();
		sem_post(&served);
	}
	hog.join();
	fprintf(stderr, "%d %ld %ld %ld %ld\n", REQUESTS, asleep_ns, locking_ns, inside_ns,
		outside_ns);
}

WHOLE void rest()
{
	usleep(INSIDE_US);
	NO_TAIL_CALL();
}

WHOLE void to_local()
{
	rest();
}

WHOLE void to_span()
{
	to_local();
}

WHOLE void to_library()
{
	usleep(INSIDE_US);
}

WHOLE void to_pointer(void (*function)())
{
	function();
}

// Jumps to rest() if its argument is not 0; otherwise it calls rest().
extern "C" void maybe_to_local(int jump);
__asm__(".pushsection .text; .type maybe_to_local, @function; maybe_to_local: .cfi_startproc;"
	"test %edi, %edi; jne rest; push %rax; .cfi_adjust_cfa_offset 8; call rest; pop %rax;"
	".cfi_adjust_cfa_offset -8; ret; .cfi_endproc; .size maybe_to_local, . - maybe_to_local;"
	".popsection");

static void tails()
{
	to_span();
	to_library();
	maybe_to_local(0);
	maybe_to_local(1);
	to_pointer(rest);
	rest();
	usleep(AFTER_US);
}

#ifndef RECURSIVE
#define RECURSIVE __attribute__((noinline))
#endif

WHOLE RECURSIVE void descend(int depth, void (*at_bottom)())
{
	if (depth)
		descend(depth - 1, at_bottom);
	else
		at_bottom();
	NO_TAIL_CALL();
}

WHOLE void afterwards()
{
}

static void recursion()
{
	descend(199, rest);
	usleep(AFTER_US);
	afterwards();
}

static void throws()
{
	try {
		descend(2, [] {
			rest();
			throw 1;
		});
	} catch (int) {
		usleep(AFTER_US);
	}
	afterwards();
}

static void jumps()
{
	static jmp_buf out;

	if (!setjmp(out))
		descend(2, [] {
			rest();
			longjmp(out, 1);
		});
	usleep(AFTER_US);
	afterwards();
}

static void cancels()
{
	static bool is_destroyed;
	struct Witness {
		~Witness()
		{
			is_destroyed = true;
		}
	};

	std::thread([] {
		const Witness witness;

		descend(2, [] {
			rest();
			pthread_cancel(pthread_self());
			pause();
		});
	}).join();
	usleep(AFTER_US);
	afterwards();
	exit(!is_destroyed);
}

// Waits for a line inside three calls, and for another inside one.
static void in_flight()
{
	descend(2, [] {
		puts("ready");
		fflush(stdout);
		getchar();
	});
	descend(0, [] {
		puts("done");
		fflush(stdout);
		getchar();
	});
}

static void endless()
{
	puts("ready");
	fflush(stdout);
	for (;;)
		descend(5, afterwards);
}

int main(int, char **argv)
{
	const std::map<std::string, void (*)()> scenarios = {
		{ "requests", requests },   { "tails", tails },	    { "recursion", recursion },
		{ "throws", throws },	    { "jumps", jumps },	    { "cancels", cancels },
		{ "in-flight", in_flight }, { "endless", endless },
	};

	sem_init(&held, 0, 0);
	sem_init(&served, 0, 0);
	scenarios.at(argv[1])();
}
