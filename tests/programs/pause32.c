/* A 32-bit process that says "ready" and sleeps. It needs no 32-bit libc: build with -nostdlib. */
enum {
	WRITE = 4,
	PAUSE = 29
};

static void system_call(int number, int fd, const char *data, int size)
{
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(fd), "c"(data), "d"(size) : "memory");
}

void _start(void)
{
	system_call(WRITE, 1, "ready\n", 6);
	for (;;)
		system_call(PAUSE, 0, "", 0);
}
