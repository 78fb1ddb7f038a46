#include "target/maps.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "target/procfs.h"

/* Reads a number and the @separator after it. The last field may end the line. */
static bool take_number(char **cursor, int base, char separator, uint64_t *value)
{
	if (!g_ascii_isxdigit(**cursor))
		return false;
	errno = 0;
	*value = strtoull(*cursor, cursor, base);
	if (errno || (**cursor && **cursor != separator))
		return false;
	*cursor += !!**cursor;
	return true;
}

/* A newline is the only character that the kernel escapes here. */
static void unescape_newlines(char *path)
{
	char *out = path;

	while (*path) {
		bool escaped = !strncmp(path, "\\012", 4);

		*out++ = escaped ? '\n' : *path;
		path += escaped ? 4 : 1;
	}
	*out = '\0';
}

void maps_trim_deleted(char *path)
{
	static const char suffix[] = " (deleted)";

	if (g_str_has_suffix(path, suffix))
		path[strlen(path) - strlen(suffix)] = '\0';
}

bool maps_parse_line(char *line, struct maps_entry *entry)
{
	struct mapping *mapping = &entry->mapping;
	uint64_t major, minor;

	line[strcspn(line, "\n")] = '\0';
	if (!take_number(&line, 16, '-', &mapping->start) ||
	    !take_number(&line, 16, ' ', &mapping->end) || mapping->start >= mapping->end ||
	    strcspn(line, " ") != 4 || !line[4])
		return false;
	entry->executable = line[2] == 'x';
	entry->shared = line[3] == 's';
	line += 5;
	if (!take_number(&line, 16, ' ', &mapping->file_off) ||
	    !take_number(&line, 16, ':', &major) || !take_number(&line, 16, ' ', &minor) ||
	    !take_number(&line, 10, ' ', &mapping->inode))
		return false;
	mapping->device = makedev(major, minor);
	line += strspn(line, " ");
	unescape_newlines(line);
	maps_trim_deleted(line);
	mapping->path = line;
	return true;
}

int maps_open(struct maps_reader *reader, uint32_t tid)
{
	*reader = (struct maps_reader){ .stream = fopen(procfs_path(tid, "maps").text, "re") };
	return reader->stream ? 0 : -errno;
}

bool maps_next(struct maps_reader *reader, struct maps_entry *entry)
{
	while (getline(&reader->line, &reader->capacity, reader->stream) > 0)
		if (maps_parse_line(reader->line, entry))
			return true;
	return false;
}

void maps_close(struct maps_reader *reader)
{
	fclose(reader->stream);
	free(reader->line);
}
