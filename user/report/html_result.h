/* The result as the page's data. */
#pragma once

#include "report/html_tables.h"

/* Adds about 5 MB to @data at most: each list is cut from its least end, and the page says so. */
void html_put_result(struct html_data *data, const struct result *result,
		     const struct filter *filter);
