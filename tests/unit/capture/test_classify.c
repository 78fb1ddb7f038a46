/* The table of runtimes, on stacks as their real libraries give them. */
#include <glib.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "capture/classify.h"

#define LIBC "@libc.so.6"
#define SYSCALL "syscall" LIBC " < "
#define LOW_LOCK "__lll_lock_wait_private" LIBC " < "
#define MUTEX "?" LIBC " < pthread_mutex_lock" LIBC " < "
#define CONDITION "?" LIBC " < pthread_cond_wait" LIBC " < "
#define SEMAPHORE "?" LIBC " < ?" LIBC " < "
#define ABSL "absl::lts_20230802::"
#define ABSL_BLOCK SYSCALL ABSL "synchronization_internal::Waiter::Wait < " ABSL "Mutex::Block < "
#define ACQUIRE SEMAPHORE "PyThread_acquire_lock_timed!sem_wait < "
#define PARK CONDITION "os::PlatformEvent::park@libjvm.so < "

/*
 * A stack is written innermost first, with " < " between frames. A frame is its function, or "?",
 * then any of: "@" and its module ("@" alone for a JIT's code), "!" and what it called, "^" and its
 * origin. "~" before it marks it as inlined.
 */
static struct evidence parse(struct catalog *catalog, const char *text)
{
	g_auto(GStrv) words = g_strsplit(text, " < ", -1);
	struct evidence evidence = { .glibc = !strstr(text, "musl"), .go = strstr(text, "@go") };
	const struct frame *frames[2 * EVIDENCE_FRAMES];
	size_t depth = 0;

	for (; words[depth]; depth++) {
		char *name = words[depth],
		     *marks[] = { strchr(name, '@'), strchr(name, '!'), strchr(name, '^') };
		struct frame frame = { .type = *name == '~' ? FRAME_INLINED : FRAME_NATIVE };

		for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
			if (marks[i])
				*marks[i]++ = '\0';
		}
		frame.function = *name == '?' ? NULL : name + (*name == '~');
		if (!marks[0] || *marks[0])
			frame.module = catalog_module(catalog, marks[0] ?: "program", NULL);
		frames[depth] = catalog_frame(catalog, &frame);
		if (depth < EVIDENCE_FRAMES)
			evidence.clues[depth] = (struct clue){ catalog_string(catalog, marks[1]),
							       catalog_string(catalog, marks[2]) };
	}
	evidence.stack = catalog_stack(catalog, frames, depth, STACK_ROOT);
	return evidence;
}

static const struct wait_case {
	enum lock_kind kind;
	uint16_t op;
	uint32_t value;
	const char *stack; /* that of a lock must be cut at the frame called "user" */
} wait_cases[] = {
	{ LOCK_MUTEX, FUTEX_WAIT, 2, MUTEX "user" },
	{ LOCK_MUTEX, FUTEX_WAIT, 2, CONDITION "user" },
	{ LOCK_NONE, FUTEX_WAIT_BITSET, 0, CONDITION "user" },
	{ LOCK_NONE, FUTEX_WAIT, 2, "?@ld-musl-x86_64.so.1 < user!pthread_cond_wait" },
	{ LOCK_NONE, FUTEX_WAIT_BITSET, 0, SEMAPHORE "user!sem_wait" },
	{ LOCK_NONE, FUTEX_WAIT_BITSET, 0, "?" LIBC " < ?" LIBC "^sem_wait < user!tail_caller" },
	{ LOCK_MALLOC, FUTEX_WAIT, 2, LOW_LOCK "?" LIBC " < cfree" LIBC " < user" },
	{ LOCK_MALLOC, FUTEX_WAIT, 2, LOW_LOCK "malloc" LIBC " < fprintf" LIBC " < user" },
	{ LOCK_MALLOC, FUTEX_WAIT, 2, "__lll_lock_wait_private < arena_get2 < malloc < user" },
	{ LOCK_STDIO, FUTEX_WAIT, 2, LOW_LOCK "?" LIBC " < __fprintf_chk" LIBC " < user" },
	{ LOCK_STDIO, FUTEX_WAIT, 7, "__lockfile < fputs < user" },
	{ LOCK_LIBC, FUTEX_WAIT, 2, LOW_LOCK "?" LIBC " < user!localtime_r < log_printf" },
	{ LOCK_MUTEX, FUTEX_WAIT, 2,
	  MUTEX "?@ld-linux-x86-64.so.2 < _dl_catch_error" LIBC " < dlopen" LIBC " < user" },
	/* Neither another allocator's lock nor a program's own futex is the C library's. */
	{ LOCK_MUTEX, FUTEX_WAIT, 2, MUTEX "user < malloc" },
	{ LOCK_FUTEX, FUTEX_WAIT, 2, SYSCALL "user < malloc" },
	{ LOCK_FUTEX, FUTEX_WAIT, 2, "futex_wait < user" },
	{ LOCK_FUTEX, FUTEX_WAIT, 1, "?" LIBC " < user!pthread_once" },

	{ LOCK_RUST_MUTEX, FUTEX_WAIT_BITSET, 2,
	  SYSCALL "std::sys::unix::futex::futex_wait < "
		  "std::sys::unix::locks::futex::Mutex::lock_contended < "
		  "~std::sync::mutex::Mutex<T>::lock < user" },
	{ LOCK_RUST_MUTEX, FUTEX_WAIT_BITSET, 2,
	  SYSCALL "std::sys::unix::locks::futex_mutex::Mutex::lock_contended < user" },
	{ LOCK_RUST_MUTEX, FUTEX_WAIT_BITSET, 2,
	  SYSCALL "<std::sys::sync::mutex::futex::Mutex>::lock_contended < "
		  "<std::sys::sync::condvar::futex::Condvar>::wait < user" },
	{ LOCK_RUST_RWLOCK, FUTEX_WAIT_BITSET, 9,
	  SYSCALL "std::sys::sync::rwlock::futex::RwLock::write_contended < user" },
	{ LOCK_NONE, FUTEX_WAIT_BITSET, 2,
	  SYSCALL "<std::sys::sync::condvar::futex::Condvar>::wait < user" },
	{ LOCK_NONE, FUTEX_WAIT_BITSET, UINT32_MAX, SYSCALL "std::thread::park < user" },
	{ LOCK_FUTEX, FUTEX_WAIT_BITSET, 2, SYSCALL "user < ? < ?" },

	{ LOCK_GLIB_MUTEX, FUTEX_WAIT, 2, SYSCALL "?@libglib-2.0.so < user!g_mutex_lock" },
	{ LOCK_GLIB_MUTEX, FUTEX_WAIT, 2, SYSCALL "?@libglib-2.0.so^g_mutex_lock < user" },
	{ LOCK_GLIB_MUTEX, FUTEX_WAIT, 2, SYSCALL "g_mutex_lock_slowpath < g_cond_wait < user" },
	{ LOCK_GLIB_MUTEX, FUTEX_WAIT, 2, MUTEX "user!g_rec_mutex_lock" },
	{ LOCK_NONE, FUTEX_WAIT, 2, SYSCALL "g_cond_wait < user" },

	{ LOCK_ABSL_MUTEX, FUTEX_WAIT, 0,
	  ABSL_BLOCK ABSL "Mutex::LockSlow < ? < user!" ABSL "Mutex::Lock" },
	{ LOCK_ABSL_MUTEX, FUTEX_WAIT, 0,
	  ABSL_BLOCK ABSL "Mutex::LockSlow < " ABSL "CondVar::WaitCommon!" ABSL
			  "Mutex::Trans < user" },
	{ LOCK_NONE, FUTEX_WAIT, 0,
	  ABSL_BLOCK ABSL "Mutex::LockSlow < " ABSL "Mutex::LockWhen < user" },
	{ LOCK_NONE, FUTEX_WAIT, 0, ABSL_BLOCK ABSL "Mutex::AwaitCommon < user" },

	{ LOCK_OMP_LOCK, FUTEX_WAIT, UINT32_MAX, "?@libgomp.so.1 < user!omp_set_lock_" },
	{ LOCK_OMP_CRITICAL, FUTEX_WAIT, UINT32_MAX, "?@libgomp.so.1 < user!GOMP_critical_start" },
	{ LOCK_FUTEX, FUTEX_WAIT, UINT32_MAX, "?@libgomp.so.1 < user!GOMP_task" },
	{ LOCK_NONE, FUTEX_WAIT, 8, "?@libgomp.so.1 < ?@libgomp.so.1 < ?" LIBC },

	{ LOCK_PYTHON_LOCK, FUTEX_WAIT_BITSET, 0, ACQUIRE "? < ? < _PyObject_MakeTpCall < user" },
	{ LOCK_PYTHON_LOCK, FUTEX_WAIT_BITSET, 0,
	  ACQUIRE
	  "_PyObject_MakeTpCall < ~_PyObject_VectorcallTstate < ~_PyObject_CallNoArgs < user" },
	{ LOCK_NONE, FUTEX_WAIT_BITSET, 0, ACQUIRE "?@_queue.cpython-311.so < user" },
	{ LOCK_FUTEX, FUTEX_WAIT_BITSET, 0,
	  SEMAPHORE "_PySemaphore_Wait!sem_wait < _PyParkingLot_Park < user" },

	{ LOCK_JAVA_MONITOR, FUTEX_WAIT_BITSET, 0,
	  PARK "ObjectMonitor::EnterI@libjvm.so < _complete_monitor_locking_Java@ < user@" },
	{ LOCK_NONE, FUTEX_WAIT_BITSET, 0, PARK "ObjectMonitor::wait@libjvm.so < user@" },
	{ LOCK_MONO_MONITOR, FUTEX_WAIT_BITSET, 0,
	  CONDITION "?@mono-sgen^mono_monitor_try_enter < ?@mono-sgen < "
		    "(wrapper managed-to-native) object:enter@ < user@" },
	{ LOCK_NONE, FUTEX_WAIT_BITSET, 0, CONDITION "?@mono-sgen < ?@mono-sgen < user@" },

	{ LOCK_NONE, FUTEX_WAIT, 0, "?@go < ?@go" },
	{ LOCK_FUTEX, FUTEX_WAIT, 2, "user@go" },
	{ LOCK_INNODB_LATCH, FUTEX_WAIT, 5, SYSCALL "?@mariadbd < user@mariadbd" },
	{ LOCK_INNODB_LATCH, FUTEX_WAIT, 5, SYSCALL "srw_mutex_impl<true>::wait_and_lock < user" },
	{ LOCK_FUTEX, FUTEX_WAIT, 0, SYSCALL "user@mariadbd" },
};

static struct wait_class classify(const struct evidence *evidence, uint16_t op, uint32_t value)
{
	const struct wire_sleep sleep = { .futex_op = op | FUTEX_PRIVATE_FLAG,
					  .futex_value = value };

	return classify_wait(evidence, classify_traits(&sleep));
}

static void each_wait_gets_its_kind_and_starts_at_its_user(void **state)
{
	for (size_t i = 0; i < G_N_ELEMENTS(wait_cases); i++) {
		const struct wait_case *wait = &wait_cases[i];
		struct evidence evidence = parse(*state, wait->stack);
		struct wait_class class = classify(&evidence, wait->op, wait->value);

		if (class.kind != wait->kind)
			fail_msg("%s: %s", lock_kind_name(class.kind), wait->stack);
		if (class.kind != LOCK_NONE &&
		    (class.depth == evidence.stack->depth ||
		     g_strcmp0(evidence.stack->frames[class.depth]->function, "user") != 0))
			fail_msg("cut at %u: %s", class.depth, wait->stack);
		assert_false(class.unproven);
	}
}

static void pythons_acquire_is_not_known_to_be_a_lock(void **state)
{
	struct evidence method = parse(*state, ACQUIRE "? < ? < PyObject_Vectorcall < user");
	struct evidence profiled =
		parse(*state, ACQUIRE "? < _PyObject_MakeTpCall < user!PyObject_Vectorcall");

	assert_true(classify(&method, FUTEX_WAIT_BITSET, 0).unproven);
	assert_true(classify(&profiled, FUTEX_WAIT_BITSET, 0).unproven);
}

static void a_stack_that_breaks_off_in_libc_tells_nothing(void **state)
{
	struct evidence evidence = parse(*state, MUTEX "user");
	const struct frame *const *frames = evidence.stack->frames;

	evidence.stack = catalog_stack(*state, frames, 1, STACK_BROKEN);
	assert_true(classify(&evidence, FUTEX_WAIT, 2).cut_short);
	evidence.stack = catalog_stack(*state, frames, 2, STACK_BROKEN);
	assert_false(classify(&evidence, FUTEX_WAIT, 2).cut_short);
}

static void a_lock_built_on_pthreads_keeps_its_mode_and_owner(void **state)
{
	struct evidence evidence = parse(*state, "?" LIBC " < pthread_rwlock_rdlock" LIBC
						 " < g_rw_lock_reader_lock < user");
	struct wait_class class = classify(&evidence, FUTEX_WAIT_BITSET, 3);

	assert_int_equal(class.kind, LOCK_GLIB_RWLOCK);
	assert_int_equal(class.flags, EVENT_SHARED);
	assert_int_equal(class.layout, LAYOUT_GLIBC_RWLOCK);
}

static void calls_are_classified_as_waits_are(void **state)
{
	struct evidence plain = parse(*state, "user!pthread_mutex_lock < g_rec_mutex_lock");
	struct evidence recursive = parse(*state, "user!g_rec_mutex_unlock");
	struct evidence init = parse(*state, "?@libglib < g_rw_lock_init@libglib < user");
	struct evidence park = parse(*state, "os::PlatformEvent::unpark@libjvm.so");

	assert_int_equal(classify_call(&plain).kind, LOCK_NONE);
	assert_int_equal(classify_call(&plain).depth, 0);
	assert_int_equal(classify_call(&recursive).kind, LOCK_GLIB_MUTEX);
	assert_int_equal(classify_call(&init).kind, LOCK_GLIB_RWLOCK);
	assert_int_equal(classify_call(&init).depth, 2);
	assert_false(classify_call(&plain).plumbing);
	assert_true(classify_call(&park).plumbing);
}

static void every_futex_of_a_lock_leads_to_one_address(void **state G_GNUC_UNUSED)
{
	static const struct {
		enum lock_layout layout;
		struct wire_sleep sleep;
	} sleeps[] = {
		{ LAYOUT_GLIBC_RWLOCK, { .futex = 0x1000, .futex_value = 12 } },
		{ LAYOUT_GLIBC_RWLOCK, { .futex = 0x1008, .futex_value = 3 } },
		{ LAYOUT_GLIBC_RWLOCK, { .futex = 0x100c, .futex_value = 3 } },
		{ LAYOUT_MUSL_MUTEX, { .futex = 0x1004 } },
		{ LAYOUT_RUST_WRITER, { .futex = 0x1004 } },
		{ LAYOUT_CONDITION, { .futex = 0x1000 } },
		{ LAYOUT_CONDITION, { .futex = 0x1004 } },
		{ LAYOUT_INNODB_LATCH, { .futex = 0x1000, .futex_value = 5 } },
		{ LAYOUT_INNODB_LATCH, { .futex = 0x1004, .futex_value = 0x80000001 } },
		{ LAYOUT_PARKED, { .futex = 0x7040, .lock = 0x1000 } },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(sleeps); i++)
		assert_int_equal(classify_lock_address(sleeps[i].layout, &sleeps[i].sleep), 0x1000);
}

static void an_owner_is_read_only_from_a_known_layout(void **state G_GNUC_UNUSED)
{
	const uint32_t words[FUTEX_WORDS] = { 2, 77, 77, 77, 0, 77 };
	const struct wire_sleep sleep = { .futex = 0x100c };

	for (enum lock_layout layout = LAYOUT_FUTEX; layout <= LAYOUT_INNODB_LATCH; layout++)
		assert_int_equal(classify_owner(layout, &sleep, words),
				 layout == LAYOUT_GLIBC_MUTEX || layout == LAYOUT_GLIBC_RWLOCK ? 77
											       : 0);
}

/* Whatever is above the program's first frame, and however deep, it changes nothing. */
static void outer_frames_are_no_evidence(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 1000; round++) {
		const struct wait_case *wait = &wait_cases[round % G_N_ELEMENTS(wait_cases)];
		g_autoptr(GString) text = g_string_new(wait->stack);
		struct evidence evidence;

		g_string_append(text, " < caller");
		for (int count = g_rand_int_range(random, 1, 9); count--;) {
			const char *other =
				wait_cases[g_rand_int_range(random, 0, G_N_ELEMENTS(wait_cases))]
					.stack;

			if (!strstr(other, "musl") && !strstr(other, "@go"))
				g_string_append_printf(text, " < %s", other);
		}
		evidence = parse(*state, text->str);
		assert_int_equal(classify(&evidence, wait->op, wait->value).kind, wait->kind);
	}
}

static int open_catalog(void **state)
{
	*state = catalog_new();
	return 0;
}

static int close_catalog(void **state)
{
	catalog_free(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_wait_gets_its_kind_and_starts_at_its_user),
		cmocka_unit_test(pythons_acquire_is_not_known_to_be_a_lock),
		cmocka_unit_test(a_stack_that_breaks_off_in_libc_tells_nothing),
		cmocka_unit_test(a_lock_built_on_pthreads_keeps_its_mode_and_owner),
		cmocka_unit_test(calls_are_classified_as_waits_are),
		cmocka_unit_test(every_futex_of_a_lock_leads_to_one_address),
		cmocka_unit_test(an_owner_is_read_only_from_a_known_layout),
		cmocka_unit_test(outer_frames_are_no_evidence),
	};

	return cmocka_run_group_tests(tests, open_catalog, close_catalog);
}
