/* Following an argument and jumps, in this program's own code; and unwinding a JIT's. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "objfile/disasm.h"
#include "objfile/flow.h"

#define FUNCTION(name, code)                                                                       \
	__asm__(".text; .type " #name ", @function; " #name ": .cfi_startproc; " code              \
		"; .cfi_endproc; .size " #name ", . - " #name)

/* Each of the first two ends in a call and a one-byte return. */
FUNCTION(keeps, "mov %rdi, %rbx; mov %rbx, %r12; mov %rdi, %r8; call saves; ret");
FUNCTION(may_lose, "mov %rdi, %rbx; mov %rdi, %rbp; jmp 2f; 1: inc %rbx; jmp 3f;"
		   "2: test %esi, %esi; jne 1b; 3: call saves; ret");
FUNCTION(saves, "push %r12; .cfi_adjust_cfa_offset 8; .cfi_offset r12, -16;"
		"push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -24; ud2");
FUNCTION(jumps, "test %edi, %edi; jne keeps; ret");

static const struct symbol *function_named(struct objfile *file, const char *name)
{
	size_t count;
	const struct symbol *function = objfile_functions(file, &count);

	while (strcmp(function->name, name) != 0) {
		assert_true(--count);
		function++;
	}
	return function;
}

static uint32_t holders_at_last_call(struct objfile *file, const char *name)
{
	const struct symbol *function = function_named(file, name);

	return flow_argument_holders(file, function, function->vaddr + function->size - 1);
}

static void an_argument_is_where_every_path_has_it(void **state)
{
	assert_int_equal(holders_at_last_call(*state, "keeps"),
			 GPR_BIT(GPR_BX) | GPR_BIT(GPR_8 + 4));
	assert_int_equal(holders_at_last_call(*state, "may_lose"), GPR_BIT(GPR_BP));
}

static void a_saved_register_is_found_by_its_cfi(void **state)
{
	const struct symbol *saves = function_named(*state, "saves");
	uint64_t end = saves->vaddr + saves->size - 1;

	assert_int_equal(flow_saved_depth(*state, end, GPR_8 + 4), 16);
	assert_int_equal(flow_saved_depth(*state, end, GPR_BX), 24);
	assert_int_equal(flow_saved_depth(*state, end, GPR_BP), 0);
	assert_int_equal(flow_saved_depth(*state, saves->vaddr, GPR_BX), 0);
}

static void jumps_are_free_and_calls_are_counted(void **state)
{
	static const char *const reached[] = { "jumps", "keeps", "saves" };

	for (unsigned int calls = 0; calls < 2; calls++) {
		g_autoptr(GArray) starts = g_array_new(false, false, sizeof(uint64_t));

		flow_reach(*state, function_named(*state, "jumps")->vaddr, calls, starts);
		assert_int_equal(starts->len, 2 + calls);
		for (unsigned int i = 0; i < 2 + calls; i++)
			assert_int_equal(g_array_index(starts, uint64_t, i),
					 function_named(*state, reached[i])->vaddr);
	}
}

/* The rule for the code that follows "call *%r11". */
#define JIT_RULE(code)                                                                             \
	code_copy_unwind_rule(&(struct code_copy){ 0x1000, (const uint8_t *)"\x41\xff\xd3" code,   \
						   2 + sizeof(code) },                             \
			      0x1003)

static void jit_code_is_walked_by_frame_pointer_unless_it_has_none(void **state G_GNUC_UNUSED)
{
	/* lea 0(%rsp), %rsp; add $0x48, %rsp; ret */
	struct unwind_rule frameless = JIT_RULE("\x48\x8d\x64\x24\x00\x48\x83\xc4\x48\xc3");

	assert_int_equal(frameless.type, UNWIND_SP);
	assert_int_equal(frameless.cfa_offset, 0x50);
	assert_int_equal(frameless.bp_offset, 0);
	/* add $0x60, %rsp; pop %rbp; ret. Then leave; ret. Then code that the copy cuts short. */
	assert_int_equal(JIT_RULE("\x48\x83\xc4\x60\x5d\xc3").type, UNWIND_NO_CFI);
	assert_int_equal(JIT_RULE("\xc9\xc3").type, UNWIND_NO_CFI);
	assert_int_equal(JIT_RULE("\x48\x83").type, UNWIND_NO_CFI);
}

static int open_self(void **state)
{
	struct error err;

	return objfile_open(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), "self",
			    (struct objfile **)state, &err);
}

static int close_self(void **state)
{
	objfile_unref(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_argument_is_where_every_path_has_it),
		cmocka_unit_test(a_saved_register_is_found_by_its_cfi),
		cmocka_unit_test(jumps_are_free_and_calls_are_counted),
		cmocka_unit_test(jit_code_is_walked_by_frame_pointer_unless_it_has_none),
	};

	return cmocka_run_group_tests(tests, open_self, close_self);
}
