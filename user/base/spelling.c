#include "base/spelling.h"

#include <glib.h>
#include <string.h>

/* Bounds the work: nobody types longer names by hand. */
#define MAX_LENGTH 128

static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t rows[3][MAX_LENGTH + 1];

	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3], *above = rows[(i + 2) % 3],
		       *two_above = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			size_t replaced = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);

			row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + replaced);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

const char *spelling_nearest(const char *word, const char *const *names, size_t count)
{
	size_t length = strlen(word);
	size_t too_far = length / 3 + 1;
	const char *nearest = NULL;

	for (size_t i = 0; i < count; i++) {
		size_t name_length = strlen(names[i]);
		size_t distance;

		if (MAX(length, name_length) > MAX_LENGTH)
			continue;
		distance = edit_distance(word, length, names[i], name_length);
		if (distance < too_far) {
			too_far = distance;
			nearest = names[i];
		}
	}
	return nearest;
}
