/* Gives its thread 70,000 names. */
#include <stdio.h>
#include <sys/prctl.h>

int main(void)
{
	char name[16];

	for (int i = 0; i < 70000; i++) {
		snprintf(name, sizeof(name), "job-%d", i);
		prctl(PR_SET_NAME, name);
	}
	return 0;
}
