/*
 * Demangling, by libiberty. A short symbol can stand for a name of exponential length, so the
 * demangler is abandoned once its output is longer than any real name.
 */
#include "symbolize/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#define MAX_SYMBOL_LENGTH 4096
#define MAX_NAME_LENGTH 65536

typedef int demangler(const char *symbol, int options, demangle_callbackref emit, void *context);

struct output {
	GString *name;
	jmp_buf too_long;
};

static void append(const char *text, size_t length, void *context)
{
	struct output *output = context;

	if (output->name->len + length > MAX_NAME_LENGTH)
		longjmp(output->too_long, 1);
	g_string_append_len(output->name, text, length);
}

/* The demanglers that take a callback keep their state on the stack, and so can be jumped from. */
static bool run(demangler *language, int options, const char *symbol, GString *name)
{
	struct output output = { .name = g_string_truncate(name, 0) };

	if (setjmp(output.too_long))
		return false;
	return language(symbol, options, append, &output);
}

static void drop_abi_tags(GString *name)
{
	for (char *tag = name->str, *end; (tag = strstr(tag, "[abi:")) && (end = strchr(tag, ']'));)
		g_string_erase(name, tag - name->str, end + 1 - tag);
}

/*
 * The demangler leaves out only the last parameter list. This takes out those of the scopes too:
 * "run(int) const::{lambda(int)#1}::guard" becomes "run()::{lambda#1}::guard".
 */
static char *without_scope_parameters(const char *name)
{
	g_autoptr(GArray) opened = g_array_new(false, false, sizeof(size_t));
	GString *plain = g_string_new(NULL);

	while (*name) {
		size_t start, qualifier;

		if (*name == '(')
			g_array_append_val(opened, plain->len);
		g_string_append_c(plain, *name);
		if (*name++ != ')' || !opened->len)
			continue;
		start = g_array_index(opened, size_t, opened->len - 1);
		g_array_set_size(opened, opened->len - 1);
		qualifier = g_str_has_prefix(name, " const::") ? strlen(" const") : 0;
		if (*name == '#') { /* only a lambda has a number */
			g_string_truncate(plain, start);
		} else if (g_str_has_prefix(name + qualifier, "::") &&
			   strcmp(plain->str + start, "(anonymous namespace)") != 0) {
			g_string_append(g_string_truncate(plain, start), "()");
			name += qualifier;
		}
	}
	return g_string_free(plain, false);
}

/*
 * The length of @symbol without what compilers append to their copies of it. Other dots stay: Go
 * and Rust have them inside names, and clang in those of static locals.
 */
static size_t length_without_suffixes(const char *symbol)
{
	static const char *const words[] = { "cold",	    "isra",	"part", "constprop",
					     "localalias",  "lto_priv", "llvm", "__uniq",
					     "specialized", "__part",	NULL };
	g_auto(GStrv) parts = g_strsplit(symbol, ".", -1);
	size_t length = strlen(symbol);

	for (guint count = g_strv_length(parts); count > 1 && *parts[0]; count--) {
		const char *last = parts[count - 1];

		if (!g_strv_contains(words, last) && last[strspn(last, "0123456789")])
			break;
		length -= strlen(last) + 1;
	}
	return length;
}

bool is_mangled(const char *symbol)
{
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

static char *demangle_with(const char *symbol, int options)
{
	if (strnlen(symbol, MAX_SYMBOL_LENGTH) == MAX_SYMBOL_LENGTH)
		return g_strndup(symbol, MAX_SYMBOL_LENGTH);

	/* glibc's name for a function when it calls it itself. */
	if (g_str_has_prefix(symbol, "__GI_"))
		symbol += strlen("__GI_");

	g_autofree char *plain = g_strndup(
		symbol, strchr(symbol, '.') ? length_without_suffixes(symbol) : strlen(symbol));
	if (!is_mangled(plain))
		return g_steal_pointer(&plain);

	/*
	 * Rust first, as its legacy names are valid C++ too. The C++ demangler's own limit would
	 * refuse symbols of over 1,024 bytes, which templates do reach.
	 */
	g_autoptr(GString) name = g_string_new(NULL);
	if (!run(rust_demangle_callback, DMGL_NO_OPTS, plain, name) &&
	    !run(cplus_demangle_v3_callback, options | DMGL_NO_RECURSE_LIMIT, plain, name))
		return g_steal_pointer(&plain);
	drop_abi_tags(name);
	return without_scope_parameters(name->str);
}

char *demangle(const char *symbol)
{
	return demangle_with(symbol, DMGL_ANSI);
}

char *demangle_signature(const char *symbol)
{
	return demangle_with(symbol, DMGL_ANSI | DMGL_PARAMS);
}
