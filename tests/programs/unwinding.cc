// Leaves lock calls by cancellation and exceptions. Exits 0 only if every destructor has run.
#include <atomic>
#include <mutex>
#include <pthread.h>
#include <shared_mutex>
#include <stdexcept>

static std::mutex guarded;
static std::shared_mutex shared;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static std::atomic<int> waiting, destroyed;

struct Witness {
	~Witness()
	{
		destroyed++;
	}
};

static void *wait_forever(void *)
{
	Witness witness;
	std::lock_guard<std::mutex> hold(guarded);

	for (waiting++;;)
		pthread_cond_wait(&never, guarded.native_handle());
}

static void throw_while_holding()
{
	Witness witness;
	std::lock_guard<std::mutex> hold(guarded);
	std::shared_lock<std::shared_mutex> read(shared, std::try_to_lock);

	throw std::runtime_error("thrown");
}

int main()
{
	for (int i = 1; i <= 20; i++) {
		pthread_t thread;

		pthread_create(&thread, nullptr, wait_forever, nullptr);
		while (waiting < i)
			sched_yield();
		pthread_cancel(thread);
		pthread_join(thread, nullptr);
		try {
			throw_while_holding();
		} catch (const std::runtime_error &) {
			continue;
		}
		return 1;
	}
	if (destroyed != 40 || !guarded.try_lock())
		return 1;
	guarded.unlock();
	return 0;
}
