// Locks that are C++ classes: `members SCENARIO`. It fails if a destructor was skipped.
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <ucontext.h>

#define WHOLE __attribute__((noipa))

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

static void wait_in_fiber()
{
	const Guard guard;

	latch.lock();
	latch.unlock();
}

static void fibers()
{
	static char stack[1 << 16];

	getcontext(&waiter);
	waiter.uc_stack = { stack, 0, sizeof(stack) };
	waiter.uc_link = &owner;
	makecontext(&waiter, wait_in_fiber, 0);
	latch.while_taken = [] { swapcontext(&waiter, &owner); };

	latch.lock();
	swapcontext(&owner, &waiter);
	other.lock();
	other.unlock();
	latch.unlock();
	swapcontext(&owner, &waiter);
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

	(scenario == "overloads" ? overloads : scenario == "throws" ? throws : fibers)();
}
