/*
 * targets SCENARIO [ARGUMENT]: says "ready", and plays a scenario when a line comes. Most end in
 * contend(): ROUNDS slow holds of `the_lock`, each with a waiter.
 *
 * With -DPLUGIN=name it is a library whose function of that name takes a lock of its own.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define ROUNDS 10
#define HOLD_US 10000
#define PULSE_MS 10

static volatile int work;

#ifdef PLUGIN

static pthread_mutex_t PLUGIN_LOCK = PTHREAD_MUTEX_INITIALIZER;

void PLUGIN(void)
{
	pthread_mutex_lock(&PLUGIN_LOCK);
	pthread_mutex_unlock(&PLUGIN_LOCK);
	work++;
}

#else

/* The waiter's turn comes once the holder has the lock, and the holder's once the waiter is done.
 */
struct stage {
	pthread_mutex_t *lock;
	sem_t held, done;
};

static pthread_mutex_t the_lock = PTHREAD_MUTEX_INITIALIZER, pulse = PTHREAD_MUTEX_INITIALIZER;
static char *argument;

static NOINLINE void slow_holder(struct stage *stage)
{
	for (int i = 0; i < ROUNDS; i++) {
		pthread_mutex_lock(stage->lock);
		sem_post(&stage->held);
		usleep(HOLD_US);
		pthread_mutex_unlock(stage->lock);
		sem_wait(&stage->done);
	}
}

static NOINLINE void *waiter(void *data)
{
	struct stage *stage = data;

	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&stage->held);
		pthread_mutex_lock(stage->lock);
		pthread_mutex_unlock(stage->lock);
		sem_post(&stage->done);
	}
	return NULL;
}

static void contend(void)
{
	struct stage stage = { .lock = &the_lock };
	pthread_t thread;

	sem_init(&stage.held, 0, 0);
	sem_init(&stage.done, 0, 0);
	pthread_create(&thread, NULL, waiter, &stage);
	slow_holder(&stage);
	pthread_join(thread, NULL);
}

static void say_ready(void)
{
	if (write(STDOUT_FILENO, "ready\n", 6) != 6)
		exit(1);
}

static void await_line(void)
{
	char byte;

	say_ready();
	if (read(STDIN_FILENO, &byte, 1) != 1)
		exit(1);
}

/* From one line to the next it takes `pulse`, so that a trace can show that it is probed. */
static void pulse_then_contend(void)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };

	await_line();
	say_ready();
	while (poll(&input, 1, PULSE_MS) <= 0) {
		pthread_mutex_lock(&pulse);
		pthread_mutex_unlock(&pulse);
	}
	contend();
}

static void forked(void)
{
	if (!fork()) {
		pulse_then_contend();
	}
	wait(NULL);
}

static void *replace_self(void *unused)
{
	execl(argument, argument, "pulse", NULL);
	return unused;
}

static void replaced(void)
{
	replace_self(NULL);
}

static void replaced_by_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, replace_self, NULL);
	pthread_join(thread, NULL);
}

static void *contend_and_exit(void *unused)
{
	pulse_then_contend();
	exit(0);
	return unused;
}

static void leader_exits(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, contend_and_exit, NULL);
	pthread_exit(NULL);
}

/* ARGUMENT is two libraries. The second is loaded where the first was. */
static void plugins(void)
{
	char *paths = argument, *path;

	while ((path = strsep(&paths, ":"))) {
		void *library = dlopen(path, RTLD_NOW);
		void (*function)(void) = dlsym(library, "first") ?: dlsym(library, "second");

		for (int i = 0; function && i < ROUNDS; i++) {
			function();
			usleep(HOLD_US);
		}
		dlclose(library);
	}
}

/* ARGUMENT is a file that the other process maps too, though at another address. */
static struct stage *shared_stage(void)
{
	struct stage *stage =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(argument, O_RDWR), 0);

	if (stage == MAP_FAILED)
		exit(1);
	return stage;
}

static void shared_holder(void)
{
	struct stage *stage = shared_stage();
	pthread_mutexattr_t shared;

	stage->lock = (void *)(stage + 1);
	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(stage->lock, &shared);
	sem_init(&stage->held, 1, 0);
	sem_init(&stage->done, 1, 0);
	await_line();
	slow_holder(stage);
}

static void shared_waiter(void)
{
	struct stage *stage = shared_stage();

	await_line();
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&stage->held);
		pthread_mutex_lock((void *)(stage + 1));
		pthread_mutex_unlock((void *)(stage + 1));
		sem_post(&stage->done);
	}
}

static sem_t released;

static void *one_of_many(void *unused)
{
	sem_wait(&released);
	pthread_mutex_lock(&the_lock);
	pthread_mutex_unlock(&the_lock);
	return unused;
}

/* ARGUMENT threads exist before the line comes, and then each takes the lock once. */
static void crowd(void)
{
	int count = atoi(argument);
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t small;

	sem_init(&released, 0, 0);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], &small, one_of_many, NULL);
	await_line();
	for (int i = 0; i < count; i++)
		sem_post(&released);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
		int awaits_line_first;
	} scenarios[] = {
		{ "contend", contend, 1 },
		{ "pulse", pulse_then_contend, 0 },
		{ "fork", forked, 1 },
		{ "exec", replaced, 1 },
		{ "thread-exec", replaced_by_thread, 1 },
		{ "leader-exits", leader_exits, 1 },
		{ "leader-exited", leader_exits, 0 },
		{ "plugins", plugins, 1 },
		{ "shared-holder", shared_holder, 0 },
		{ "shared-waiter", shared_waiter, 0 },
		{ "crowd", crowd, 0 },
	};

	argument = argc > 2 ? argv[2] : "";
	for (size_t i = 0; argc > 1 && i < sizeof(scenarios) / sizeof(scenarios[0]); i++) {
		if (strcmp(argv[1], scenarios[i].name) != 0)
			continue;
		if (scenarios[i].awaits_line_first)
			await_line();
		scenarios[i].play();
		return work;
	}
	return 2;
}

#endif
