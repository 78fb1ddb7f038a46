/* Two tasks, started through std::function, that deadlock on two locks of one class. */
#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

static std::atomic<int> arrived;

__attribute__((noinline)) void announce(int count)
{
	static std::mutex guard;
	std::lock_guard<std::mutex> hold(guard);

	arrived += count;
}

__attribute__((noinline)) void transfer(std::mutex &from, std::mutex &to)
{
	std::lock_guard<std::mutex> first(from);

	announce(1);
	while (arrived < 2)
		std::this_thread::yield();
	std::lock_guard<std::mutex> second(to);
}

std::thread submit(std::mutex &from, std::mutex &to)
{
	std::function<void()> task = [&] {
		transfer(from, to);
		arrived--;
	};

	return std::thread(task);
}

int main()
{
	std::vector<std::mutex> accounts(2);
	std::thread forward = submit(accounts[0], accounts[1]);
	std::thread backward = submit(accounts[1], accounts[0]);

	forward.join();
	backward.join();
}
