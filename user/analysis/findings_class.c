/* Per-class state that several checks share. */
#include "analysis/findings_class.h"

struct class_facts *class_facts(struct class_state *cls)
{
	if (!cls->order) {
		struct class_facts *facts = g_new0(struct class_facts, 1);

		facts->cls = cls;
		for (const char *c = cls->long_name; *c; c++)
			facts->name_hash = key_mix(facts->name_hash, (unsigned char)*c);
		cls->order = facts;
	}
	return cls->order;
}
