/* Keeps and breaks the rules of the config in test_hierarchy.py. */
#include "scenario.h"

static pthread_mutex_t loader_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t cache_one = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t cache_two = PTHREAD_MUTEX_INITIALIZER, outsider = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *domain, *other_domain, *image;
static volatile int calls;

/* Domains and images are one class of lock, told apart only by their callers. */
static void object_create(pthread_mutex_t **object)
{
	*object = malloc(sizeof(pthread_mutex_t));
	pthread_mutex_init(*object, NULL);
}

/* clang-format off */
static void domain_create(pthread_mutex_t **object) { object_create(object); }
static void set_up(void) { domain_create(&domain); domain_create(&other_domain); object_create(&image); }
static void enter_region(pthread_mutex_t *mutex) { LOCK(mutex); }

static void cache_evict(void) { calls++; }
static void run_callback(void) { calls++; }
static void write_log(void) { calls++; }

static void in_order(void) { LOCK(&loader_mutex); NEST(domain, &cache_one); UNLOCK(&loader_mutex); }
static void domain_under_leaf(void) { NEST(&cache_one, domain); }
static void try_under_leaf(void) { LOCK(&cache_one); CHECK(!pthread_mutex_trylock(domain)); UNLOCK_BOTH(domain, &cache_one); }
static void under_tried_leaf(void) { CHECK(!pthread_mutex_trylock(&cache_one)); LOCK(domain); UNLOCK_BOTH(domain, &cache_one); }
static void leaf_under_leaf(void) { NEST(&cache_one, &cache_two); }
static void outsiders(void) { NEST(&cache_one, &outsider); NEST(&cache_one, image); }
static void two_domains(void) { NEST(domain, other_domain); }
static void reserve_code(void) { two_domains(); }
static void global_late(void) { NEST(domain, &loader_mutex); }
static void global_again(void) { LOCK(&loader_mutex); global_late(); UNLOCK(&loader_mutex); }
static void leaf_twice(void) { NEST(&cache_one, &cache_one); }
static void level_twice(void) { NEST(&loader_mutex, &loader_mutex); }
static void release_early(void) { LOCK_BOTH(domain, &cache_one); UNLOCK_BOTH(domain, &cache_one); }
static void release_outsider_late(void) { LOCK_BOTH(domain, &outsider); UNLOCK_BOTH(domain, &outsider); }
static void release_global_early(void) { LOCK(&loader_mutex); LOCK_BOTH(&loader_mutex, domain); UNLOCK_BOTH(&loader_mutex, domain); UNLOCK(&loader_mutex); }
static void through_wrapper(void) { enter_region(&cache_one); enter_region(domain); UNLOCK_BOTH(domain, &cache_one); }
static void often(void) { for (int i = 0; i < 100; i++) domain_under_leaf(); }

static void evict_locked(void) { LOCK(&cache_two); cache_evict(); UNLOCK(&cache_two); }
static void evict_unlocked(void) { LOCK(domain); cache_evict(); UNLOCK(domain); }
static void call_back_outside(void) { LOCK(domain); run_callback(); UNLOCK(domain); }
static void call_back_inside(void) { LOCK(&loader_mutex); run_callback(); UNLOCK(&loader_mutex); }
static void log_free(void) { in_order(); write_log(); }
static void log_locked(void) { LOCK(&outsider); write_log(); UNLOCK(&outsider); }
/* clang-format on */

#define AFTER_SET_UP(step)                                                                         \
	{                                                                                          \
#step, ONE_BY_ONE,                                                                 \
		{                                                                                  \
			set_up, step                                                               \
		}                                                                                  \
	}

static const struct scenario scenarios[] = {
	AFTER_SET_UP(in_order),
	AFTER_SET_UP(domain_under_leaf),
	AFTER_SET_UP(try_under_leaf),
	AFTER_SET_UP(under_tried_leaf),
	AFTER_SET_UP(leaf_under_leaf),
	AFTER_SET_UP(outsiders),
	AFTER_SET_UP(two_domains),
	AFTER_SET_UP(reserve_code),
	AFTER_SET_UP(global_late),
	AFTER_SET_UP(global_again),
	AFTER_SET_UP(leaf_twice),
	AFTER_SET_UP(level_twice),
	AFTER_SET_UP(release_early),
	AFTER_SET_UP(release_outsider_late),
	AFTER_SET_UP(release_global_early),
	AFTER_SET_UP(through_wrapper),
	AFTER_SET_UP(often),
	AFTER_SET_UP(evict_locked),
	AFTER_SET_UP(evict_unlocked),
	AFTER_SET_UP(call_back_outside),
	AFTER_SET_UP(call_back_inside),
	AFTER_SET_UP(log_free),
	AFTER_SET_UP(log_locked),
	{ 0 },
};

int main(int argc, char **argv)
{
	return scenario_main(scenarios, argc, argv);
}
