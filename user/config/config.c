/* Loading, freeing and matching. parse.c knows the keys. */
#include "config/config.h"

#include <errno.h>
#include <fnmatch.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "config/document.h"

int config_load(const char *path, struct config **config, struct error *err)
{
	char *text = g_malloc(CONFIG_MAX_SIZE + 1);
	FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, CONFIG_MAX_SIZE + 1, file) : 0;
	int result;

	*config = NULL;
	if (!file || ferror(file))
		result = error_set(err, errno, "cannot read the config %s: %m; check the path",
				   path);
	else
		result = config_parse(path, text, size, config, err);
	if (file)
		fclose(file);
	g_free(text);
	return result;
}

static void free_patterns(struct config_pattern *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		g_free(patterns[i].glob);
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (size_t i = 0; i < config->lock_count; i++) {
		g_free(config->locks[i].name);
		g_free(config->locks[i].variable.glob);
		g_free(config->locks[i].init.glob);
	}
	for (size_t i = 0; i < config->allow_count; i++)
		g_free(config->allows[i].at.glob);
	for (size_t i = 0; i < config->assert_count; i++)
		g_free(config->asserts[i].at.glob);
	for (size_t i = 0; i < config->function_count; i++) {
		g_free(config->functions[i].name);
		free_patterns(config->functions[i].roles, CONFIG_ROLE_COUNT);
	}
	free_patterns(config->spans, config->span_count);
	free_patterns(config->skip_frames, config->skip_frame_count);
	g_free(config->locks);
	g_free(config->allows);
	g_free(config->asserts);
	g_free(config->functions);
	g_free(config->spans);
	g_free(config->skip_frames);
	g_free(config->path);
	g_free(config);
}

bool config_is_empty(const struct config *config)
{
	return !config->lock_count && !config->assert_count && !config->function_count &&
	       !config->span_count && !config->skip_frame_count;
}

/* The "(" that opens the parameters of "ns::f(int (*)()) const", or NULL. */
static const char *parameter_list(const char *name)
{
	const char *at = strrchr(name, ')');

	/* "(anonymous namespace)::f" and "g<void ()>" have none. */
	if (!at || strpbrk(at, ":>}"))
		return NULL;
	for (int depth = 0; at > name; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth)
			return at;
	}
	return NULL;
}

/* A name matches itself even where it would not as a glob: "Table::operator[]". */
static bool glob_matches(const char *glob, const char *name)
{
	return !fnmatch(glob, name, 0) || !strcmp(glob, name);
}

bool config_pattern_matches(const struct config_pattern *pattern, const char *name)
{
	g_autofree char *bare = NULL;
	const char *parameters;

	if (!pattern || !pattern->glob || !name)
		return false;
	if (glob_matches(pattern->glob, name))
		return true;
	parameters = parameter_list(name);
	if (!parameters)
		return false;
	bare = g_strndup(name, parameters - name);
	return glob_matches(pattern->glob, bare);
}
