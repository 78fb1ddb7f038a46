/*
 * From a YAML document to a struct config. Each section is a table of keys and a check of the entry
 * as a whole. Nothing in the file is ever ignored: what is not understood is an error with its
 * line.
 */
#include "config/config.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "base/spelling.h"
#include "config/document.h"

#define MAX_VALUE_SIZE 65536 /* -f rules writes whole C++ names */
#define MAX_LEVEL 1000000000
#define MAX_ARG 5 /* the arguments that x86-64 passes in registers */
#define MAX_KEYS 16

struct parser {
	struct config *config;
	yaml_document_t document;
	GHashTable *locks; /* name -> struct config_lock */
	struct error *err;
};

/* One "key: text" of an entry. */
struct value {
	const char *key;
	const char *text;
	int line;
};

struct key {
	const char *name;
	int (*read)(struct parser *parser, const struct value *value, void *field);
	size_t offset;
};

struct section {
	const char *name;
	const char *example;
	size_t entry_size;
	const void *defaults;
	const struct key *keys; /* up to one with no name; NULL if the entries are patterns */
	int (*check)(struct parser *parser, void *entry, int line);
};

__attribute__((format(printf, 3, 4))) static int fail(struct parser *parser, int line,
						      const char *format, ...)
{
	g_autofree char *problem = NULL;
	va_list args;

	va_start(args, format);
	problem = g_strdup_vprintf(format, args);
	va_end(args);
	return error_set(parser->err, EINVAL, "%s:%d: %s", parser->config->path, line, problem);
}

/* The user's text for a message: short, and with whatever is invisible spelled out. */
static char *shown(const char *text)
{
	g_autofree char *start = g_strndup(text, 80);

	return g_strescape(start, "\"\\");
}

static int fail_value(struct parser *parser, const struct value *value, const char *wanted)
{
	g_autofree char *text = shown(value->text);

	return fail(parser, value->line, "%s is '%s'; it must be %s", value->key, text, wanted);
}

static int fail_unknown(struct parser *parser, int line, const char *what, const char *word,
			const char *const *names, size_t count, const char *remedy)
{
	const char *nearest = spelling_nearest(word, names, count);
	g_autofree char *text = shown(word);
	g_autofree char *guess = nearest ? shown(nearest) : NULL;

	if (guess)
		return fail(parser, line, "unknown %s '%s'; did you mean '%s'?", what, text, guess);
	return fail(parser, line, "unknown %s '%s'; %s", what, text, remedy);
}

static int read_name(struct parser *parser, const struct value *value, void *field)
{
	(void)parser;
	*(char **)field = g_strdup(value->text);
	return 0;
}

static int read_pattern(struct parser *parser, const struct value *value, void *field)
{
	(void)parser;
	*(struct config_pattern *)field =
		(struct config_pattern){ g_strdup(value->text), value->line };
	return 0;
}

/* Decimal or hex. A leading zero does not mean octal. */
static bool parse_integer(const char *text, int64_t min, int64_t max, int64_t *number)
{
	bool hex = !g_ascii_strncasecmp(text, "0x", 2);

	return g_ascii_string_to_signed(text + 2 * hex, hex ? 16 : 10, min, max, number, NULL);
}

static int read_int(struct parser *parser, const struct value *value, int max, int *field)
{
	g_autofree char *wanted = NULL;
	int64_t number;

	if (parse_integer(value->text, 0, max, &number)) {
		*field = number;
		return 0;
	}
	wanted = g_strdup_printf("a whole number from 0 to %d", max);
	return fail_value(parser, value, wanted);
}

static int read_level(struct parser *parser, const struct value *value, void *field)
{
	return read_int(parser, value, MAX_LEVEL, field);
}

static int read_arg(struct parser *parser, const struct value *value, void *field)
{
	return read_int(parser, value, MAX_ARG, field);
}

static bool is_one_of(const char *text, const char *a, const char *b, const char *c)
{
	return !g_ascii_strcasecmp(text, a) || !g_ascii_strcasecmp(text, b) ||
	       !g_ascii_strcasecmp(text, c);
}

static bool parse_bool(const char *text, bool *truth)
{
	*truth = is_one_of(text, "true", "yes", "on");
	return *truth || is_one_of(text, "false", "no", "off");
}

static int read_bool(struct parser *parser, const struct value *value, void *field)
{
	return parse_bool(value->text, field) ? 0 : fail_value(parser, value, "true or false");
}

static int read_return_value(struct parser *parser, const struct value *value, void *field)
{
	bool truth;

	if (parse_bool(value->text, &truth))
		*(int64_t *)field = truth;
	else if (!parse_integer(value->text, INT64_MIN, INT64_MAX, field))
		return fail_value(parser, value, "a whole number, true or false");
	return 0;
}

static int read_lock(struct parser *parser, const struct value *value, void *field)
{
	const struct config *config = parser->config;
	const struct config_lock **lock = field;
	g_autofree const char **names = NULL;

	*lock = g_hash_table_lookup(parser->locks, value->text);
	if (*lock)
		return 0;
	names = g_new(const char *, config->lock_count);
	for (size_t i = 0; i < config->lock_count; i++)
		names[i] = config->locks[i].name;
	return fail_unknown(parser, value->line, "lock", value->text, names, config->lock_count,
			    "add an entry of that name under locks");
}

/* The three checks of an assert entry: their field is the entry, which has none to begin with. */
#define NO_CHECK ((enum config_check)(CONFIG_HOLDS + 1))

static int read_check(struct parser *parser, const struct value *value, void *field)
{
	struct config_assert *entry = field;
	bool truth;

	if (entry->check != NO_CHECK)
		return fail(parser, value->line, "an assert entry has one check; give %s its own",
			    value->key);
	if (strcmp(value->key, "holds_none") != 0) {
		entry->check = strcmp(value->key, "holds") ? CONFIG_NOT_HOLDS : CONFIG_HOLDS;
		return read_lock(parser, value, &entry->lock);
	}
	entry->check = CONFIG_HOLDS_NONE;
	if (!parse_bool(value->text, &truth) || !truth)
		return fail_value(parser, value, "true, or the entry be removed");
	return 0;
}

static int check_lock(struct parser *parser, void *entry, int line)
{
	struct config_lock *lock = entry;
	const struct config_lock *first;

	lock->line = line;
	if (!lock->name)
		return fail(parser, line, "this lock has no name; add one");
	if (!lock->variable.glob && !lock->init.glob)
		return fail(parser, line, "this entry matches no lock; add variable or init");
	first = g_hash_table_lookup(parser->locks, lock->name);
	if (first)
		return fail(parser, line, "the lock on line %d has the same name; rename one",
			    first->line);
	g_hash_table_insert(parser->locks, lock->name, lock);
	return 0;
}

static int check_allow(struct parser *parser, void *entry, int line)
{
	struct config_allow *allow = entry;

	allow->line = line;
	if (!allow->acquire || !allow->holding)
		return fail(parser, line, "an allow entry names two locks; add %s",
			    allow->acquire ? "holding" : "acquire");
	return 0;
}

static int check_assert(struct parser *parser, void *entry, int line)
{
	struct config_assert *assertion = entry;

	assertion->line = line;
	if (!assertion->at.glob)
		return fail(parser, line, "this assert entry names no function; add at");
	if (assertion->check == NO_CHECK)
		return fail(parser, line,
			    "this assert entry checks nothing; add holds, not_holds or holds_none");
	return 0;
}

static int check_function(struct parser *parser, void *entry, int line)
{
	struct config_function *function = entry;
	const struct config_pattern *roles = function->roles;

	function->line = line;
	if (!roles[CONFIG_ACQUIRE].glob && !roles[CONFIG_TRY_ACQUIRE].glob &&
	    !roles[CONFIG_ACQUIRE_SHARED].glob && !roles[CONFIG_TRY_ACQUIRE_SHARED].glob)
		return fail(parser, line, "no function of this entry takes the lock; add acquire");
	if (!roles[CONFIG_RELEASE].glob && !roles[CONFIG_RELEASE_SHARED].glob)
		return fail(parser, line,
			    "no function of this entry releases the lock; add release");
	if (function->name && function->arg != CONFIG_ARG_IMPLIED)
		return fail(
			parser, line,
			"name is for an implied lock, and arg for one that is passed; remove one");
	return 0;
}

static const struct key lock_keys[] = {
	{ "name", read_name, offsetof(struct config_lock, name) },
	{ "variable", read_pattern, offsetof(struct config_lock, variable) },
	{ "init", read_pattern, offsetof(struct config_lock, init) },
	{ "level", read_level, offsetof(struct config_lock, level) },
	{ "global", read_bool, offsetof(struct config_lock, global) },
	{ 0 },
};

static const struct key allow_keys[] = {
	{ "acquire", read_lock, offsetof(struct config_allow, acquire) },
	{ "holding", read_lock, offsetof(struct config_allow, holding) },
	{ "at", read_pattern, offsetof(struct config_allow, at) },
	{ 0 },
};

static const struct key assert_keys[] = {
	{ "at", read_pattern, offsetof(struct config_assert, at) },
	{ "holds", read_check, 0 },
	{ "not_holds", read_check, 0 },
	{ "holds_none", read_check, 0 },
	{ 0 },
};

#define ROLE(role, key)                                                                            \
	[role] = { key, read_pattern, offsetof(struct config_function, roles[role]) }

static const struct key function_keys[] = {
	ROLE(CONFIG_ACQUIRE, "acquire"),
	ROLE(CONFIG_TRY_ACQUIRE, "try_acquire"),
	ROLE(CONFIG_ACQUIRE_SHARED, "acquire_shared"),
	ROLE(CONFIG_TRY_ACQUIRE_SHARED, "try_acquire_shared"),
	ROLE(CONFIG_RELEASE, "release"),
	ROLE(CONFIG_RELEASE_SHARED, "release_shared"),
	ROLE(CONFIG_INIT, "init"),
	ROLE(CONFIG_DESTROY, "destroy"),
	{ "arg", read_arg, offsetof(struct config_function, arg) },
	{ "name", read_name, offsetof(struct config_function, name) },
	{ "try_success", read_return_value, offsetof(struct config_function, try_success) },
	{ "recursive", read_bool, offsetof(struct config_function, recursive) },
	{ 0 },
};
_Static_assert(G_N_ELEMENTS(function_keys) <= MAX_KEYS, "the longest table fits");

const char *config_role_key(enum config_role role)
{
	return function_keys[role].name;
}

/* In the order of reading: allow and assert refer to locks, wherever that stands in the file. */
enum {
	LOCKS,
	ALLOW,
	ASSERT,
	FUNCTIONS,
	SPANS,
	SKIP_FRAMES,
	SECTION_COUNT
};

static const struct section sections[SECTION_COUNT] = {
	[LOCKS] = { "locks", "{name: cache, variable: cache_lock}", sizeof(struct config_lock),
		    &(const struct config_lock){ .level = CONFIG_LEVEL_LEAF }, lock_keys,
		    check_lock },
	[ALLOW] = { "allow", "{acquire: cache, holding: log}", sizeof(struct config_allow),
		    &(const struct config_allow){ 0 }, allow_keys, check_allow },
	[ASSERT] = { "assert", "{at: cache_evict, holds: cache}", sizeof(struct config_assert),
		     &(const struct config_assert){ .check = NO_CHECK }, assert_keys,
		     check_assert },
	[FUNCTIONS] = { "functions", "{acquire: spin_take, release: spin_drop, arg: 0}",
			sizeof(struct config_function),
			&(const struct config_function){ .arg = CONFIG_ARG_IMPLIED,
							 .try_success = 1 },
			function_keys, check_function },
	[SPANS] = { "spans", "handle_request", sizeof(struct config_pattern), NULL, NULL, NULL },
	[SKIP_FRAMES] = { "skip_frames", "\"my_lock*\"", sizeof(struct config_pattern), NULL, NULL,
			  NULL },
};

static int line_of(const yaml_node_t *node)
{
	return node->start_mark.line + 1;
}

static const char *text_of(const yaml_node_t *node)
{
	return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_null(const yaml_node_t *node)
{
	const char *text = text_of(node);

	return text && (!*text || (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
				   is_one_of(text, "", "~", "null")));
}

static int read_value(struct parser *parser, const struct key *key, const yaml_node_t *node,
		      void *entry)
{
	g_autofree char *text = NULL;
	struct value value = { .key = key->name, .line = line_of(node) };

	if (!text_of(node))
		return fail(parser, value.line,
			    "%s takes one value; put it in quotes if it has brackets or ': '",
			    key->name);
	if (node->data.scalar.length > MAX_VALUE_SIZE)
		return fail(parser, value.line, "%s is over %d bytes; shorten it with a *",
			    key->name, MAX_VALUE_SIZE);
	if (strlen(text_of(node)) != node->data.scalar.length)
		return fail(parser, value.line, "%s holds a NUL; remove it", key->name);
	/* No name starts or ends with white space, and a block scalar ends with a line break. */
	text = g_strdup(text_of(node));
	value.text = g_strstrip(text);
	if (is_null(node) || !*value.text)
		return fail(parser, value.line, "%s has no value; give it one or remove it",
			    key->name);
	return key->read(parser, &value, (char *)entry + key->offset);
}

/* Sets values[i] to what @mapping has for names[i], which end with NULL. */
static int sort_keys(struct parser *parser, const yaml_node_t *mapping, const char **names,
		     const yaml_node_t **values)
{
	int lines[MAX_KEYS] = { 0 };

	for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
	     pair < mapping->data.mapping.pairs.top; pair++) {
		const yaml_node_t *key = yaml_document_get_node(&parser->document, pair->key);
		const char *word = text_of(key) ? text_of(key) : "[...]";
		size_t i = 0;

		while (names[i] && strcmp(names[i], word) != 0)
			i++;
		if (!names[i]) {
			g_autofree char *list = g_strjoinv(", ", (char **)names);
			g_autofree char *remedy = g_strconcat("the keys here are ", list, NULL);

			return fail_unknown(parser, line_of(key), "key", word, names, i,
					    strchr(word, ':') ? "put a space after the colon"
							      : remedy);
		}
		if (lines[i])
			return fail(parser, line_of(key), "%s is on line %d already; keep one",
				    word, lines[i]);
		lines[i] = line_of(key);
		values[i] = yaml_document_get_node(&parser->document, pair->value);
	}
	return 0;
}

static int read_entry(struct parser *parser, const struct section *section, const yaml_node_t *node,
		      void *entry)
{
	const yaml_node_t *values[MAX_KEYS] = { 0 };
	const char *names[MAX_KEYS] = { 0 };
	int result;

	if (!section->keys)
		return read_value(parser, &(struct key){ section->name, read_pattern, 0 }, node,
				  entry);
	if (node->type != YAML_MAPPING_NODE)
		return fail(parser, line_of(node), "an entry of %s has keys; write it like - %s",
			    section->name, section->example);
	memcpy(entry, section->defaults, section->entry_size);
	for (size_t i = 0; section->keys[i].name; i++)
		names[i] = section->keys[i].name;
	result = sort_keys(parser, node, names, values);
	for (size_t i = 0; names[i] && !result; i++)
		if (values[i])
			result = read_value(parser, &section->keys[i], values[i], entry);
	return result ? result : section->check(parser, entry, line_of(node));
}

/* Returns the entries, even if @result becomes an error. Does nothing if it is one already. */
static void *read_section(struct parser *parser, const struct section *section,
			  const yaml_node_t *node, size_t *count, int *result)
{
	const yaml_node_item_t *items;
	char *entries;

	if (*result || !node || is_null(node))
		return NULL;
	if (node->type != YAML_SEQUENCE_NODE) {
		*result = fail(parser, line_of(node), "%s is a list; write it like %s: [%s]",
			       section->name, section->name, section->example);
		return NULL;
	}
	items = node->data.sequence.items.start;
	*count = node->data.sequence.items.top - items;
	entries = g_malloc0_n(*count, section->entry_size);
	for (size_t i = 0; i < *count && !*result; i++)
		*result = read_entry(parser, section,
				     yaml_document_get_node(&parser->document, items[i]),
				     entries + i * section->entry_size);
	return entries;
}

static int read_root(struct parser *parser, const yaml_node_t *root)
{
	const yaml_node_t *nodes[SECTION_COUNT] = { 0 };
	const char *names[SECTION_COUNT + 1] = { 0 };
	struct config *config = parser->config;
	int result;

	if (!root || is_null(root))
		return 0;
	if (root->type != YAML_MAPPING_NODE)
		return fail(
			parser, line_of(root),
			"this is not a lockbpf config, which starts with a key such as 'locks:'");
	for (size_t i = 0; i < SECTION_COUNT; i++)
		names[i] = sections[i].name;
	result = sort_keys(parser, root, names, nodes);

#define READ(section, count)                                                                       \
	read_section(parser, &sections[section], nodes[section], count, &result)
	config->locks = READ(LOCKS, &config->lock_count);
	config->allows = READ(ALLOW, &config->allow_count);
	config->asserts = READ(ASSERT, &config->assert_count);
	config->functions = READ(FUNCTIONS, &config->function_count);
	config->spans = READ(SPANS, &config->span_count);
	config->skip_frames = READ(SKIP_FRAMES, &config->skip_frame_count);
#undef READ
	return result;
}

int config_parse(const char *path, const char *text, size_t size, struct config **config,
		 struct error *err)
{
	struct parser parser = { .err = err };
	int result = document_load(path, text, size, &parser.document, err);

	*config = NULL;
	if (result)
		return result;
	parser.config = g_new0(struct config, 1);
	parser.config->path = g_strdup(path);
	parser.locks = g_hash_table_new(g_str_hash, g_str_equal);
	result = read_root(&parser, yaml_document_get_root_node(&parser.document));
	g_hash_table_destroy(parser.locks);
	yaml_document_delete(&parser.document);
	if (result)
		config_free(parser.config);
	else
		*config = parser.config;
	return result;
}
