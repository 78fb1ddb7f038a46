/* Loads the library argv[1] once it reads a line, and then uses its spin lock for a second. */
#include <dlfcn.h>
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
	for (int i = 0; i < 1000; i++) {
		take(&table);
		drop(&table);
		usleep(1000);
	}
	return 0;
}
