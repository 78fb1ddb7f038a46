/* Each distinct address or name is resolved once. */
#include "import/mono_stacks.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/dict.h"
#include "import/load_bias.h"
#include "symbolize/symbolizer.h"

#define MAX_SAMPLES 64

/* What one field of a line stands for: a frame, and those inlined into it. */
struct resolved {
	struct mono_frame field;
	size_t count;
	const struct frame *const *frames;
	const struct frame *only; /* what frames points to, unless they are the symbolizer's */
};

struct mono_stacks {
	struct catalog *catalog;
	struct objfile *binary;
	struct symbolizer *symbolizer;
	uint64_t bias;
	uint64_t samples[MAX_SAMPLES];
	size_t sample_count;
	struct dict resolved;
};

static bool field_equal(const void *left, const void *right)
{
	const struct mono_frame *a = left, *b = right;

	return a->address == b->address && a->name_size == b->name_size &&
	       (!a->name || !b->name || !memcmp(a->name, b->name, a->name_size));
}

static int open_binary(const char *path, struct objfile **file, struct error *err)
{
	int fd = file_open_regular(AT_FDCWD, path);

	if (fd < 0)
		return error_set(err, -fd,
				 "cannot open %s: %s; give --binary the mono that wrote the trace",
				 path, fd == -EINVAL ? "not a regular file" : strerror(-fd));
	return objfile_open(fd, path, file, err);
}

int mono_stacks_new(struct catalog *catalog, const char *binary, const char *const *debug_dirs,
		    struct mono_stacks **stacks, struct error *err)
{
	const struct symbolizer_options options = { .debug_dirs = debug_dirs };
	struct objfile *file = NULL;
	int result = binary ? open_binary(binary, &file, err) : 0;

	if (result)
		return result;
	*stacks = g_new0(struct mono_stacks, 1);
	(*stacks)->catalog = catalog;
	if (file) {
		(*stacks)->binary = file;
		(*stacks)->symbolizer = symbolizer_new(catalog, &options);
		symbolizer_prepare((*stacks)->symbolizer, file, -1);
	}
	return 0;
}

void mono_stacks_free(struct mono_stacks *stacks)
{
	if (!stacks)
		return;
	if (stacks->binary) {
		symbolizer_free(stacks->symbolizer);
		objfile_unref(stacks->binary);
	}
	dict_clear(&stacks->resolved, g_free);
	g_free(stacks);
}

void mono_stacks_sample(struct mono_stacks *stacks, const struct mono_line *line)
{
	for (size_t i = 0; i < MONO_FRAME_COUNT && stacks->sample_count < MAX_SAMPLES; i++) {
		uint64_t address = line->frames[i].address;
		size_t seen = 0;

		while (seen < stacks->sample_count && stacks->samples[seen] != address)
			seen++;
		if (address && seen == stacks->sample_count)
			stacks->samples[stacks->sample_count++] = address;
	}
}

int mono_stacks_place(struct mono_stacks *stacks, struct error *err)
{
	if (!stacks->binary || !stacks->sample_count ||
	    load_bias_find(stacks->binary, stacks->samples, stacks->sample_count, &stacks->bias))
		return 0;
	return error_set(err, EINVAL,
			 "the trace's return addresses do not fit %s; give --binary the very build "
			 "that wrote it (libmono, if it was embedded), or leave it out",
			 objfile_path(stacks->binary));
}

static void resolve_name(struct mono_stacks *stacks, struct resolved *resolved)
{
	g_autofree char *name = g_strndup(resolved->field.name, resolved->field.name_size);

	resolved->only = catalog_frame(stacks->catalog, &(struct frame){ .function = name });
	resolved->field.name = resolved->only->function;
}

static void resolve_address(struct mono_stacks *stacks, struct resolved *resolved)
{
	uint64_t address = resolved->field.address, vaddr = address - stacks->bias, file_off;
	struct frame frame = { .offset = address };
	char label[sizeof("[ffffffffffffffff]")];

	if (stacks->binary && objfile_file_off_of(stacks->binary, vaddr, &file_off)) {
		size_t count;
		const struct frame *const *frames =
			symbolizer_frames(stacks->symbolizer, stacks->binary, vaddr, true, &count);

		if (frames[0]->function) {
			resolved->frames = frames;
			resolved->count = count;
			return;
		}
		frame = *frames[count - 1];
	}
	snprintf(label, sizeof(label), "[%" PRIx64 "]", address);
	frame.function = label;
	resolved->only = catalog_frame(stacks->catalog, &frame);
}

static const struct resolved *resolve(struct mono_stacks *stacks, const struct mono_frame *field)
{
	struct resolved *resolved =
		dict_find_equal(&stacks->resolved, field->hash, field_equal, field);

	if (resolved)
		return resolved;
	resolved = g_new(struct resolved, 1);
	*resolved = (struct resolved){ .field = *field, .count = 1, .frames = &resolved->only };
	if (field->name)
		resolve_name(stacks, resolved);
	else
		resolve_address(stacks, resolved);
	dict_add(&stacks->resolved, field->hash, resolved);
	return resolved;
}

const struct stack *mono_stacks_get(struct mono_stacks *stacks, const struct mono_line *line)
{
	const struct frame *frames[STACK_MAX_DEPTH];
	enum stack_end end = STACK_SITE;
	size_t depth = 0;

	for (size_t i = 0; i < MONO_FRAME_COUNT; i++) {
		const struct mono_frame *field = &line->frames[i];
		const struct resolved *resolved;

		/* Mono pads a short stack with (nil). */
		end = field->name || field->address ? STACK_SITE : STACK_ROOT;
		if (end == STACK_ROOT)
			continue;
		resolved = resolve(stacks, field);
		for (size_t j = 0; j < resolved->count && depth < STACK_MAX_DEPTH; j++)
			frames[depth++] = resolved->frames[j];
	}
	return catalog_stack(stacks->catalog, frames, depth, end);
}
