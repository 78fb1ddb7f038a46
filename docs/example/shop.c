/*
 * A small shop server with two locking mistakes for lockbpf to find.
 *
 *   shop [--fixed | --hang] [SECONDS]
 *
 * 1. cache_refill() reads from a slow disk while it holds cache.lock, so every clerk waits.
 * 2. transfer() takes accounts_lock and then audit_lock; audit_flush() takes them the other way.
 *
 * With --fixed it makes neither, and with --hang the second one deadlocks it.
 * The mailers have nothing to do: they wait, but not for a lock.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLERKS 4
#define MAILERS 2
#define ITEMS 64

static bool fixed, unlucky;
static atomic_bool closing;

static struct {
	pthread_mutex_t lock;
	int prices[ITEMS];
} cache = { .lock = PTHREAD_MUTEX_INITIALIZER };

static pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
static long takings;

static pthread_mutex_t audit_lock = PTHREAD_MUTEX_INITIALIZER;
static long audited, unaccounted;

static pthread_mutex_t outbox_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t outbox_changed = PTHREAD_COND_INITIALIZER;

/*
 * Stands in for luck. It keeps the two orders of mistake 2 from ever meeting, so that the example
 * hangs only when asked to, and lockbpf cannot see it.
 */
static atomic_flag luck = ATOMIC_FLAG_INIT;

static void be_lucky(void)
{
	while (!unlucky && atomic_flag_test_and_set(&luck))
		usleep(50);
}

static int disk_read(int item)
{
	usleep(5000);
	return 100 + item;
}

static void cache_refill(int item)
{
	int price = fixed ? disk_read(item) : 0;

	pthread_mutex_lock(&cache.lock);
	cache.prices[item] = fixed ? price : disk_read(item);
	pthread_mutex_unlock(&cache.lock);
}

static int cache_lookup(int item)
{
	int price;

	pthread_mutex_lock(&cache.lock);
	price = cache.prices[item];
	pthread_mutex_unlock(&cache.lock);
	return price;
}

static void audit_add(int amount)
{
	pthread_mutex_lock(&audit_lock);
	audited += amount;
	pthread_mutex_unlock(&audit_lock);
}

static void transfer(int amount)
{
	be_lucky();
	pthread_mutex_lock(&accounts_lock);
	takings += amount;
	audit_add(amount);
	pthread_mutex_unlock(&accounts_lock);
	atomic_flag_clear(&luck);
}

static long balance(void)
{
	long total;

	pthread_mutex_lock(&accounts_lock);
	total = takings;
	pthread_mutex_unlock(&accounts_lock);
	return total;
}

static void audit_flush(void)
{
	long total;

	be_lucky();
	total = fixed ? balance() : 0;
	pthread_mutex_lock(&audit_lock);
	if (unlucky)
		usleep(20000); /* preempted at the worst moment */
	unaccounted = (fixed ? total : balance()) - audited;
	pthread_mutex_unlock(&audit_lock);
	atomic_flag_clear(&luck);
}

static void handle_order(int number)
{
	int item = number % ITEMS;

	if (number % 10 == 0)
		cache_refill(item);
	transfer(cache_lookup(item));
}

static void *clerk(void *unused)
{
	for (int number = 0; !closing; number++) {
		handle_order(number);
		usleep(1000); /* until the next customer */
	}
	return unused;
}

static void *auditor(void *unused)
{
	do {
		audit_flush();
		usleep(20000);
	} while (!closing);
	return unused;
}

static void *mailer(void *unused)
{
	pthread_mutex_lock(&outbox_lock);
	while (!closing)
		pthread_cond_wait(&outbox_changed, &outbox_lock);
	pthread_mutex_unlock(&outbox_lock);
	return unused;
}

static pthread_t hire(void *(*job)(void *), const char *title, int number)
{
	pthread_t thread;
	char name[16];

	if (pthread_create(&thread, NULL, job, NULL) != 0) {
		fputs("shop: cannot start a thread\n", stderr);
		exit(1);
	}
	snprintf(name, sizeof(name), "%s-%d", title, number);
	pthread_setname_np(thread, name);
	return thread;
}

int main(int argc, char **argv)
{
	pthread_t staff[CLERKS + MAILERS + 1];
	int hired = 0, first, seconds;

	fixed = argc > 1 && strcmp(argv[1], "--fixed") == 0;
	unlucky = argc > 1 && strcmp(argv[1], "--hang") == 0;
	first = 1 + (fixed || unlucky);
	seconds = argc > first ? atoi(argv[first]) : 2;
	if (seconds <= 0 || argc > first + 1) {
		fputs("usage: shop [--fixed | --hang] [SECONDS]\n", stderr);
		return 2;
	}

	for (int i = 1; i <= CLERKS; i++)
		staff[hired++] = hire(clerk, "clerk", i);
	for (int i = 1; i <= MAILERS; i++)
		staff[hired++] = hire(mailer, "mailer", i);
	staff[hired++] = hire(auditor, "auditor", 1);
	sleep(seconds);

	pthread_mutex_lock(&outbox_lock);
	closing = true;
	pthread_cond_broadcast(&outbox_changed);
	pthread_mutex_unlock(&outbox_lock);
	while (hired)
		pthread_join(staff[--hired], NULL);
	return unaccounted != 0;
}
