/*
 * /proc/PID/maps text. Each line also goes into a code map, by a route that its device picks and at
 * a time that its inode does, so that histories arrive in every order.
 */
#include <assert.h>
#include <string.h>

#include "target/code_map.h"

static void apply(struct code_map *map, const struct mapping *mapping, uint64_t time_ns)
{
	switch (mapping->device % 6) {
	case 0:
		code_map_add_file(map, mapping, NULL, time_ns);
		assert(code_map_find_code(map, mapping->start, time_ns));
		break;
	case 1:
		code_map_add_anonymous(map, mapping->start, mapping->end, time_ns);
		assert(code_map_is_anonymous(map, mapping->end - 1, time_ns));
		assert(!code_map_find_code(map, mapping->start, time_ns));
		break;
	case 2:
		if (!code_map_confirm(map, mapping, time_ns))
			code_map_add_found(map, mapping, NULL, time_ns);
		break;
	case 3:
		code_map_sweep(map, time_ns);
		break;
	case 4:
		code_map_exec(map, time_ns);
		break;
	default:
		code_map_forget(map, time_ns);
		code_map_free(code_map_copy(map, time_ns));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	struct code_map *map = code_map_new();
	char *rest;

	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		g_autofree char *copy = g_strdup(line);
		struct maps_entry entry;

		if (!maps_parse_line(copy, &entry))
			continue;
		assert(entry.mapping.start < entry.mapping.end);
		assert(strlen(entry.mapping.path) < strlen(line));
		apply(map, &entry.mapping, entry.mapping.inode % 16);
	}
	code_map_free(map);
	return 0;
}
