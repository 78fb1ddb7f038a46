/* For comparison functions: the first key that differs decides. */
#pragma once

#define SORT_ASCENDING(a, b) (((a) > (b)) - ((a) < (b)))
#define SORT_DESCENDING(a, b) SORT_ASCENDING(b, a)
