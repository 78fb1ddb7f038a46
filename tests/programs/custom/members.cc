// Locks that are C++ classes: `members SCENARIO`. It fails if a destructor was skipped.
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <ucontext.h>

#define WHOLE __attribute__((noinline))

namespace db
{

class Latch
{
      public:
	WHOLE void lock();
	WHOLE void lock(int patience);
	WHOLE void unlock();
	void (*while_taken)() = nullptr;

      private:
	bool taken = false;
};

void Latch::lock()
{
	while (__atomic_exchange_n(&taken, true, __ATOMIC_ACQUIRE))
		while_taken();
}

void Latch::lock(int patience)
{
	while (taken && patience--)
		std::this_thread::yield();
	lock();
}

void Latch::unlock()
{
	__atomic_store_n(&taken, false, __ATOMIC_RELEASE);
}

} // namespace db

static db::Latch latch;
static std::mutex outer, other;
static int destroyed;

struct Guard {
	WHOLE Guard()
	{
		outer.lock();
	}
	WHOLE ~Guard()
	{
		outer.unlock();
		destroyed++;
	}
};

static void overloads()
{
	latch.lock(3);
	latch.unlock();
	latch.lock();
	latch.unlock();
}

// Were a failed attempt taken for a hold, `other` would seem to be taken under the latch.
static void throws()
{
	other.lock();
	latch.lock();
	other.unlock();
	latch.while_taken = [] { throw std::runtime_error("taken"); };
	std::thread([] {
		try {
			latch.lock();
		} catch (const std::runtime_error &) {
			const std::lock_guard<std::mutex> hold(other);
		}
		try {
			const Guard guard;
			latch.lock();
		} catch (const std::runtime_error &) {
			const std::lock_guard<std::mutex> hold(other);
		}
	}).join();
	latch.unlock();
	if (destroyed != 1)
		abort();
}

// The waiting fiber holds `outer`, which the other one must not seem to.
static ucontext_t owner, waiter;

// As libraries of fibers do it, with no call that could be recognised.
extern "C" void switch_stacks(void **from, void *to);
__asm__(".pushsection .text; .type switch_stacks, @function; switch_stacks:"
	".irp r, bx, bp, 12, 13, 14, 15; push %r\\r; .endr; mov %rsp, (%rdi); mov %rsi, %rsp;"
	".irp r, 15, 14, 13, 12, bp, bx; pop %r\\r; .endr; ret;"
	".size switch_stacks, . - switch_stacks; .popsection");

static bool by_hand;
static void *owner_sp, *waiter_sp;

static void to_owner()
{
	by_hand ? switch_stacks(&waiter_sp, owner_sp) : void(swapcontext(&waiter, &owner));
}

static void to_waiter()
{
	by_hand ? switch_stacks(&owner_sp, waiter_sp) : void(swapcontext(&owner, &waiter));
}

static void wait_in_fiber()
{
	{
		const Guard guard;

		latch.lock();
		latch.unlock();
	}
	to_owner();
}

static void fibers()
{
	constexpr int WORDS = 8192, SAVED_REGISTERS = 6;
	alignas(16) static void *stack[WORDS];

	getcontext(&waiter);
	waiter.uc_stack = { stack, 0, sizeof(stack) };
	makecontext(&waiter, wait_in_fiber, 0);
	stack[WORDS - 8] = reinterpret_cast<void *>(wait_in_fiber);
	waiter_sp = &stack[WORDS - 8 - SAVED_REGISTERS];
	latch.while_taken = to_owner;

	latch.lock();
	to_waiter();
	other.lock();
	other.unlock();
	latch.unlock();
	to_waiter();
	std::thread([] {
		const std::lock_guard<std::mutex> hold(other);
		const Guard guard;
	}).join();
	if (destroyed != 2)
		abort();
}

int main(int, char **argv)
{
	const std::string scenario = argv[1];

	by_hand = scenario == "fibers-by-hand";
	(scenario == "overloads" ? overloads : scenario == "throws" ? throws : fibers)();
}
