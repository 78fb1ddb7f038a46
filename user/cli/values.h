/* The kinds of value that options take. Each parser takes the whole text, or refuses it. */
#pragma once

#include "cli/options.h"

extern const struct value_type switch_value;	   /* bool */
extern const struct value_type text_value;	   /* const char * */
extern const struct value_type file_value;	   /* const char * */
extern const struct value_type directory_value;	   /* const char * */
extern const struct value_type directories_value;  /* adds to a GPtrArray * */
extern const struct value_type pids_value;	   /* adds to a GArray * of uint32_t */
extern const struct value_type time_value;	   /* uint64_t, in nanoseconds */
extern const struct value_type size_value;	   /* uint64_t, in bytes */
extern const struct value_type percent_value;	   /* double */
extern const struct value_type count_value;	   /* size_t */
extern const struct value_type format_value;	   /* const struct format * */
extern const struct value_type stack_choice_value; /* int */
extern const struct value_type fail_level_value;   /* int */

/* The fixed words of @type, joined by @separator. */
char *value_type_words(const struct value_type *type, const char *separator);
