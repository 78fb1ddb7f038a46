/* The names of event types and lock kinds. They appear in reports, where scripts rely on them. */
#include "recording/event.h"

static const char *const type_names[] = {
	[EVENT_PROCESS_START] = "process-start",
	[EVENT_PROCESS_EXIT] = "process-exit",
	[EVENT_THREAD_START] = "thread-start",
	[EVENT_THREAD_NAME] = "thread-name",
	[EVENT_THREAD_EXIT] = "thread-exit",
	[EVENT_PROBES_ON] = "probes-on",
	[EVENT_PROBES_OFF] = "probes-off",
	[EVENT_DISTURBED_BEGIN] = "disturbed-begin",
	[EVENT_DISTURBED_END] = "disturbed-end",
	[EVENT_GAP] = "gap",
	[EVENT_ACQUIRE] = "acquire",
	[EVENT_ACQUIRED] = "acquired",
	[EVENT_FAILED] = "failed",
	[EVENT_RELEASE] = "release",
	[EVENT_COND_WAIT] = "cond-wait",
	[EVENT_INIT] = "init",
	[EVENT_DESTROY] = "destroy",
	[EVENT_ASSERT] = "assert",
	[EVENT_CHECKPOINT] = "checkpoint",
	[EVENT_SPAN_ENTER] = "span-enter",
	[EVENT_SPAN_EXIT] = "span-exit",
	[EVENT_WAIT] = "wait",
	[EVENT_WAKE] = "wake",
	[EVENT_WAIT_END] = "wait-end",
	[EVENT_OFF_CPU] = "off-cpu",
	[EVENT_BLOCKED] = "blocked",
	[EVENT_SNAPSHOT] = "snapshot",
	[EVENT_THREAD_STACK] = "thread-stack",
	[EVENT_FAILED_STACKS] = "failed-stacks",
	[EVENT_NOTE] = "note",
	[EVENT_END] = "end",
	[EVENT_OWNER_ASLEEP] = "owner-asleep",
};
_Static_assert(sizeof(type_names) / sizeof(type_names[0]) == EVENT_TYPE_COUNT, "name every type");

static const char *const kind_names[] = {
	[LOCK_NONE] = "none",
	[LOCK_MUTEX] = "mutex",
	[LOCK_RWLOCK] = "rwlock",
	[LOCK_SPIN] = "spin",
	[LOCK_CUSTOM] = "custom",
	[LOCK_FUTEX] = "futex",
	[LOCK_MONO] = "mono",
	[LOCK_MALLOC] = "malloc",
	[LOCK_STDIO] = "stdio",
	[LOCK_LOADER] = "loader",
	[LOCK_LIBC] = "libc",
	[LOCK_RUST_MUTEX] = "rust-mutex",
	[LOCK_RUST_RWLOCK] = "rust-rwlock",
	[LOCK_GLIB_MUTEX] = "glib-mutex",
	[LOCK_GLIB_RWLOCK] = "glib-rwlock",
	[LOCK_ABSL_MUTEX] = "absl-mutex",
	[LOCK_OMP_LOCK] = "omp-lock",
	[LOCK_OMP_CRITICAL] = "omp-critical",
	[LOCK_PYTHON_GIL] = "python-gil",
	[LOCK_PYTHON_LOCK] = "python-lock",
	[LOCK_JAVA_MONITOR] = "java-monitor",
	[LOCK_MONO_MONITOR] = "mono-monitor",
	[LOCK_INNODB_LATCH] = "innodb-latch",
};
_Static_assert(sizeof(kind_names) / sizeof(kind_names[0]) == LOCK_KIND_COUNT, "name every kind");

const char *event_type_name(enum event_type type)
{
	return type_names[type];
}

const char *lock_kind_name(enum lock_kind kind)
{
	return kind_names[kind];
}
