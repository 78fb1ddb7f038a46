/* C locks in static storage, in every shape. Link it with twin.c. */
#include <pthread.h>
#include <stdatomic.h>

#include "expect.h"

void expect_twins(void);

struct ticket_lock {
	atomic_int next, serving;
};

struct block {
	int first_word, second_word;
};

typedef struct {
	long hits;
	pthread_mutex_t lock;
} stats_t;

pthread_mutex_t plain;
static pthread_mutex_t twin;
pthread_rwlock_t grid[3][5];
stats_t shards[16];

struct {
	pthread_mutex_t head, rows[6], tail;
} tables[3];

struct {
	int size;
	pthread_mutex_t lock;
	pthread_rwlock_t index_lock;
	pthread_spinlock_t spin;
	stats_t stats[4];
	struct ticket_lock ticket;
	struct block block;
	union {
		char padding[64];
		pthread_mutex_t padded;
		long alignment[8];
	};
} cache;

struct file_lock {
	pthread_mutex_t readers, writers;
} pair;

static void first(void)
{
	static pthread_mutex_t guard;

	EXPECT(guard, "first()::guard");
}

static void second(void)
{
	static stats_t guard;

	EXPECT(guard.lock, "second()::guard.lock");
}

int main(void)
{
	EXPECT(plain, "plain");
	EXPECT(twin, "twin@statics.c");
	EXPECT(grid, "grid");
	EXPECT(shards[0].lock, "shards.lock");
	EXPECT(shards[15].lock, "shards.lock");
	for (int i = 2; i >= 0; i--) {
		EXPECT(tables[i].rows, "tables.rows");
		EXPECT(tables[i].head, "tables.head");
		EXPECT(tables[i].tail, "tables.tail");
	}
	EXPECT(cache.lock, "cache.lock");
	EXPECT(cache.index_lock, "cache.index_lock");
	EXPECT(cache.spin, "cache.spin");
	EXPECT(cache.stats[2].lock, "cache.stats.lock");
	EXPECT(cache.ticket, "cache.ticket");
	EXPECT(cache.block.second_word, "cache.block.second_word");
	EXPECT(cache.padded, "cache.padded");
	EXPECT(pair.readers, "pair.readers");
	EXPECT(pair.writers, "pair.writers");
	first();
	second();
	expect_twins();
	return 0;
}
