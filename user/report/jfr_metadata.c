/* Values carry no tags: jfr.c writes each type's fields in the order of this table. */
#include "report/jfr_metadata.h"

#include <string.h>

#include "report/export.h"

#define MAX_FIELDS 8
#define ANNOTATION "java.lang.annotation.Annotation"

enum storage {
	IN_PLACE,
	IN_POOL,
	IN_ARRAY
};

struct field {
	const char *name;
	enum jfr_type type;
	enum storage storage;
	enum jfr_type annotation;
};

static const struct type {
	const char *name;
	struct field fields[MAX_FIELDS];
	const char *super_type;
	bool simple; /* read as its only field */
	enum jfr_type annotation;
} types[JFR_TYPE_COUNT] = {
	/* clang-format off */
	[JFR_BOOLEAN] = { .name = "boolean" },
	[JFR_INT] = { .name = "int" },
	[JFR_LONG] = { .name = "long" },
	[JFR_STRING] = { .name = "java.lang.String" },
	[JFR_THREAD] = { .name = "java.lang.Thread", .fields = {
		{ "osName", .type = JFR_STRING },
		{ "osThreadId", .type = JFR_LONG },
		{ "javaName", .type = JFR_STRING },
		{ "javaThreadId", .type = JFR_LONG } } },
	[JFR_CLASS] = { .name = "java.lang.Class", .fields = {
		{ "classLoader", JFR_CLASS_LOADER, .storage = IN_POOL },
		{ "name", JFR_SYMBOL, .storage = IN_POOL },
		{ "package", JFR_PACKAGE, .storage = IN_POOL },
		{ "modifiers", .type = JFR_INT } } },
	[JFR_CLASS_LOADER] = { .name = "jdk.types.ClassLoader", .fields = {
		{ "type", JFR_CLASS, .storage = IN_POOL },
		{ "name", JFR_SYMBOL, .storage = IN_POOL } } },
	[JFR_PACKAGE] = { .name = "jdk.types.Package", .fields = {
		{ "name", JFR_SYMBOL, .storage = IN_POOL } } },
	[JFR_SYMBOL] = { .name = "jdk.types.Symbol", .simple = true, .fields = {
		{ "string", .type = JFR_STRING } } },
	[JFR_FRAME_TYPE] = { .name = "jdk.types.FrameType", .simple = true, .fields = {
		{ "description", .type = JFR_STRING } } },
	[JFR_METHOD] = { .name = "jdk.types.Method", .fields = {
		{ "type", JFR_CLASS, .storage = IN_POOL },
		{ "name", JFR_SYMBOL, .storage = IN_POOL },
		{ "descriptor", JFR_SYMBOL, .storage = IN_POOL },
		{ "modifiers", .type = JFR_INT },
		{ "hidden", .type = JFR_BOOLEAN } } },
	[JFR_STACK_FRAME] = { .name = "jdk.types.StackFrame", .fields = {
		{ "method", JFR_METHOD, .storage = IN_POOL },
		{ "lineNumber", .type = JFR_INT },
		{ "bytecodeIndex", .type = JFR_INT },
		{ "type", JFR_FRAME_TYPE, .storage = IN_POOL } } },
	[JFR_STACK_TRACE] = { .name = "jdk.types.StackTrace", .fields = {
		{ "truncated", .type = JFR_BOOLEAN },
		{ "frames", JFR_STACK_FRAME, .storage = IN_ARRAY } } },
	[JFR_CONTENT_TYPE] = { "jdk.jfr.ContentType", .super_type = ANNOTATION },
	[JFR_TIMESTAMP] = { "jdk.jfr.Timestamp", .super_type = ANNOTATION,
		.annotation = JFR_CONTENT_TYPE, .fields = { { "value", .type = JFR_STRING } } },
	[JFR_TIMESPAN] = { "jdk.jfr.Timespan", .super_type = ANNOTATION,
		.annotation = JFR_CONTENT_TYPE, .fields = { { "value", .type = JFR_STRING } } },
	[JFR_MEMORY_ADDRESS] = { "jdk.jfr.MemoryAddress", .super_type = ANNOTATION,
		.annotation = JFR_CONTENT_TYPE },
	[JFR_MONITOR_ENTER] = { "jdk.JavaMonitorEnter", .super_type = "jdk.jfr.Event", .fields = {
		{ "startTime", JFR_LONG, .annotation = JFR_TIMESTAMP },
		{ "duration", JFR_LONG, .annotation = JFR_TIMESPAN },
		{ "eventThread", JFR_THREAD, .storage = IN_POOL },
		{ "stackTrace", JFR_STACK_TRACE, .storage = IN_POOL },
		{ "monitorClass", JFR_CLASS, .storage = IN_POOL },
		{ "previousOwner", JFR_THREAD, .storage = IN_POOL },
		{ "address", JFR_LONG, .annotation = JFR_MEMORY_ADDRESS },
		{ "weightedDuration", JFR_LONG, .annotation = JFR_TIMESPAN } } },
	/* clang-format on */
};

struct tree {
	GString *bytes;
	struct numbering strings;
};

void jfr_put_string(GString *bytes, const char *text)
{
	enum {
		STRING_NULL = 0,
		STRING_UTF8 = 3
	};

	g_string_append_c(bytes, text ? STRING_UTF8 : STRING_NULL);
	if (text) {
		put_leb128(bytes, strlen(text));
		g_string_append(bytes, text);
	}
}

static void put_word(struct tree *tree, const char *word)
{
	put_leb128(tree->bytes, numbering_add(&tree->strings, word) - 1);
}

/* @attributes are pairs, ended by a NULL key. Those with a NULL value are left out. */
static void put_element(struct tree *tree, const char *name, const char *const *attributes,
			size_t child_count)
{
	size_t count = 0;

	for (const char *const *pair = attributes; pair[0]; pair += 2)
		count += pair[1] != NULL;
	put_word(tree, name);
	put_leb128(tree->bytes, count);
	for (const char *const *pair = attributes; pair[0]; pair += 2) {
		if (pair[1]) {
			put_word(tree, pair[0]);
			put_word(tree, pair[1]);
		}
	}
	put_leb128(tree->bytes, child_count);
}

#define ATTRIBUTES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static void put_annotation(struct tree *tree, enum jfr_type annotation)
{
	g_autofree char *id = g_strdup_printf("%d", annotation);
	const char *unit = types[annotation].fields[0].name ? "TICKS" : NULL;

	if (annotation)
		put_element(tree, "annotation", ATTRIBUTES("class", id, "value", unit), 0);
}

static void put_field(struct tree *tree, const struct field *field)
{
	g_autofree char *id = g_strdup_printf("%d", field->type);

	put_element(tree, "field",
		    ATTRIBUTES("name", field->name, "class", id, "constantPool",
			       field->storage == IN_POOL ? "true" : NULL, "dimension",
			       field->storage == IN_ARRAY ? "1" : NULL),
		    field->annotation != 0);
	put_annotation(tree, field->annotation);
}

static void put_type(struct tree *tree, const struct type *type)
{
	g_autofree char *id = g_strdup_printf("%td", type - types);
	size_t field_count = 0;

	while (field_count < MAX_FIELDS && type->fields[field_count].name)
		field_count++;
	put_element(tree, "class",
		    ATTRIBUTES("name", type->name, "id", id, "superType", type->super_type,
			       "simpleType", type->simple ? "true" : NULL),
		    field_count + (type->annotation != 0));
	for (size_t i = 0; i < field_count; i++)
		put_field(tree, &type->fields[i]);
	put_annotation(tree, type->annotation);
}

GString *jfr_metadata_new(void)
{
	g_autoptr(GString) elements = g_string_new(NULL);
	struct tree tree = { .bytes = elements };
	GString *event = g_string_new(NULL);

	numbering_init_strings(&tree.strings);
	put_element(&tree, "root", ATTRIBUTES(NULL), 2);
	put_element(&tree, "metadata", ATTRIBUTES(NULL), JFR_TYPE_COUNT - JFR_BOOLEAN);
	for (int type = JFR_BOOLEAN; type < JFR_TYPE_COUNT; type++)
		put_type(&tree, &types[type]);
	put_element(&tree, "region", ATTRIBUTES("locale", "en_US", "gmtOffset", "0"), 0);

	put_leb128(event, JFR_METADATA);
	put_leb128(event, 0); /* start */
	put_leb128(event, 0); /* duration */
	put_leb128(event, 1); /* the id of this metadata */
	put_leb128(event, tree.strings.items->len);
	for (guint i = 0; i < tree.strings.items->len; i++)
		jfr_put_string(event, tree.strings.items->pdata[i]);
	numbering_clear(&tree.strings);
	return g_string_append_len(event, elements->str, elements->len);
}
