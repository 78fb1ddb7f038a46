/* The parts of -f json that a diff writes too. */
#pragma once

#include "report/format.h"
#include "report/json_writer.h"

/* An array of @count items, each written by @put_item, in which i is its index. */
#define JSON_LIST(json, key, count, put_item)                                                      \
	do {                                                                                       \
		json_array_open(json, key);                                                        \
		for (size_t i = 0; i < (count); i++)                                               \
			(put_item);                                                                \
		json_array_close(json);                                                            \
	} while (0)

/* The outer object, with its schema. Indented on a terminal, else one line. */
yajl_gen json_report_open(const struct format_options *options);
void json_report_close(yajl_gen json, const struct format_options *options);

void json_coverage(yajl_gen json, const char *key, const struct result *result);
void json_finding_fields(yajl_gen json, const struct finding *finding);
void json_edge_fields(yajl_gen json, const struct order_edge *edge);
