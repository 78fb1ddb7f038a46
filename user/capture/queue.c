/* A binary heap. GLib has none, and its sorted sequence is several times slower at this. */
#include "capture/queue.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

struct slot {
	uint64_t time_ns;
	uint64_t arrival;
	struct queued *item;
};

struct queue {
	GArray *heap;
	uint64_t arrivals;
	size_t bytes;
};

static size_t item_bytes(const struct queued *item)
{
	return sizeof(struct slot) + sizeof(*item) + item->size;
}

static bool before(const struct slot *a, const struct slot *b)
{
	return a->time_ns < b->time_ns || (a->time_ns == b->time_ns && a->arrival < b->arrival);
}

struct queue *queue_new(void)
{
	struct queue *queue = g_new0(struct queue, 1);

	queue->heap = g_array_new(false, false, sizeof(struct slot));
	return queue;
}

void queue_free(struct queue *queue)
{
	for (guint i = 0; i < queue->heap->len; i++)
		g_free(g_array_index(queue->heap, struct slot, i).item);
	g_array_unref(queue->heap);
	g_free(queue);
}

struct queued *queue_push(struct queue *queue, uint64_t time_ns, uint32_t type, const void *record,
			  size_t size)
{
	struct slot added = { time_ns, queue->arrivals++, g_malloc(sizeof(struct queued) + size) };
	size_t at = queue->heap->len;
	struct slot *slots;

	*added.item = (struct queued){ .type = type, .size = size };
	memcpy(added.item->record, record, size);
	queue->bytes += item_bytes(added.item);

	slots = (struct slot *)g_array_append_val(queue->heap, added)->data;
	for (; at && before(&added, &slots[(at - 1) / 2]); at = (at - 1) / 2)
		slots[at] = slots[(at - 1) / 2];
	slots[at] = added;
	return added.item;
}

struct queued *queue_peek(const struct queue *queue, uint64_t until_ns, uint64_t *time_ns)
{
	const struct slot *first = (struct slot *)queue->heap->data;

	if (!queue->heap->len || first->time_ns > until_ns)
		return NULL;
	*time_ns = first->time_ns;
	return first->item;
}

void queue_advance(struct queue *queue, uint64_t next_ns)
{
	struct slot *slots = (struct slot *)queue->heap->data, moved = slots[0];
	size_t count = queue->heap->len, at = 0;

	if (next_ns) {
		moved.time_ns = next_ns;
		moved.item->step++;
	} else {
		queue->bytes -= item_bytes(moved.item);
		g_free(moved.item);
		moved = slots[--count];
		g_array_set_size(queue->heap, count);
	}
	for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
		if (child + 1 < count && before(&slots[child + 1], &slots[child]))
			child++;
		if (!before(&slots[child], &moved))
			break;
		slots[at] = slots[child];
	}
	slots[at] = moved;
}

size_t queue_bytes(const struct queue *queue)
{
	return queue->bytes;
}
