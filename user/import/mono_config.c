/* Mono's lock hierarchy, as the config that a user would have written for it. */
#include "import/mono.h"

#include <glib.h>

static const char hierarchy[] =
	"locks:\n"
	"- {name: LoaderLock, variable: LoaderLock, level: 0, global: true}\n"
	"- {name: DomainLock, variable: DomainLock, level: 1}\n"
	"- {name: DomainJitCodeHashLock, variable: DomainJitCodeHashLock, level: 2}\n"
	"- {name: MarshalLock, variable: MarshalLock, level: 2}\n"
	"- {name: ImageDataLock, variable: ImageDataLock}\n"
	"- {name: DomainAssembliesLock, variable: DomainAssembliesLock}\n"
	"- {name: IcallLock, variable: IcallLock}\n"
	"- {name: AssemblyBindingLock, variable: AssemblyBindingLock}\n"
	"- {name: ClassesLock, variable: ClassesLock}\n"
	"- {name: LoaderGlobalDataLock, variable: LoaderGlobalDataLock}\n"
	"- {name: ThreadsLock, variable: ThreadsLock}\n"
	"- {name: Invalid, variable: Invalid}\n";

struct config *mono_config_new(void)
{
	struct config *config;
	struct error err;

	if (config_parse("Mono's hierarchy", hierarchy, sizeof(hierarchy) - 1, &config, &err))
		g_error("%s", err.message);
	config->builtin = true;
	return config;
}
