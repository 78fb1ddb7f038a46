#include "report/format.h"

extern const struct format text_format, json_format, events_format;
extern const struct format mono_format, rules_format;

const struct format *const formats[] = {
	&text_format, &json_format, &mono_format, &rules_format, &events_format, NULL,
};
