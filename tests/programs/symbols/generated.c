/* Takes a lock from code that it generates at 0x10000000, as a JIT would. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

pthread_mutex_t monitor = PTHREAD_MUTEX_INITIALIZER;

static void enter(void)
{
	pthread_mutex_lock(&monitor);
	pthread_mutex_unlock(&monitor);
}

int main(void)
{
	/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
	static const unsigned char call[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	void *code = mmap((void *)0x10000000, sizeof(call), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	if (code == MAP_FAILED)
		return 1;
	memcpy(code, call, sizeof(call));
	((void (*)(void (*)(void)))code)(enter);
	return 0;
}
