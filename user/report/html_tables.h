/*
 * The page's data: one JSON document, and the tables that it refers to by row number, from 1. All
 * are written to memory as they grow, so that the page's size is known at every step.
 */
#pragma once

#include "report/export.h"
#include "report/json_writer.h"

enum html_part {
	HTML_TEXT,   /* safe strings */
	HTML_FRAME,  /* [function, location] */
	HTML_STACK,  /* frames, innermost first, without the lock's wrappers */
	HTML_LOCK,   /* { name, kind, pid } */
	HTML_THREAD, /* { name, recording, pid, tid } */
	HTML_REPORT,
	HTML_PART_COUNT
};

struct html_data {
	yajl_gen json; /* the report's */
	size_t limit;
	struct html_table {
		struct numbering rows;
		yajl_gen json;
		FILE *file;
		char *bytes;
		size_t size;
	} parts[HTML_PART_COUNT];
};

int html_data_open(struct html_data *data, struct error *err);
void html_data_close(struct html_data *data);
/* Ends the data, and writes each part as a script element. */
void html_data_write(struct html_data *data, FILE *out);

/* Lets what comes next add @bytes, tables included. Its writer asks for room before each item. */
void html_data_allow(struct html_data *data, size_t bytes);
bool html_data_has_room(const struct html_data *data);

/* Each writes a row number to the report, or 0 for nothing. @key is as in json_writer.h. */
void html_put_text(struct html_data *data, const char *key, const char *text);
void html_put_stack(struct html_data *data, const char *key, struct site site);
void html_put_lock(struct html_data *data, const char *key, const struct lock_class *lock);
void html_put_thread(struct html_data *data, const char *key, const struct thread_ref *thread,
		     uint32_t recording);

/* Writes a name from the target itself: safe, and of a bounded length. NULL gives null. */
void html_put_name(yajl_gen json, const char *key, const char *name);
