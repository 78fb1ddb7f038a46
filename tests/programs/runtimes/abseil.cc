/* absl::Mutex, wanted for "write" or "read", among C++'s ways to be idle. See contend.h. */
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>

#include <atomic>
#include <barrier>
#include <condition_variable>
#include <future>
#include <semaphore>

#include "runtimes/contend.h"

static bool reads;
static absl::Mutex table_lock, pool_lock, await_lock;
static absl::CondVar has_work;
static absl::Notification never;
static bool awaited;
static std::mutex std_lock;
static std::condition_variable std_has_work;
static std::atomic<int> generation;
static std::counting_semaphore<> jobs(0);
static std::barrier round_over(2);

static VISIBLE void hold_slowly()
{
	absl::MutexLock lock(&table_lock);

	usleep(HOLD_US);
}

static VISIBLE void wait_often()
{
	if (reads)
		absl::ReaderMutexLock lock(&table_lock);
	else
		absl::MutexLock lock(&table_lock);
}

static VISIBLE void idle_on_cond_var()
{
	absl::MutexLock lock(&pool_lock);

	has_work.Wait(&pool_lock);
}

static VISIBLE void idle_on_condition()
{
	await_lock.LockWhen(absl::Condition(&awaited));
	awaited = false;
	await_lock.Await(absl::Condition(&awaited));
	awaited = false;
	await_lock.Unlock();
}

static VISIBLE void idle_on_notification()
{
	never.WaitForNotificationWithTimeout(absl::Microseconds(WORK_EVERY_US));
}

static VISIBLE void idle_on_condition_variable()
{
	std::unique_lock lock(std_lock);

	std_has_work.wait(lock);
}

static VISIBLE void idle_on_future()
{
	std::promise<void> promise;

	promise.get_future().wait_for(std::chrono::microseconds(WORK_EVERY_US));
}

static VISIBLE void idle_on_atomic()
{
	generation.wait(generation);
}

static VISIBLE void idle_on_semaphore()
{
	jobs.acquire();
}

static VISIBLE void idle_on_barrier()
{
	round_over.arrive_and_wait();
}

static void give_work()
{
	usleep(WORK_EVERY_US);
	has_work.Signal();
	await_lock.Lock();
	awaited = true;
	await_lock.Unlock();
	std_has_work.notify_one();
	generation++;
	generation.notify_all();
	jobs.release();
	idle_on_barrier();
}

int main(int argc, char **argv)
{
	reads = !strcmp(argv[argc - 1], "read");
	for (auto step : { hold_slowly, wait_often, wait_often, idle_on_cond_var, idle_on_condition,
			   idle_on_notification, idle_on_condition_variable, idle_on_future,
			   idle_on_atomic, idle_on_semaphore, idle_on_barrier, give_work })
		start_repeating(step);
	run_until_input_ends();
}
