/* The types of a flight recording, as the recording itself describes them to its reader. */
#pragma once

#include <glib.h>

enum jfr_type {
	JFR_METADATA, /* these two are records of the format itself */
	JFR_POOLS,
	JFR_BOOLEAN,
	JFR_INT,
	JFR_LONG,
	JFR_STRING,
	JFR_THREAD,
	JFR_CLASS,
	JFR_CLASS_LOADER,
	JFR_PACKAGE,
	JFR_SYMBOL,
	JFR_FRAME_TYPE,
	JFR_METHOD,
	JFR_STACK_FRAME,
	JFR_STACK_TRACE,
	JFR_CONTENT_TYPE,
	JFR_TIMESTAMP,
	JFR_TIMESPAN,
	JFR_MEMORY_ADDRESS,
	JFR_MONITOR_ENTER,
	JFR_TYPE_COUNT
};

/* @text may be NULL. */
void jfr_put_string(GString *bytes, const char *text);

/* The metadata event, after its size. The same for every chunk. */
GString *jfr_metadata_new(void);
