/*
 * Lock classes and their names. A class is the locks of one kind, in one scope, that have the same
 * name from the source or, lacking one, were first seen at the same place.
 */
#pragma once

#include "analysis/replay.h"

struct classes *classes_new(struct replay *replay);
void classes_free(struct classes *classes);

/* The scope of @process as it is named now. */
uint32_t classes_scope(struct classes *classes, const struct process *process);

/* The class of a lock that is first seen in @event. */
struct class_state *classes_find(struct classes *classes, const struct process *process,
				 const struct event *event);
/* The class that the copy of a lock of class @parent has in the forked @process. */
struct class_state *classes_inherit(struct classes *classes, const struct process *process,
				    const struct class_state *parent);

/* Whether @event shows that a lock of this class has given way to another at its address. */
bool classes_contradicts(const struct class_state *cls, const struct event *event);

/* Every struct class_state, by id. */
const GPtrArray *classes_all(const struct classes *classes);
