/*
 * Every shape of locking that an inferred config must accept: rules [MISTAKE]. A mistake is done by
 * itself, with no step in the right order, so that only a config can tell that it is wrong.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
#define MUTEX(name) static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER

MUTEX(outer);
MUTEX(middle);
MUTEX(inner);
MUTEX(alone);
MUTEX(timed);
MUTEX(guard);
MUTEX(left);
MUTEX(right);
MUTEX(first_hand);
MUTEX(second_hand);
static pthread_mutex_t reentrant = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static NOINLINE void nest(pthread_mutex_t *held, pthread_mutex_t *taken)
{
	pthread_mutex_lock(held);
	pthread_mutex_lock(taken);
	pthread_mutex_unlock(taken);
	pthread_mutex_unlock(held);
}

static NOINLINE void hand_over(pthread_mutex_t *from, pthread_mutex_t *to)
{
	pthread_mutex_lock(from);
	pthread_mutex_lock(to);
	pthread_mutex_unlock(from);
	pthread_mutex_unlock(to);
}

static NOINLINE pthread_mutex_t *account_new(void)
{
	pthread_mutex_t *lock = malloc(sizeof(*lock));

	pthread_mutex_init(lock, NULL);
	return lock;
}

static void without_blocking(void)
{
	struct timespec soon = { time(NULL) + 10, 0 };

	pthread_mutex_lock(&inner);
	if (pthread_mutex_trylock(&outer) == 0)
		pthread_mutex_unlock(&outer);
	if (pthread_mutex_timedlock(&timed, &soon) == 0)
		pthread_mutex_unlock(&timed);
	pthread_mutex_unlock(&inner);
}

static void consistently(void)
{
	pthread_mutex_t *accounts[] = { account_new(), account_new() };

	nest(&outer, &middle);
	nest(&middle, &inner);
	without_blocking();
	pthread_mutex_lock(&alone);
	pthread_mutex_unlock(&alone);

	nest(&outer, accounts[0]);
	nest(accounts[0], accounts[1]);
	hand_over(accounts[0], accounts[1]);
	hand_over(&first_hand, &second_hand);

	pthread_mutex_lock(&reentrant);
	nest(&middle, &reentrant);
	pthread_mutex_unlock(&reentrant);

	pthread_mutex_lock(&guard);
	nest(&left, &right);
	nest(&left, &right);
	nest(&right, &left);
	pthread_mutex_unlock(&guard);
	free(accounts[0]);
	free(accounts[1]);
}

int main(int argc, char **argv)
{
	pthread_mutex_t *account = account_new();

	if (argc < 2) {
		consistently();
	} else if (strcmp(argv[1], "inverted") == 0) {
		nest(&inner, &outer);
	} else if (strcmp(argv[1], "heap") == 0) {
		nest(account, &outer);
	} else if (strcmp(argv[1], "under-leaf") == 0) {
		nest(&alone, &inner);
	} else {
		nest(&outer, &inner);
		nest(&inner, &outer);
	}
	free(account);
	return 0;
}
