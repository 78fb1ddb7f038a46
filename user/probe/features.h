/* What this kernel, and our privileges, allow. Found by trying, never by comparing versions. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

bool feature_has_capability(int capability);
int feature_require_privilege(struct error *err);
int feature_require_btf(struct error *err);

/* Loads a program for uprobe_multi links that does nothing. Returns it, or a negative errno. */
int feature_empty_program(void);
/* Whether uprobe_multi links exist, and bind to a whole process. */
bool feature_uprobe_multi(void);
