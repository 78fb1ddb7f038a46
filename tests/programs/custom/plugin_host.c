/* Loads the library argv[1] once it reads a line, and uses its spin lock until input ends. */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "custom/locks.h"

static struct gadget table = GADGET(NULL);

int main(int argc, char **argv)
{
	void (*take)(struct gadget *), (*drop)(struct gadget *);
	void *library;

	puts("ready");
	fflush(stdout);
	getchar();
	library = dlopen(argv[argc - 1], RTLD_NOW);
	take = dlsym(library, "spin_take");
	drop = dlsym(library, "spin_drop");
	while (!poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 1)) {
		take(&table);
		drop(&table);
	}
	return 0;
}
