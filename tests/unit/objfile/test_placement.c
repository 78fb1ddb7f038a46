/* Probe placement: on functions of known shapes, and on the system's libraries against objdump. */
#include <errno.h>
#include <string.h>

#include "objfile/placement.h"
#include "support.h"

enum {
	RSI = 6,
	RDI = 7,
	R9 = 9
};

static struct placement entry_of(struct objfile *file, const char *name, int arg)
{
	struct placement placement;
	struct error err;

	if (placement_entry(file, function_named(file, name), arg, &placement, &err))
		fail_msg("%s", err.message);
	return placement;
}

static void test_entry_moves_to_an_emulated_instruction(void **state)
{
	struct placement placement = entry_of(*state, "tests_first", 0);

	assert_int_equal(placement.vaddr, mark_named(*state, "tests_first.probe"));
	assert_true(placement.emulated);
	assert_false(placement.repeats || placement.late);
	assert_int_equal(placement.arg_reg, RDI);

	placement = entry_of(*state, "moves_arg", 0);
	assert_int_equal(placement.vaddr, mark_named(*state, "moves_arg.probe"));
	assert_int_equal(placement.arg_reg, R9);
	assert_int_equal(placement.rule.cfa_offset, 48);

	placement = entry_of(*state, "loses_arg", 1);
	assert_int_equal(placement.vaddr, mark_named(*state, "loses_arg.probe"));
	assert_int_equal(placement.arg_reg, RSI);
	assert_int_equal(entry_of(*state, "loses_arg", -1).vaddr, placement.vaddr);
}

static void test_entry_stays(void **state)
{
	static const char *const names[] = { "loses_arg",    "writes_first",	"calls_first",
					     "loops_inside", "loops_from_cold", "has_side_door" };
	struct objfile *stripped = open_shapes("stripped");

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		struct placement placement = entry_of(*state, names[i], 0);

		assert_int_equal(placement.vaddr, function_named(*state, names[i])->vaddr);
		assert_false(placement.emulated || placement.repeats);
	}
	assert_false(entry_of(stripped, "loops_from_cold", 0).emulated);
	objfile_unref(stripped);
}

static void test_late_entry(void **state)
{
	struct placement placement;

	assert_int_equal(placement_entry_or_late(*state, function_named(*state, "spins"), 0,
						 &placement, NULL),
			 0);
	assert_int_equal(placement.vaddr, mark_named(*state, "spins.probe"));
	assert_true(placement.emulated && placement.late && placement.repeats);
}

static void check_reason(const struct error *err, const char *name, const char *reason)
{
	if (!strstr(err->message, name) || !strstr(err->message, reason))
		fail_msg("wanted %s and \"%s\" in: %s", name, reason, err->message);
}

static void test_refused_entries(void **state)
{
	static const char *const cases[][2] = {
		{ "spins", "atomic write" },
		{ "starts_with_vex", "cannot probe safely" },
		{ "starts_with_junk", "cannot be decoded" },
		{ "sizeless", "no size" },
		{ "in_data", "not in an executable segment" },
		{ "with_cold.cold", "not entered by a call" },
	};
	struct placement placement;
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		const struct symbol *function = function_named(*state, cases[i][0]);

		assert_int_equal(placement_entry(*state, function, 0, &placement, &err), -ENOTSUP);
		check_reason(&err, cases[i][0], cases[i][1]);
	}
}

/* @file is @marked, or a stripped copy of it. */
static void check_exits(struct objfile *marked, struct objfile *file, const char *name,
			size_t wanted)
{
	g_autofree struct placement *exits = NULL;
	struct error err;
	size_t count;

	if (placement_exits(file, function_named(file, name), &exits, &count, &err))
		fail_msg("%s", err.message);
	assert_int_equal(count, wanted);
	for (size_t i = 0; i < count; i++) {
		g_autofree char *mark = g_strdup_printf("%s.exit%zu", name, i);

		assert_int_equal(exits[i].vaddr, mark_named(marked, mark));
		assert_int_equal(exits[i].tail_call, !strcmp(name, "with_tails"));
		assert_int_equal(exits[i].condition != CONDITION_ALWAYS,
				 !strcmp(mark, "with_tails.exit0"));
	}
}

static void test_exits(void **state)
{
	struct objfile *stripped = open_shapes("stripped");

	check_exits(*state, *state, "with_cold", 2);
	check_exits(*state, stripped, "with_cold", 2);
	check_exits(*state, *state, "with_tails", 3);
	check_exits(*state, stripped, "with_tails", 3);
	check_exits(*state, *state, "with_table", 3);
	check_exits(*state, *state, "with_computed_goto", 1);
	objfile_unref(stripped);
}

static void test_tail_calls(void **state)
{
	const struct symbol *function = function_named(*state, "with_tails");
	g_autofree struct call_target *callees = NULL;
	g_autofree struct placement *exits = NULL;
	size_t count, tail_count;

	assert_int_equal(placement_exits(*state, function, &exits, &count, NULL), 0);
	assert_int_equal(exits[0].callee.vaddr, function_named(*state, "with_cold")->vaddr);
	assert_string_equal(exits[1].callee.import, "imported");
	assert_false(exits[2].callee.import || exits[2].callee.vaddr);

	assert_true(placement_callees(*state, function, &callees, &count, &tail_count));
	assert_int_equal(count, 3);
	assert_int_equal(tail_count, 3);
}

#define CHECK_CONDITION(number, suffix, flags)                                                     \
	do {                                                                                       \
		bool taken;                                                                        \
                                                                                                   \
		__asm__("lea -128(%%rsp), %%rsp; push %1; popf; lea 128(%%rsp), %%rsp"             \
			: "=@cc" suffix(taken)                                                     \
			: "r"(flags));                                                             \
		assert_int_equal(placement_jump_taken(number, flags), taken);                      \
		assert_int_equal(placement_jump_taken((number) + 1, flags), !taken);               \
	} while (0)

/* The processor is the reference, for every combination of the arithmetic flags. */
static void test_conditions(void **state G_GNUC_UNUSED)
{
	for (uint64_t flags = 0; flags < 0x1000; flags++) {
		if (flags & ~UINT64_C(0x8d5))
			continue;
		CHECK_CONDITION(0, "o", flags);
		CHECK_CONDITION(2, "b", flags);
		CHECK_CONDITION(4, "e", flags);
		CHECK_CONDITION(6, "be", flags);
		CHECK_CONDITION(8, "s", flags);
		CHECK_CONDITION(10, "p", flags);
		CHECK_CONDITION(12, "l", flags);
		CHECK_CONDITION(14, "le", flags);
	}
}

static void test_refused_exits(void **state)
{
	static const char *const cases[][2] = {
		{ "with_data", "may be data" },
		{ "with_overlap", "middle of an instruction" },
		{ "starts_with_junk", "cannot be decoded" },
		{ "bare_indirect", "no CFI" },
	};
	struct placement *exits;
	struct error err;
	size_t count;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		const struct symbol *function = function_named(*state, cases[i][0]);

		assert_int_equal(placement_exits(*state, function, &exits, &count, &err), -ENOTSUP);
		check_reason(&err, cases[i][0], cases[i][1]);
	}
}

static void test_go_functions_are_refused(void **state)
{
	struct objfile *file = open_shapes("go");
	const struct symbol *function = function_named(file, "bare_framed");
	struct placement entry, *exits;
	struct error err;
	size_t count;

	assert_int_equal(placement_exits(file, function, &exits, &count, &err), -ENOTSUP);
	check_reason(&err, function->name, "Go function");
	assert_int_equal(placement_entry(file, function, 0, &entry, &err), -ENOTSUP);
	check_reason(&err, function->name, "Go function");
	check_exits(*state, file, "with_cold", 2);
	objfile_unref(file);
}

static void test_call_targets(void **state)
{
	struct call_target target;

	assert_true(placement_call_target(*state, mark_named(*state, "caller.direct"), &target));
	assert_int_equal(target.vaddr, function_named(*state, "tests_first")->vaddr);
	assert_null(target.import);
	assert_true(placement_call_target(*state, mark_named(*state, "caller.plt"), &target));
	assert_string_equal(target.import, "imported");
	assert_int_equal(target.vaddr, 0);
	assert_true(placement_call_target(*state, mark_named(*state, "caller.got"), &target));
	assert_string_equal(target.import, "imported_data");
	assert_false(placement_call_target(*state, mark_named(*state, "caller.register"), &target));
}

/* What objdump has at @vaddr, less a prefix that changes nothing; "" off a boundary. */
static const char *text_at(GHashTable *insns, uint64_t vaddr)
{
	const char *text = g_hash_table_lookup(insns, GSIZE_TO_POINTER(vaddr)) ?: "";

	if (g_str_has_prefix(text, "bnd ") || g_str_has_prefix(text, "repz "))
		return strchr(text, ' ') + 1;
	return text;
}

static void check_library_entry(struct objfile *file, GHashTable *insns,
				const struct symbol *function)
{
	struct placement entry;
	struct unwind_rule rule;
	const char *text;
	struct error err;

	if (placement_entry_or_late(file, function, 0, &entry, &err))
		fail_msg("%s", err.message);
	text = text_at(insns, entry.vaddr);
	if (!*text)
		fail_msg("%s: %#lx is not an instruction", function->name, entry.vaddr);
	if (entry.emulated &&
	    !g_regex_match_simple("^(push +%r|j[a-z]+ +[^* ]|call +[^* ]|nop$)", text, 0, 0))
		fail_msg("%s: \"%s\" is not emulated", function->name, text);
	rule = objfile_unwind_rule(file, entry.vaddr);
	if (rule.type == UNWIND_SP)
		assert_int_equal(entry.rule.cfa_offset, rule.cfa_offset);
}

/* Returns false if they are refused. */
static bool check_library_exits(struct objfile *file, GHashTable *insns,
				const struct symbol *function)
{
	g_autofree struct placement *exits = NULL;
	size_t count, returns = 0;

	if (placement_exits(file, function, &exits, &count, NULL))
		return false;
	for (size_t i = 0; i < count; i++) {
		const char *text = text_at(insns, exits[i].vaddr);

		if (!g_str_has_prefix(text, exits[i].tail_call ? "j" : "ret"))
			fail_msg("%s: an exit at \"%s\"", function->name, text);
		returns += !exits[i].tail_call && exits[i].vaddr - function->vaddr < function->size;
	}
	for (uint64_t at = 0; at < function->size; at++)
		returns -= g_str_has_prefix(text_at(insns, function->vaddr + at), "ret");
	assert_int_equal(returns, 0);
	return true;
}

static void check_library(const char *soname)
{
	g_autofree char *path = library_path(soname);
	g_autoptr(GHashTable) insns = objdump(path);
	struct objfile *file = open_path(path);
	size_t count, refused = 0;
	const struct symbol *functions = objfile_functions(file, &count);

	assert_true(count > 1000);
	for (size_t i = 0; i < count; i++) {
		check_library_entry(file, insns, &functions[i]);
		refused += !check_library_exits(file, insns, &functions[i]);
	}
	print_message("%s: %zu functions, the exits of %zu refused\n", soname, count, refused);
	assert_true(refused < count / 100);
	objfile_unref(file);
}

static void test_every_function_of_libc_and_libstdcxx(void **state)
{
	(void)state;
	check_library("libc.so.6");
	check_library("libstdc++.so.6");
}

static void test_mutex_calls_are_emulated(void **state)
{
	g_autofree char *path = library_path("libc.so.6");
	struct objfile *file = open_path(path);

	(void)state;
	assert_true(entry_of(file, "pthread_mutex_lock", 0).emulated);
	assert_true(entry_of(file, "pthread_mutex_unlock", 0).emulated);
	objfile_unref(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_entry_moves_to_an_emulated_instruction),
		cmocka_unit_test(test_entry_stays),
		cmocka_unit_test(test_late_entry),
		cmocka_unit_test(test_refused_entries),
		cmocka_unit_test(test_exits),
		cmocka_unit_test(test_tail_calls),
		cmocka_unit_test(test_conditions),
		cmocka_unit_test(test_refused_exits),
		cmocka_unit_test(test_go_functions_are_refused),
		cmocka_unit_test(test_call_targets),
		cmocka_unit_test(test_every_function_of_libc_and_libstdcxx),
		cmocka_unit_test(test_mutex_calls_are_emulated),
	};

	return cmocka_run_group_tests(tests, shapes_setup, shapes_teardown);
}
