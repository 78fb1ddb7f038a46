/*
 * A Mono trace does not say where a position-independent binary was loaded. But a file is loaded at
 * a whole page, and a return address follows a call, as few other addresses do. So each page is
 * tried for the first address, and the others confirm or refute it.
 */
#include "import/load_bias.h"

#include <sys/stat.h>

#include "base/file.h"

#define PAGE_BYTES 4096
#define CALL_MAX_SIZE 7
#define HITS_PER_MISS 10

static bool follows_call(const struct objfile *file, uint64_t file_off)
{
	uint8_t code[CALL_MAX_SIZE];
	const uint8_t *end = code + sizeof(code);

	if (file_off < sizeof(code) || file_read_at(objfile_fd(file), code, sizeof(code),
						    file_off - sizeof(code)) != sizeof(code))
		return false;
	/* An indirect call is ff /2 and up to 5 more bytes; a direct one is e8 and 4 bytes. */
	for (const uint8_t *at = code; at < end - 1; at++)
		if (at[0] == 0xff && (at[1] & 0x38) == 0x10)
			return true;
	return end[-5] == 0xe8;
}

/*
 * How many addresses @bias puts right after a call; 0 if it puts too many elsewhere in the file. A
 * few may be: under a signal handler, a stack goes on at whatever instruction was interrupted.
 */
static size_t support(const struct objfile *file, const uint64_t *addresses, size_t count,
		      uint64_t bias)
{
	size_t hits = 0, misses = 0;

	for (size_t i = 0; i < count && misses * HITS_PER_MISS <= count; i++) {
		uint64_t file_off;

		if (!objfile_file_off_of(file, addresses[i] - bias, &file_off))
			continue;
		if (follows_call(file, file_off))
			hits++;
		else
			misses++;
	}
	return misses * HITS_PER_MISS <= hits ? hits : 0;
}

bool load_bias_find(const struct objfile *file, const uint64_t *addresses, size_t count,
		    uint64_t *bias)
{
	size_t best = 1; /* one address alone fits too many places to be evidence */
	bool found = false;
	struct stat status;
	uint64_t file_off;

	*bias = 0;
	for (size_t i = 0; i < count; i++)
		if (objfile_file_off_of(file, addresses[i], &file_off))
			return true;
	if (!count || fstat(objfile_fd(file), &status))
		return false;
	for (file_off = addresses[0] % PAGE_BYTES; file_off < (uint64_t)status.st_size;
	     file_off += PAGE_BYTES) {
		uint64_t vaddr;
		size_t hits;

		if (!objfile_vaddr_of(file, file_off, &vaddr))
			continue;
		hits = support(file, addresses, count, addresses[0] - vaddr);
		if (hits < best)
			continue;
		found = hits > best;
		best = hits;
		*bias = addresses[0] - vaddr;
	}
	return found;
}
