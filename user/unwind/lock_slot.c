#include "unwind/lock_slot.h"

#include <fnmatch.h>
#include <string.h>

#include "objfile/flow.h"

/* Methods of the lock, mangled. What their waits mean is in capture/runtimes.c. */
static const char *const parkers[] = {
	"_ZN13ObjectMonitor6EnterIE*",
	"_ZN13ObjectMonitor8ReenterIE*",
	"_ZN13ObjectMonitor14enter_internalE*",
	"_ZN13ObjectMonitor16reenter_internalE*",
	"_ZN4absl*5Mutex5BlockE*",
	"_ZN4absl*5Mutex12LockSlowLoopE*",
};

static bool is_parker(const struct symbol *function)
{
	/* A compiler's copy or piece of a function ("f.isra.0", "f.cold") has other arguments. */
	if (!function || strchr(function->name, '.'))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(parkers); i++) {
		if (!fnmatch(parkers[i], function->name, 0))
			return true;
	}
	return false;
}

uint8_t lock_slot_find(const struct location *caller, const struct location *callee)
{
	const struct symbol *function = objfile_function_at(caller->file, caller->vaddr);

	if (!callee->file || !is_parker(function))
		return 0;
	for (uint32_t holders = flow_argument_holders(caller->file, function, caller->vaddr + 1);
	     holders; holders &= holders - 1) {
		uint32_t depth =
			flow_saved_depth(callee->file, callee->vaddr, __builtin_ctz(holders));

		if (depth && depth % 8 == 0 && depth / 8 <= UINT8_MAX)
			return depth / 8;
	}
	return 0;
}
