#include "report/format.h"

extern const struct format text_format, json_format, events_format;

const struct format *const formats[] = {
	&text_format,
	&json_format,
	&events_format,
	NULL,
};
