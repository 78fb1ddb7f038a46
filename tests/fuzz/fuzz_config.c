/* Any text gives a config that the rest can rely on, or one line that says what is wrong. */
#include <glib.h>
#include <string.h>

#include "config/config.h"

static void check_config(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->lock_count; i++) {
		g_assert(config->locks[i].name && config->locks[i].level >= 0);
		config_pattern_matches(&config->locks[i].variable, name);
	}
	for (size_t i = 0; i < config->allow_count; i++)
		g_assert(config->allows[i].acquire->name && config->allows[i].holding->name);
	for (size_t i = 0; i < config->assert_count; i++) {
		const struct config_assert *entry = &config->asserts[i];

		g_assert(entry->at.glob && !entry->lock == (entry->check == CONFIG_HOLDS_NONE));
	}
	for (size_t i = 0; i < config->function_count; i++)
		g_assert(config->functions[i].arg >= CONFIG_ARG_IMPLIED &&
			 config->functions[i].arg <= 5);
	for (size_t i = 0; i < config->span_count; i++)
		g_assert(config_pattern_matches(&config->spans[i], config->spans[i].glob));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *name = g_strndup((const char *)data, MIN(size, 100));
	struct config *config;
	struct error err;

	if (config_parse("fuzz.yaml", (const char *)data, size, &config, &err)) {
		g_assert(!config && strstr(err.message, "fuzz.yaml") && !strchr(err.message, '\n'));
		return 0;
	}
	check_config(config, name);
	config_free(config);
	return 0;
}
