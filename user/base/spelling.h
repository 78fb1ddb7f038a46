/* "Did you mean ...?" */
#pragma once

#include <stddef.h>

/*
 * Of @count @names, the one that @word is most likely a slip for, or NULL if none is close. Letter
 * case is no difference; swapping two neighbours is one.
 */
const char *spelling_nearest(const char *word, const char *const *names, size_t count);
