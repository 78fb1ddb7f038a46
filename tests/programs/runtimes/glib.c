/* GLib's locks: "mutex", "recursive", "rwlock" or "bit". See contend.h. */
#include <glib.h>

#include "runtimes/contend.h"

static const char *mode;
static GMutex mutex;
static GRecMutex recursive;
static GRWLock rwlock;
static gint bits;
static GAsyncQueue *queue;
static GThreadPool *pool;

static VISIBLE void hold_slowly(void)
{
	if (!strcmp(mode, "mutex")) {
		g_mutex_lock(&mutex);
		usleep(HOLD_US);
		g_mutex_unlock(&mutex);
	} else if (!strcmp(mode, "recursive")) {
		g_rec_mutex_lock(&recursive);
		usleep(HOLD_US);
		g_rec_mutex_unlock(&recursive);
	} else if (!strcmp(mode, "rwlock")) {
		g_rw_lock_writer_lock(&rwlock);
		usleep(HOLD_US);
		g_rw_lock_writer_unlock(&rwlock);
	} else {
		g_bit_lock(&bits, 0);
		usleep(HOLD_US);
		g_bit_unlock(&bits, 0);
	}
}

static VISIBLE void wait_often(void)
{
	if (!strcmp(mode, "mutex")) {
		g_mutex_lock(&mutex);
		g_mutex_unlock(&mutex);
	} else if (!strcmp(mode, "recursive")) {
		g_rec_mutex_lock(&recursive);
		g_rec_mutex_unlock(&recursive);
	} else if (!strcmp(mode, "rwlock")) {
		g_rw_lock_reader_lock(&rwlock);
		g_rw_lock_reader_unlock(&rwlock);
	} else {
		g_bit_lock(&bits, 0);
		g_bit_unlock(&bits, 0);
	}
}

static VISIBLE void idle_on_queue(void)
{
	g_async_queue_pop(queue);
}

static void work(void *job, void *context)
{
	(void)job;
	(void)context;
}

static void give_work(void)
{
	usleep(WORK_EVERY_US);
	g_async_queue_push(queue, &mode);
	g_thread_pool_push(pool, &mode, NULL);
}

int main(int argc, char **argv)
{
	mode = argv[argc - 1];
	queue = g_async_queue_new();
	pool = g_thread_pool_new(work, NULL, 3, TRUE, NULL);

	start_repeating(hold_slowly);
	start_repeating(wait_often);
	start_repeating(idle_on_queue);
	start_repeating(give_work);
	run_until_input_ends();
}
