/* `users SCENARIO [paused]`, with the kind of lock from locks.h in $KIND. */
#include <sched.h>

#include "custom/locks.h"
#include "scenario.h"

/* A function that is never inlined. */
#define NAMED __attribute__((weak))

#define ROUNDS 5
#define HOLD_US 20000

struct kind {
	const char *name;
	void (*take)(struct gadget *lock);
	bool (*try)(struct gadget *lock);
	void (*drop)(struct gadget *lock);
};

#define KIND_ROW(kind) { #kind, kind##_take, kind##_try, kind##_drop },

static const struct kind kinds[] = { KINDS(KIND_ROW) }, *kind = kinds;
static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, remote = PTHREAD_MUTEX_INITIALIZER;
static struct gadget table = GADGET(&remote);
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t held, done;
static volatile bool is_wanted;

NAMED void custom_first(void)
{
	kind->take(&table);
	LOCK(&plain);
	UNLOCK(&plain);
	kind->drop(&table);
}

NAMED void plain_first(void)
{
	LOCK(&plain);
	kind->take(&table);
	kind->drop(&table);
	UNLOCK(&plain);
}

/* Two acquisitions of four attempts, and nothing held at the end. */
static void tries(void)
{
	CHECK(kind->try(&table));
	CHECK(!kind->try(&table));
	kind->drop(&table);
	LOCK(&plain);
	CHECK(kind->try(&table));
	CHECK(!kind->try(&table));
	kind->drop(&table);
	UNLOCK(&plain);
}

static void tries_for_errno(void)
{
	CHECK(!jumping_try_errno(&table));
	CHECK(jumping_try_errno(&table));
	jumping_drop(&table);
}

NAMED void hog(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		kind->take(&table);
		sem_post(&held);
		while (!is_wanted)
			sched_yield();
		usleep(HOLD_US);
		is_wanted = false;
		kind->drop(&table);
		sem_wait(&done);
	}
}

NAMED void victim(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&held);
		is_wanted = true;
		kind->take(&table);
		kind->drop(&table);
		sem_post(&done);
	}
}

/* Each round ends in a tail call to the release, from one place. */
static void crowd(void)
{
	for (int i = 0; i < 1000; i++)
		custom_first();
}

static void endless(void)
{
	for (;;) {
		kind->take(&table);
		usleep(200);
		LOCK(&plain);
		UNLOCK(&plain);
		kind->drop(&table);
		usleep(20);
	}
}

/* Every way of mixing calls to the wrapper with calls on its mutex. */
static void reaches_inside(void)
{
	calling_take(&table);
	pthread_cond_timedwait(&never, &table.second, &(struct timespec){ 0 });
	calling_drop(&table);
	calling_take(&table);
	UNLOCK(&table.second);
	LOCK(&table.second);
	calling_drop(&table);
	NEST(&table.second, &plain);
}

static void reads_first(void)
{
	read_take(0, &table);
	read_take(0, &table);
	LOCK(&plain);
	UNLOCK(&plain);
	read_drop(0, &table);
	read_drop(0, &table);
}

static void reads_second(void)
{
	LOCK(&plain);
	read_take(0, &table);
	read_drop(0, &table);
	UNLOCK(&plain);
}

static void writes_second(void)
{
	LOCK(&plain);
	write_take(0, &table);
	write_drop(0, &table);
	UNLOCK(&plain);
}

static void loads(void)
{
	for (volatile int i = 0; i < 3; i++)
		loader_take();
	for (volatile int i = 0; i < 3; i++)
		loader_drop();
	LOCK(&plain);
	loader_take();
	loader_drop();
	UNLOCK(&plain);
}

NAMED void checked(void)
{
}

static void checks(void)
{
	kind->take(&table);
	checked();
	kind->drop(&table);
}

static void *wait_for_gate(void *unused)
{
	gate_take(&table);
	return unused;
}

/* The thread ends inside its acquire, and keeps the gate's mutex as it does. */
static void cancels(void)
{
	pthread_t waiter;

	gate_take(&table);
	pthread_create(&waiter, NULL, wait_for_gate, NULL);
	pthread_cancel(waiter);
	pthread_join(waiter, NULL);
	exit(0);
}

static const struct scenario scenarios[] = {
	{ "cycle", TAKING_TURNS, { custom_first, plain_first } },
	{ "tries", TAKING_TURNS, { tries } },
	{ "errno", TAKING_TURNS, { tries_for_errno } },
	{ "contended", ALL_AT_ONCE, { hog, victim } },
	{ "crowd", ALL_AT_ONCE, { crowd, crowd, crowd } },
	{ "endless", ALL_AT_ONCE, { endless, endless, endless } },
	{ "inside", TAKING_TURNS, { reaches_inside } },
	{ "readers", TAKING_TURNS, { reads_first, reads_second } },
	{ "writer", TAKING_TURNS, { reads_first, writes_second } },
	{ "implied", TAKING_TURNS, { loads } },
	{ "checks", TAKING_TURNS, { checks } },
	{ "cancel", TAKING_TURNS, { cancels } },
	{ 0 },
};

int main(int argc, char **argv)
{
	const char *name = getenv("KIND");

	while (name && strcmp(kind->name, name) != 0)
		CHECK(++kind < kinds + sizeof(kinds) / sizeof(kinds[0]));
	sem_init(&held, 0, 0);
	sem_init(&done, 0, 0);
	return scenario_main(scenarios, argc, argv);
}
