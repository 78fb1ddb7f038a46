#include "report/format.h"

extern const struct format text_format, json_format, events_format;
extern const struct format html_format, folded_format, pprof_format, trace_format, dot_format;
extern const struct format bgv_format, jfr_format, dvm_format;
extern const struct format mono_format, rules_format;

const struct format *const formats[] = {
	&text_format,  &json_format,  &html_format,   &folded_format, &pprof_format,
	&trace_format, &dot_format,   &bgv_format,    &jfr_format,    &dvm_format,
	&mono_format,  &rules_format, &events_format, NULL,
};
