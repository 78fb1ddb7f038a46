/* Unwind rules from CFI, and from code that has none. */
#include "objfile/internal.h"
#include "support.h"

static void check_rule(struct unwind_rule rule, enum unwind_type type, int cfa_offset,
		       int bp_offset)
{
	assert_int_equal(rule.type, type);
	assert_int_equal(rule.cfa_offset, cfa_offset);
	assert_int_equal(rule.bp_offset, bp_offset);
}

static struct unwind_rule rule_at(struct objfile *file, const char *mark)
{
	return objfile_unwind_rule(file, mark_named(file, mark));
}

static struct unwind_rule rule_before(struct objfile *file, const char *mark)
{
	return objfile_unwind_rule(file, mark_named(file, mark) - 1);
}

static void test_cfi(void **state)
{
	uint64_t trampoline = function_named(*state, "trampoline")->vaddr;

	check_rule(rule_before(*state, "framed.pushed"), UNWIND_SP, 8, 0);
	check_rule(rule_at(*state, "framed.pushed"), UNWIND_SP, 16, -16);
	check_rule(rule_at(*state, "framed.based"), UNWIND_BP, 16, -16);
	check_rule(rule_at(*state, "framed.bp_moved"), UNWIND_BP, 16, UNWIND_BP_LOST);
	check_rule(rule_at(*state, "framed.realigned"), UNWIND_BP_DEREF, -8, 0);
	check_rule(rule_at(*state, "framed.odd_base"), UNWIND_STOP, 0, 0);
	check_rule(rule_at(*state, "framed.root"), UNWIND_ROOT, 0, 0);
	check_rule(objfile_unwind_rule(*state, trampoline), UNWIND_SIGNAL, 0, 0);
	check_rule(rule_at(*state, "big_lock"), UNWIND_STOP, 0, 0);
}

static void test_plt_entry(void **state)
{
	uint64_t entry = objfile_section(*state, ".plt")->sh_addr + 16;

	check_rule(objfile_unwind_rule(*state, entry + 6), UNWIND_SP, 8, 0);
	check_rule(objfile_unwind_rule(*state, entry + 11), UNWIND_SP, 16, 0);
}

static void test_no_cfi(void **state)
{
	uint64_t sigreturn = function_named(*state, "bare_sigreturn")->vaddr;

	check_rule(rule_before(*state, "start.called"), UNWIND_ROOT, 0, 0);
	check_rule(rule_before(*state, "bare_clone.called"), UNWIND_ROOT, 0, 0);
	check_rule(objfile_unwind_rule(*state, sigreturn - 1), UNWIND_SIGNAL, 0, 0);
	check_rule(rule_before(*state, "bare_framed.slept"), UNWIND_SP, 48, -16);
	check_rule(rule_before(*state, "bare_framed.called"), UNWIND_SP, 48, -16);
	/* The "ret" that follows is another function's. */
	check_rule(rule_before(*state, "bare_noreturn.called"), UNWIND_NO_CFI, 0, 0);
}

static void test_epilogues_agree_with_libc_cfi(void **state)
{
	g_autofree char *path = library_path("libc.so.6");
	g_autoptr(GHashTable) insns = objdump(path);
	struct objfile *file = open_path(path);
	size_t sites = 0, derived = 0;
	GHashTableIter iter;
	void *vaddr, *text;

	(void)state;
	for (g_hash_table_iter_init(&iter, insns); g_hash_table_iter_next(&iter, &vaddr, &text);) {
		uint64_t last = GPOINTER_TO_SIZE(vaddr);
		struct unwind_rule wanted, rule;

		if (!g_str_has_prefix(text, "call") || last % 4)
			continue;
		while (!g_hash_table_contains(insns, GSIZE_TO_POINTER(last + 1)) &&
		       objfile_is_code(file, last + 1))
			last++;
		if (!cfi_rule(file, last, &wanted) || wanted.type != UNWIND_SP)
			continue;
		sites++;
		if (!epilogue_rule(file, last, &rule))
			continue;
		derived++;
		check_rule(rule, UNWIND_SP, wanted.cfa_offset, wanted.bp_offset);
	}
	assert_true(derived > sites / 2);
	objfile_unref(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_cfi),
		cmocka_unit_test(test_plt_entry),
		cmocka_unit_test(test_no_cfi),
		cmocka_unit_test(test_epilogues_agree_with_libc_cfi),
	};

	return cmocka_run_group_tests(tests, shapes_setup, shapes_teardown);
}
