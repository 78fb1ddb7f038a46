/*
 * A class that is named by a site is called after the site's function. When two in one scope would
 * share a name, both get a longer one, so that a name does not depend on which was seen first.
 */
#include "analysis/classes.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/histogram.h"
#include "analysis/sites.h"

/* Past this many, a new process shares the classes of its program, as it does in a merge. */
#define MAX_PROCESS_CLASSES 15000
/* Set in the scope of a program, and in no pid. */
#define PROGRAM_SCOPE (UINT32_C(1) << 31)
/* Past this many, new locks share one class for each kind. */
#define MAX_CLASSES 40000

struct class_key {
	uint32_t scope;
	enum lock_kind kind;
	const char *name;	   /* from the source, interned; or NULL */
	const struct frame *place; /* if it has no name */
};

struct class_entry {
	struct class_state state;
	struct class_key key;
};

struct classes {
	struct replay *replay;
	GPtrArray *all;
	GHashTable *by_key;
	GHashTable *by_name; /* name_key() to the first class that had that name */
	GHashTable *scopes;  /* a program's name to its number */
};

static guint key_hash(const void *data)
{
	const struct class_key *key = data;

	return (g_direct_hash(key->name) + sites_place_hash(key->place)) * 31 + key->scope;
}

static gboolean key_equal(const void *left, const void *right)
{
	const struct class_key *a = left, *b = right;

	return a->scope == b->scope && a->kind == b->kind && a->name == b->name &&
	       sites_same_place(a->place, b->place);
}

static void class_free(void *data)
{
	struct class_state *cls = data;

	histogram_free(cls->holds);
	g_free(cls->order);
	g_free(cls);
}

struct classes *classes_new(struct replay *replay)
{
	struct classes *classes = g_new0(struct classes, 1);

	classes->replay = replay;
	classes->all = g_ptr_array_new_with_free_func(class_free);
	classes->by_key = g_hash_table_new(key_hash, key_equal);
	classes->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	classes->scopes = g_hash_table_new(NULL, NULL);
	return classes;
}

void classes_free(struct classes *classes)
{
	g_hash_table_unref(classes->scopes);
	g_hash_table_unref(classes->by_name);
	g_hash_table_unref(classes->by_key);
	g_ptr_array_unref(classes->all);
	g_free(classes);
}

const GPtrArray *classes_all(const struct classes *classes)
{
	return classes->all;
}

uint32_t classes_scope(struct classes *classes, const struct process *process)
{
	void *program = (void *)process->name;

	if (!classes->replay->options->merge) {
		if (classes->all->len < MAX_PROCESS_CLASSES)
			return process->pid;
		replay_note(
			classes->replay,
			"There were more than %d classes of lock. Processes that came later are added up by program, under the pid of the first.",
			MAX_PROCESS_CLASSES);
	}
	if (!g_hash_table_contains(classes->scopes, program))
		g_hash_table_insert(classes->scopes, program,
				    GUINT_TO_POINTER(g_hash_table_size(classes->scopes)));
	return PROGRAM_SCOPE | GPOINTER_TO_UINT(g_hash_table_lookup(classes->scopes, program));
}

G_GNUC_PRINTF(2, 3) static const char *intern(struct classes *classes, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	return catalog_string(classes->replay->catalog, text);
}

static const char *address_name(struct classes *classes, const struct frame *frame)
{
	if (!frame->module)
		return intern(classes, "0x%" PRIx64, frame->offset);
	return intern(classes, "%s+0x%" PRIx64, frame->module->name, frame->offset);
}

static void choose_names(struct classes *classes, struct class_entry *entry)
{
	const struct frame *place = entry->key.place;
	struct class_state *cls = &entry->state;
	const char *detail = lock_kind_name(entry->key.kind);

	if (!place) {
		cls->base_name = entry->key.name ?: intern(classes, "[unknown %s]", detail);
	} else if (!place->function) {
		cls->base_name = address_name(classes, place);
	} else {
		const char *slash = place->file ? strrchr(place->file, '/') : NULL;

		cls->base_name = place->function;
		detail = place->file && place->line
				 ? intern(classes, "%s:%u", slash ? slash + 1 : place->file,
					  place->line)
				 : address_name(classes, place);
	}
	cls->long_name = intern(classes, "%s [%s]", cls->base_name, detail);
}

/* Unclassified futexes are listed apart, and must not disturb the names of locks. */
static char *name_key(const struct class_state *cls, const char *name)
{
	return g_strdup_printf("%u %d %s", cls->scope, cls->public.kind == LOCK_FUTEX, name);
}

/* Gives @cls this name and returns NULL, or returns the class that had it first. */
static struct class_state *claim_name(struct classes *classes, struct class_state *cls,
				      const char *name)
{
	g_autofree char *key = name_key(cls, name);
	struct class_state *first = g_hash_table_lookup(classes->by_name, key);

	if (!first) {
		g_hash_table_insert(classes->by_name, g_steal_pointer(&key), cls);
		cls->public.name = name;
	}
	return first;
}

static void claim_long_name(struct classes *classes, struct class_state *cls)
{
	const char *name = cls->long_name;

	if (!claim_name(classes, cls, name))
		return;
	name = intern(classes, "%s %s", name, lock_kind_name(cls->public.kind));
	while (claim_name(classes, cls, name))
		name = intern(classes, "%s #%u", name, cls->public.id);
}

static void name_class(struct classes *classes, struct class_entry *entry)
{
	struct class_state *cls = &entry->state, *first;

	choose_names(classes, entry);
	first = claim_name(classes, cls, cls->base_name);
	if (!first)
		return;
	if (!first->named && first->public.name == first->base_name) {
		claim_long_name(classes, first);
		if (cls->named) { /* a variable keeps its name */
			g_hash_table_replace(classes->by_name, name_key(cls, cls->base_name), cls);
			cls->public.name = cls->base_name;
			return;
		}
	}
	claim_long_name(classes, cls);
}

/* Names such as "cache_new [cache.c:12]" are globs too, so they are also compared as text. */
static bool name_selected(const char *glob, const char *name)
{
	return !strcmp(glob, name) || !fnmatch(glob, name, 0);
}

/* @model gives the fields of a new class that are not in @key. */
static struct class_state *find_or_add(struct classes *classes, struct class_key key,
				       const struct lock_class *model,
				       const struct process *process)
{
	struct class_entry *entry = g_hash_table_lookup(classes->by_key, &key);
	const char *glob = classes->replay->options->filter.lock;
	bool overflow = !entry && classes->all->len >= MAX_CLASSES;
	struct class_state *cls;

	if (overflow) {
		key = (struct class_key){ .kind = key.kind, .name = intern(classes, "[other]") };
		entry = g_hash_table_lookup(classes->by_key, &key);
	}
	if (entry)
		return &entry->state;

	entry = g_new0(struct class_entry, 1);
	entry->key = key;
	cls = &entry->state;
	cls->public = (struct lock_class){ .id = classes->all->len,
					   .kind = key.kind,
					   .pid = process->pid };
	if (overflow) {
		replay_note(
			classes->replay,
			"There were more than %d classes of lock. The rest are listed as [other].",
			MAX_CLASSES);
	} else {
		cls->public.program = process->name;
		cls->public.is_static = model->is_static;
		cls->public.origin = model->origin;
		cls->public.origin_is_init = model->origin_is_init;
		cls->named = key.name;
	}
	cls->scope = key.scope;
	name_class(classes, entry);
	cls->public.base_name = cls->base_name;
	cls->selected =
		!glob || name_selected(glob, cls->base_name) || name_selected(glob, cls->long_name);
	g_ptr_array_add(classes->all, cls);
	g_hash_table_insert(classes->by_key, &entry->key, entry);
	return cls;
}

struct class_state *classes_find(struct classes *classes, const struct process *process,
				 const struct event *event)
{
	struct site site = replay_site(classes->replay, event->stack);
	struct class_key key = { process->scope, event->kind, event->name,
				 event->name ? NULL : site_frame(site) };
	struct class_entry *entry = g_hash_table_lookup(classes->by_key, &key);
	bool is_static = event->flags & EVENT_STATIC;

	if (entry)
		return &entry->state;
	return find_or_add(classes, key,
			   &(struct lock_class){
				   .is_static = is_static,
				   .origin = is_static ? (struct site){ 0 } : site,
				   .origin_is_init = !is_static && event->type == EVENT_INIT,
			   },
			   process);
}

struct class_state *classes_inherit(struct classes *classes, const struct process *process,
				    const struct class_state *parent)
{
	struct class_key key = ((const struct class_entry *)parent)->key;

	key.scope = process->scope;
	return find_or_add(classes, key, &parent->public, process);
}

static bool is_pthread_kind(enum lock_kind kind)
{
	return kind == LOCK_MUTEX || kind == LOCK_RWLOCK || kind == LOCK_SPIN;
}

bool classes_contradicts(const struct class_state *cls, const struct event *event)
{
	const struct class_key *key = &((const struct class_entry *)cls)->key;

	if (key->kind == LOCK_CUSTOM || event->kind == LOCK_CUSTOM) /* whatever it is built on */
		return key->kind != LOCK_CUSTOM;
	/* A runtime's lock may be built on a pthread lock, which the probes then see as such. */
	if (key->kind != event->kind)
		return is_pthread_kind(key->kind) == is_pthread_kind(event->kind) ||
		       key->kind == LOCK_FUTEX || event->kind == LOCK_FUTEX;
	if (event->name)
		return cls->named && event->name != key->name;
	/* It was first seen without a stack, and now it can be named. */
	return !key->name && !key->place && event->stack;
}
