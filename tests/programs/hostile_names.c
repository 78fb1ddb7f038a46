/* Contention and an inversion, by threads and functions whose names are not plain text. */
#include <pthread.h>
#include <unistd.h>

/* The assembler takes any bytes between quotes. */
#define NAMED(text) __asm__("\"" text "</script>',; #*[\033[2J\xc2\x9b\xff\"")

static pthread_mutex_t first NAMED("first") = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second = PTHREAD_MUTEX_INITIALIZER;

static void *nest(void *unused) NAMED("nest");

static __attribute__((noinline)) void *nest(void *unused)
{
	pthread_mutex_lock(&first);
	pthread_mutex_lock(&second);
	pthread_mutex_unlock(&second);
	pthread_mutex_unlock(&first);
	return unused;
}

int main(int argc, char **argv __attribute__((unused)))
{
	pthread_t thread;

	pthread_setname_np(pthread_self(), "\"\n\033[2J\xff%s\r");
	pthread_mutex_lock(&first);
	pthread_create(&thread, NULL, nest, NULL);
	while (__atomic_load_n(&first.__data.__lock, __ATOMIC_RELAXED) != 2)
		usleep(100);
	usleep(50000);
	pthread_mutex_unlock(&first);
	pthread_join(thread, NULL);
	if (argc > 1) {
		pthread_mutex_lock(&second);
		pthread_mutex_lock(&first);
		pthread_mutex_unlock(&first);
		pthread_mutex_unlock(&second);
	}
	return 0;
}
