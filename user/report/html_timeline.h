/* What the page keeps of any number of intervals: the longest, and the waiting over time. */
#pragma once

#include "report/html_tables.h"

struct html_timeline;

struct html_timeline *html_timeline_new(void);
void html_timeline_free(struct html_timeline *timeline);

void html_timeline_add(struct html_timeline *timeline, const struct interval *interval,
		       uint32_t recording);
/* Adds at most 3.5 MB to @data. */
void html_timeline_write(struct html_timeline *timeline, struct html_data *data);
