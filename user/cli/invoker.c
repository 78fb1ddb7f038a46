#include "cli/invoker.h"

#include <glib.h>
#include <unistd.h>

static bool id_from(const char *variable, uint32_t *id)
{
	const char *text = g_getenv(variable);
	guint64 value;

	if (!text || !g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, &value, NULL))
		return false;
	*id = value;
	return true;
}

bool invoker_ids(uint32_t *uid, uint32_t *gid)
{
	return getuid() == 0 && id_from("SUDO_UID", uid) && id_from("SUDO_GID", gid) && *uid != 0;
}
