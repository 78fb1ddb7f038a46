/* The config's text as one YAML document, within limits. Private to this directory. */
#pragma once

#include <yaml.h>

#include "base/error.h"

#define CONFIG_MAX_SIZE (4 << 20)

/* On success, free @document with yaml_document_delete(). It has no root if the text is empty. */
int document_load(const char *path, const char *text, size_t size, yaml_document_t *document,
		  struct error *err);
