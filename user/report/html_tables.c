#include "report/html_tables.h"

#include <errno.h>
#include <string.h>

#include "report/names.h"

/* Enough to tell instances of a template apart; the page shortens names as it shows them. */
#define NAME_COLUMNS 1000
/* For the rest of an item that has already used up its list's room. */
#define OVERDRAWN_NAME_COLUMNS 40

static const char *const part_names[HTML_PART_COUNT] = {
	[HTML_TEXT] = "text", [HTML_FRAME] = "frame",	[HTML_STACK] = "stack",
	[HTML_LOCK] = "lock", [HTML_THREAD] = "thread", [HTML_REPORT] = "report",
};

int html_data_open(struct html_data *data, struct error *err)
{
	*data = (struct html_data){ 0 };
	for (int i = 0; i < HTML_PART_COUNT; i++) {
		struct html_table *part = &data->parts[i];

		part->file = open_memstream(&part->bytes, &part->size);
		if (!part->file) {
			html_data_close(data);
			return error_set(err, ENOMEM, "cannot make the page: %s", strerror(ENOMEM));
		}
		part->json = json_writer_new(part->file, JSON_IN_HTML);
		if (i == HTML_TEXT || i == HTML_THREAD)
			numbering_init_strings(&part->rows);
		else
			numbering_init(&part->rows);
		(i == HTML_REPORT ? json_object_open : json_array_open)(part->json, NULL);
	}
	data->json = data->parts[HTML_REPORT].json;
	return 0;
}

void html_data_close(struct html_data *data)
{
	for (int i = 0; i < HTML_PART_COUNT && data->parts[i].file; i++) {
		yajl_gen_free(data->parts[i].json);
		numbering_clear(&data->parts[i].rows);
		fclose(data->parts[i].file);
		free(data->parts[i].bytes);
	}
}

void html_data_write(struct html_data *data, FILE *out)
{
	for (int i = 0; i < HTML_PART_COUNT; i++) {
		struct html_table *part = &data->parts[i];

		(i == HTML_REPORT ? json_object_close : json_array_close)(part->json);
		fflush(part->file);
		fprintf(out, "<script type=\"application/json\" id=\"%s-data\">%s</script>\n",
			part_names[i], part->bytes);
	}
}

static size_t data_size(const struct html_data *data)
{
	size_t size = 0;

	for (int i = 0; i < HTML_PART_COUNT; i++)
		size += ftell(data->parts[i].file);
	return size;
}

void html_data_allow(struct html_data *data, size_t bytes)
{
	data->limit = data_size(data) + bytes;
}

bool html_data_has_room(const struct html_data *data)
{
	return data_size(data) < data->limit;
}

void html_put_name(yajl_gen json, const char *key, const char *name)
{
	g_autofree char *shown = name ? name_shorten(name, NAME_COLUMNS) : NULL;

	json_string(json, key, shown);
}

/* Numbers @item. If it is new, gives the writer for its row; else NULL. */
static yajl_gen add_row(struct html_data *data, enum html_part part, const void *item,
			uint32_t *number)
{
	struct html_table *table = &data->parts[part];
	guint row_count = table->rows.items->len;

	*number = numbering_add(&table->rows, item);
	return *number > row_count ? table->json : NULL;
}

static uint32_t text_number(struct html_data *data, const char *text)
{
	uint32_t number;
	yajl_gen row = add_row(data, HTML_TEXT, text, &number);

	if (row) {
		int columns = html_data_has_room(data) ? NAME_COLUMNS : OVERDRAWN_NAME_COLUMNS;
		g_autofree char *shown = name_shorten(text, columns);

		json_string(row, NULL, shown);
	}
	return number;
}

static uint32_t frame_number(struct html_data *data, const struct frame *frame)
{
	uint32_t number;
	yajl_gen row = add_row(data, HTML_FRAME, frame, &number);

	if (row) {
		g_autofree char *name = frame_label(frame);
		g_autofree char *location = frame_location(frame);

		if (!location && frame->function && frame->module)
			location = name_safe(frame->module->name);
		json_array_open(row, NULL);
		json_uint(row, NULL, text_number(data, name));
		json_uint(row, NULL, text_number(data, location));
		json_array_close(row);
	}
	return number;
}

void html_put_text(struct html_data *data, const char *key, const char *text)
{
	json_uint(data->json, key, text_number(data, text));
}

void html_put_stack(struct html_data *data, const char *key, struct site site)
{
	static const struct frame callers_unknown = { .function = CALLERS_UNKNOWN };
	const struct stack *stack = site.stack;
	uint32_t number;
	yajl_gen row =
		add_row(data, HTML_STACK, stack ? &stack->frames[site.frame] : NULL, &number);

	if (stack && row) {
		json_array_open(row, NULL);
		for (uint32_t i = site.frame; i < stack->depth; i++)
			json_uint(row, NULL, frame_number(data, stack->frames[i]));
		if (stack->end != STACK_ROOT)
			json_uint(row, NULL, frame_number(data, &callers_unknown));
		json_array_close(row);
	}
	json_uint(data->json, key, number);
}

void html_put_lock(struct html_data *data, const char *key, const struct lock_class *lock)
{
	uint32_t number;
	yajl_gen row = add_row(data, HTML_LOCK, lock, &number);

	if (lock && row) {
		json_object_open(row, NULL);
		html_put_name(row, "name", lock->name);
		json_string(row, "kind", lock_kind_name(lock->kind));
		html_put_name(row, "program", lock->program);
		json_uint(row, "pid", lock->pid);
		json_object_close(row);
	}
	json_uint(data->json, key, number);
}

void html_put_thread(struct html_data *data, const char *key, const struct thread_ref *thread,
		     uint32_t recording)
{
	g_autofree char *identity =
		g_strdup_printf("%u %u %u", recording, thread->pid, thread->tid);
	uint32_t number;
	yajl_gen row = add_row(data, HTML_THREAD, thread->tid ? identity : NULL, &number);

	if (row) {
		g_autofree char *name = thread_label(thread);

		json_object_open(row, NULL);
		json_string(row, "name", name);
		json_uint(row, "recording", recording);
		json_uint(row, "pid", thread->pid);
		json_uint(row, "tid", thread->tid);
		json_object_close(row);
	}
	json_uint(data->json, key, number);
}
