#include "capture/addresses.h"

#include "capture/runtime_variables.h"

#define ADDRESS_BITS 14

struct known_address *addresses_new(void)
{
	return g_new0(struct known_address, 1 << ADDRESS_BITS);
}

static void describe(struct session *session, struct process *process, struct known_address *known)
{
	struct lock_ref *lock = &known->lock;
	const struct symbol *variable;
	struct objfile *debug_file;
	struct location at;

	lock->id = known->address;
	if (!process_locate_data(process, known->address, session->now_ns, &at) || !at.file)
		return;
	symbolizer_prepare(session->symbolizer, at.file, process_root_fd(process));
	lock->name = symbolizer_variable(session->symbolizer, at.file, at.vaddr);
	lock->flags = EVENT_STATIC;

	debug_file = symbolizer_debug_file(session->symbolizer, at.file);
	variable = objfile_variable_at(at.file, at.vaddr);
	if (!variable && debug_file)
		variable = objfile_variable_at(debug_file, at.vaddr);
	known->has_symbol = variable;
	known->has_symbol |= runtime_variables_describe(session->catalog, &at, variable, lock);
}

struct known_address *addresses_find(struct session *session, struct traced_process *process,
				     uint64_t address, bool maybe_shared)
{
	uint64_t index = (address + process->serial) * GOLDEN_RATIO_64 >> (64 - ADDRESS_BITS), id;
	uint32_t epoch = process_epoch(process->process, session->now_ns);
	struct known_address *known = &session->addresses[index];
	const char *path;

	if (known->address != address || known->process_serial != process->serial ||
	    known->epoch != epoch) {
		*known = (struct known_address){ process->serial, address, .epoch = epoch };
		describe(session, process->process, known);
	}
	if (maybe_shared && known->lock.id == address && !(known->lock.flags & EVENT_STATIC) &&
	    process_shared_id(process->process, address, &id, &path))
		known->lock.id = id | LOCK_ID_SHARED;
	return known;
}
