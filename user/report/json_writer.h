/*
 * JSON through yajl. Each call takes the key of its value, or NULL inside an array and at the top.
 * Strings from a target come out as valid UTF-8, with every control character escaped.
 */
#pragma once

#include <stdio.h>
#include <yajl/yajl_gen.h>

#include "analysis/result.h"

enum json_style {
	JSON_COMPACT,
	JSON_INDENTED,
	JSON_IN_HTML, /* compact, and "<" is escaped, so that no string can end a script element */
};

/* Streams to @out. Ended by yajl_gen_free(). */
yajl_gen json_writer_new(FILE *out, enum json_style style);

void json_object_open(yajl_gen json, const char *key);
void json_object_close(yajl_gen json);
void json_array_open(yajl_gen json, const char *key);
void json_array_close(yajl_gen json);

void json_string(yajl_gen json, const char *key, const char *text); /* NULL gives null */
void json_uint(yajl_gen json, const char *key, uint64_t value);
void json_double(yajl_gen json, const char *key, double value);
void json_bool(yajl_gen json, const char *key, bool value);

/* As docs/json.md lays them out. A NULL stack is an empty array. */
void json_stack(yajl_gen json, const char *key, const struct stack *stack);
