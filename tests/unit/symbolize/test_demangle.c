#include "fixture.h"

#include "symbolize/demangle.h"

static void check(const char *symbol, const char *expected)
{
	g_autofree char *name = demangle(symbol);

	assert_string_equal(name, expected);
}

static void cxx_names_lose_parameters_and_tags(void **state G_GNUC_UNUSED)
{
	check("_ZN2ns4Lock7acquireEib", "ns::Lock::acquire");
	check("_ZNK2ns4Lock4nameB5cxx11Ev", "ns::Lock::name");
	check("_Z4takeIiEvPT_", "take<int>");
	check("_ZZ3getvE4lock", "get()::lock");
	check("_ZZNK2db4Pool3getEiPKcE4lock", "db::Pool::get()::lock");
	check("_ZZN2db4PoolC4EiENKUliE_clEi", "db::Pool::Pool()::{lambda#1}::operator()");
	check("_ZN12_GLOBAL__N_13Job3runEi", "(anonymous namespace)::Job::run");
	check("_ZN3BoxIPFviEE3getEv", "Box<void (*)(int)>::get");
}

static void rust_names_lose_hashes(void **state G_GNUC_UNUSED)
{
	check("_ZN3app5store6commit17h0123456789abcdefE", "app::store::commit");
	check("_ZN3app5store6commit17h0123456789abcdefE.llvm.123", "app::store::commit");
	check("_ZN41_$LT$app..Db$u20$as$u20$core..ops..Fn$GT$4call17h0123456789abcdefE",
	      "<app::Db as core::ops::Fn>::call");
	check("_RNvNtCs1234_3app5store6commit", "app::store::commit");
}

static void clones_take_the_name_of_the_original(void **state G_GNUC_UNUSED)
{
	check("flush.cold", "flush");
	check("flush.part.0.isra.0.cold", "flush");
	check("lock.lto_priv.1", "lock");
	check("_ZN2ns5flushEv.constprop.3", "ns::flush");
}

static void other_symbols_stay_as_they_are(void **state G_GNUC_UNUSED)
{
	static const char *const symbols[] = {
		"",
		"i",
		"part",
		"_Znot",
		"_Reset",
		".L.1",
		"main.main._omp_fn",
		"sync.(*Mutex).Lock",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
		check(symbols[i], symbols[i]);
}

/* Each template argument is a pair of the one before, so the name doubles 30 times. */
static void an_exponential_name_is_abandoned(void **state G_GNUC_UNUSED)
{
	g_autoptr(GString) symbol = g_string_new("_Z1fI1pIiiE");

	for (int i = 1; i <= 30; i++)
		g_string_append_printf(symbol, "S0_IS%1$c_S%1$c_E",
				       i < 10 ? '0' + i : 'A' + i - 10);
	g_string_append(symbol, "Evv");
	check("_Z1fI1pIiiES0_IS1_S1_EEvv", "f<p<int, int>, p<p<int, int>, p<int, int> > >");
	check(symbol->str, symbol->str);
}

static void deep_nesting_does_not_overflow_the_stack(void **state G_GNUC_UNUSED)
{
	for (size_t depth = 1000; depth <= 1000000; depth *= 2) {
		g_autofree char *pointers = g_strnfill(depth, 'P');
		g_autofree char *symbol = g_strconcat("_Z1fI", pointers, "iEvv", NULL);
		g_autofree char *name = demangle(symbol);

		assert_in_range(strlen(name), 1000, 4096);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cxx_names_lose_parameters_and_tags),
		cmocka_unit_test(rust_names_lose_hashes),
		cmocka_unit_test(clones_take_the_name_of_the_original),
		cmocka_unit_test(other_symbols_stay_as_they_are),
		cmocka_unit_test(an_exponential_name_is_abandoned),
		cmocka_unit_test(deep_nesting_does_not_overflow_the_stack),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
