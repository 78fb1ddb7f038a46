#include "capture/runtimes.h"

#include <fnmatch.h>
#include <glib.h>

/* The rows leave out the fields that they do not need. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define ANY(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define RULES(table) .rules = (table), .rule_count = G_N_ELEMENTS(table)

bool globs_match(globs patterns, const char *name)
{
	for (; name && patterns && *patterns; patterns++) {
		if (!fnmatch(*patterns, name, 0))
			return true;
	}
	return false;
}

/* The C library */

const struct library_rule library_rules[] = {
	{ ANY("pthread_mutex_*lock*", "mtx_*lock"), 0, ON_MUTEX, LOCK_MUTEX },
	{ ANY("pthread_rwlock_*rdlock*"), 0, ON_RWLOCK, LOCK_RWLOCK, EVENT_SHARED },
	{ ANY("pthread_rwlock_*wrlock*"), 0, ON_RWLOCK, LOCK_RWLOCK },
	/* glibc sleeps on a condition with FUTEX_WAIT_BITSET, and retakes the mutex without. */
	{ ANY("pthread_cond_*wait*"), PLAIN_WAIT, ON_MUTEX, LOCK_MUTEX },
	{ ANY("pthread_cond_*wait*"), 0, ON_CONDITION, LOCK_NONE },
	{ ANY("*sem_*wait*"), 0, ON_SEMAPHORE, LOCK_NONE },
	{ ANY("pthread_*join*", "thrd_join", "pthread_barrier_wait", "aio_suspend*"), 0, 0,
	  LOCK_NONE },
	/* The signaller waits for earlier waiters to get a CPU and leave. */
	{ ANY("pthread_cond_signal", "pthread_cond_broadcast"), 0, 0, LOCK_NONE },
	{ ANY("syscall"), 0, ON_FUTEX, LOCK_FUTEX },
	{ NULL },
};

const globs library_functions =
	ANY("pthread_*", "lll_*", "futex_*", "futex", "mtx_*", "cnd_*", "thrd_*", "sem_*",
	    "new_sem_wait*", "do_futex_wait", "timedwait*", "syscall", "syscall_*", "cp_end",
	    "cp_begin", "wake", "lockfile", "unlockfile");

static const char *const malloc_functions[] = {
	"malloc",      "calloc",	 "realloc",	  "free",	   "cfree",
	"memalign",    "posix_memalign", "aligned_alloc", "libc_malloc*",  "libc_calloc*",
	"libc_free",   "libc_realloc",	 "libc_memalign", "mid_memalign",  "int_malloc",
	"int_free*",   "int_realloc",	 "arena_get*",	  "tcache_*",	   "malloc_arena_*",
	"malloc_trim", "mallinfo*",	 "mallopt",	  "int_new_arena", NULL
};

static const struct wait_rule malloc_rules[] = {
	{ malloc_functions, ON_LIBC_LOCK, { LOCK_MALLOC, .name = "malloc arena" } },
};

static const char *const stdio_functions[] = {
	"printf",     "fprintf",   "vprintf",	  "vfprintf*",	  "buffered_vfprintf",
	"printf_chk", "wprintf",   "fwprintf",	  "vfwprintf*",	  "fprintf_chk",
	"puts",	      "fputs",	   "fputc",	  "putc",	  "putchar",
	"fwrite",     "fflush",	   "perror",	  "fread",	  "fread_chk",
	"fgets",      "fgets_chk", "fgetc",	  "getc",	  "getchar",
	"ungetc",     "getline",   "getdelim",	  "vfscanf*",	  "isoc*_*scanf",
	"fopen",      "fopen64",   "fclose",	  "fseek",	  "fseeko*",
	"ftell",      "ftello*",   "rewind",	  "feof",	  "ferror",
	"IO_*",	      "flockfile", "funlockfile", "locking_*etc", "locking_putc",
	NULL
};

static const struct wait_rule stdio_rules[] = {
	{ stdio_functions, ON_LIBC_LOCK, { LOCK_STDIO } },
};

/* These only cut the stack. Which mutexes are the loader's is told by their addresses. */
static const struct wait_rule loader_rules[] = {
	{ NULL, IN_RUNTIME | IN_CALL, { LOCK_NONE } },
	{ NULL, IN_RUNTIME | ON_MUTEX, { LOCK_MUTEX } },
};

/* C++ and Rust */

static const struct wait_rule cxx_rules[] = {
	{ NULL, IN_RUNTIME | ON_FUTEX, { LOCK_NONE } },
};

static const struct wait_rule absl_rules[] = {
	/* Trans retakes the mutex after a CondVar's wait. */
	{ ANY("absl::*Mutex::Trans"), ON_FUTEX, { LOCK_ABSL_MUTEX, .layout = LAYOUT_PARKED } },
	{ ANY("absl::*LockWhen*", "absl::*Mutex::Await*", "absl::*CondVar::Wait*",
	      "absl::*Notification::Wait*"),
	  ON_FUTEX,
	  { LOCK_NONE } },
	{ ANY("absl::*Mutex::ReaderLock", "absl::*Mutex::lock_shared"),
	  ON_FUTEX,
	  { LOCK_ABSL_MUTEX, EVENT_SHARED, LAYOUT_PARKED } },
	{ ANY("absl::*Mutex::LockSlow"), ON_FUTEX, { LOCK_ABSL_MUTEX, .layout = LAYOUT_PARKED } },
};

/* Since Rust 1.62; the modules' paths have changed often since. Before it they were pthread's. */
static const struct wait_rule rust_rules[] = {
	{ ANY("std::sys*Mutex*::lock_contended"), ON_FUTEX, { LOCK_RUST_MUTEX } },
	{ ANY("std::sys*RwLock*::read_contended"), ON_FUTEX, { LOCK_RUST_RWLOCK, EVENT_SHARED } },
	{ ANY("std::sys*RwLock*::write_contended"),
	  ON_FUTEX,
	  { LOCK_RUST_RWLOCK, .layout = LAYOUT_RUST_WRITER } },
	{ ANY("std::sys*Condvar*::wait*", "std::sync::*Condvar*::wait*", "std::sync::barrier::*",
	      "std::sync::mpsc::*", "std::sync::mpmc::*", "std::sys*Parker*::park*",
	      "std::thread::*park", "std::thread::*park_timeout", "parking_lot::condvar::*"),
	  ON_FUTEX,
	  { LOCK_NONE } },
};

/* GLib and OpenMP */

static const struct wait_rule glib_rules[] = {
	{ ANY("g_mutex_lock*", "g_bit_lock*", "g_pointer_bit_lock*"),
	  ON_FUTEX,
	  { LOCK_GLIB_MUTEX } },
	{ ANY("g_cond_wait*"), ON_FUTEX, { LOCK_NONE } },
	{ ANY("g_rec_mutex_*"), ON_MUTEX, { LOCK_GLIB_MUTEX } },
	{ ANY("g_rw_lock_*"), ON_RWLOCK, { LOCK_GLIB_RWLOCK } },
};

static const struct wait_rule openmp_rules[] = {
	{ ANY("omp_set_lock*", "omp_set_nest_lock*"), ON_FUTEX, { LOCK_OMP_LOCK } },
	{ ANY("GOMP_critical_start"), ON_FUTEX, { LOCK_OMP_CRITICAL, .name = "omp critical" } },
	{ ANY("GOMP_critical_name_start"), ON_FUTEX, { LOCK_OMP_CRITICAL } },
	{ ANY("GOMP_atomic_start"), ON_FUTEX, { LOCK_OMP_CRITICAL, .name = "omp atomic" } },
	/* Every mutex of libgomp's sleeps on -1. Its barriers, tasks and idle threads do not. */
	{ NULL, IN_RUNTIME | ON_FUTEX | VALUE_MINUS_ONE, { LOCK_FUTEX } },
	{ NULL, IN_RUNTIME | ON_FUTEX, { LOCK_NONE } },
};

/* CPython */

static const struct wait_rule gil_rules[] = {
	{ NULL, AT_GIL, { LOCK_PYTHON_GIL, .polls = true } },
};

#define PYTHON_LOCK LOCK_PYTHON_LOCK, .name = "threading.Lock"
#define PYTHON_DOUBT                                                                               \
	.unproven = true,                                                                          \
	.note = "A Python lock may also serve as a signal, so a wait in lock.acquire() is unclassified unless threads were seen to use `with` on that lock or to take turns with it."

static const struct wait_rule python_rules[] = {
	/* From Python 3.13, every wait is on a semaphore of its own. */
	{ ANY("PyParkingLot_Park"), ON_SEMAPHORE, { LOCK_FUTEX } },
	{ ANY("PyThread_acquire_lock*"),
	  ON_SEMAPHORE,
	  { LOCK_NONE },
	  ANY("_queue.*", "queue_SimpleQueue_get*") },
	/* Conditions and joins call acquire() as a method, as others may. `with` calls it bound. */
	{ ANY("PyObject_CallNoArg*"), ON_SEMAPHORE, { PYTHON_LOCK } },
	{ ANY("PyObject_Vectorcall*"), ON_SEMAPHORE, { PYTHON_LOCK, PYTHON_DOUBT } },
	{ ANY("PyObject_MakeTpCall"), ON_SEMAPHORE, { PYTHON_LOCK } },
	{ ANY("PyThread_acquire_lock*"), ON_SEMAPHORE, { PYTHON_LOCK, PYTHON_DOUBT } },
};

/* Virtual machines */

static const struct wait_rule hotspot_rules[] = {
	{ ANY("ObjectMonitor::EnterI", "ObjectMonitor::ReenterI", "ObjectMonitor::enter_internal",
	      "ObjectMonitor::reenter_internal"),
	  ON_CONDITION,
	  { LOCK_JAVA_MONITOR, .layout = LAYOUT_PARKED, .polls = true } },
	{ ANY("os::PlatformEvent::*park"), IN_CALL, { .plumbing = true } },
	{ ANY("Parker::park"),
	  ON_CONDITION,
	  { LOCK_NONE,
	    .note = "Java's synchronized is seen. Waits for java.util.concurrent's locks look the same as an idle pool's, and are not listed." } },
	{ ANY("LinuxWaitBarrier::wait"), ON_FUTEX, { LOCK_NONE } },
};

static const struct wait_rule mono_rules[] = {
	{ ANY("mono_monitor_try_enter*", "*icall_wrapper_mono_monitor_enter*"),
	  ON_CONDITION,
	  { LOCK_MONO_MONITOR, .layout = LAYOUT_CONDITION } },
};

/* Go's idle threads sleep on 0, and its runtime's own locks on 2. */
static const struct wait_rule go_rules[] = {
	{ NULL,
	  IN_GO | ON_FUTEX | VALUE_ZERO,
	  { LOCK_NONE,
	    .note = "Go's own locks and channels park goroutines, not threads: their waits are not seen, and their order cannot be checked." } },
};

/* A latch that is held is never 0. MariaDB's only other futex, for group commit, sleeps on 0. */
static const struct wait_rule mariadb_rules[] = {
	{ NULL,
	  IN_RUNTIME | ON_FUTEX | VALUE_NONZERO,
	  { LOCK_INNODB_LATCH, .layout = LAYOUT_INNODB_LATCH } },
};

static const char *const hotspot_modules[] = { "libjvm.so", NULL };
static const char *const mono_modules[] = { "mono-sgen", "mono-boehm", "libmonosgen-*",
					    "libmonoboehm-*", NULL };

const struct runtime runtimes[] = {
	{ ANY("take_gil", "drop_gil", "PyEval_SaveThread", "PyEval_RestoreThread",
	      "PyEval_AcquireThread", "PyEval_ReleaseThread", "PyEval_ReleaseLock",
	      "PyGILState_Ensure", "PyGILState_Release", "PyThreadState_Attach", "PyCOND_*"),
	  RULES(gil_rules) },
	{ malloc_functions, RULES(malloc_rules) },
	{ stdio_functions, RULES(stdio_rules) },
	{ ANY("dl_iterate_phdr"), ANY("ld-linux*", "libc.so*", "libdl.so*"), RULES(loader_rules) },
	{ ANY("std::__atomic_futex_unsigned*", "std::__detail::__platform_wait*",
	      "std::__detail::__waiter*", "std::__atomic_wait_address*",
	      "std::__1::__libcpp_atomic_wait*"),
	  RULES(cxx_rules) },
	{ ANY("absl::*Mutex*::*", "absl::*CondVar::*", "absl::*Notification::*",
	      "absl::*synchronization_internal::*", "AbslInternalPerThreadSem*"),
	  ANY("libabsl_synchronization*"), RULES(absl_rules) },
	{ ANY("std::sys*::futex::*", "std::sys*::mutex::*", "std::sys*::rwlock::*",
	      "std::sys*::condvar::*", "std::sys*::locks::*", "std::sync::*", "std::thread::*park",
	      "std::thread::*park_timeout", "core::ptr::drop_in_place<std::sync::*",
	      "core::mem::drop*", "parking_lot::condvar::*", "parking_lot_core::*"),
	  RULES(rust_rules) },
	{ ANY("g_mutex_*", "g_rec_mutex_*", "g_rw_lock_*", "g_cond_*", "g_bit_*lock*",
	      "g_pointer_bit_*lock*", "g_futex_*"),
	  RULES(glib_rules) },
	{ ANY("GOMP_*", "gomp_*", "omp_*set_*lock*"), ANY("libgomp*.so*"), RULES(openmp_rules) },
	{ ANY("PyThread_acquire_lock*", "PyThread_release_lock", "acquire_timed",
	      "lock_PyThread_*_lock", "rlock_acquire", "rlock_release", "cfunction_*call*",
	      "method_vectorcall_*", "PyObject_MakeTpCall", "PyObject_Vectorcall*",
	      "PyObject_CallNoArg*", "PyParkingLot_Park", "PySemaphore_*"),
	  RULES(python_rules) },
	{ ANY("complete_monitor_locking_Java", "monitorenter*", "monitorexit*",
	      "C[12] Runtime *monitor*"),
	  hotspot_modules, RULES(hotspot_rules) },
	{ ANY("(wrapper managed-to-native) *", "wrapper_managed_to_native_*",
	      "System?Threading?Monitor[:_]*"),
	  mono_modules, RULES(mono_rules) },
	{ RULES(go_rules) },
	{ ANY("srw_mutex*", "srw_lock*", "ssux_lock*", "sux_lock*", "page_hash_latch::*"),
	  .stripped = ANY("mariadbd"), RULES(mariadb_rules) },
};

const size_t runtime_count = G_N_ELEMENTS(runtimes);

const struct anchor anchors[] = {
	{ "sem_wait" },	    { "sem_timedwait" },  { "pthread_join" },
	{ "g_mutex_lock" }, { "g_mutex_unlock" }, { "mono_monitor_try_enter", 1 },
	{ NULL },
};

#define NAMELESS "Some JIT frames had no names. "

const struct jit_advice jit_advice[] = {
	{ hotspot_modules, NAMELESS
	  "Run `jcmd PID Compiler.perfmap` just before tracing, on a JVM started with -XX:+PreserveFramePointer." },
	{ mono_modules, NAMELESS "Start Mono with --jitmap." },
	{ ANY("node", "nodejs", "libnode.so*"),
	  NAMELESS "Start Node with --perf-basic-prof --interpreted-frames-native-stack." },
	{ NULL, NAMELESS "They are read from /tmp/perf-PID.map, which the runtime must write." },
};

const char interpreter_note[] =
	"Some waits are in interpreted methods, which a perf map does not name. They get names once the JIT has compiled them.";
