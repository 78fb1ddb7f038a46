/*
 * The code in one address space, over time. It does no I/O.
 *
 * Files keep their history. Anonymous code, which a JIT maps and unmaps without end, is only a
 * bounded set of ranges that may cover more than was mapped.
 */
#pragma once

#include <glib.h>

#include "target/file_cache.h"

#define STILL_MAPPED UINT64_MAX

/* A piece of a file that was executable from @made_ns until just before @ended_ns. */
struct region {
	struct mapping mapping;	  /* its path is a GRefString */
	struct cached_file *file; /* NULL if it cannot be read as ELF */
	uint64_t bias;		  /* an address minus its vaddr */
	uint64_t made_ns, ended_ns;
	uint64_t seen_ns;   /* the last time that it was known to be there */
	uint64_t image_end; /* where the file's data ends in memory */
	uint64_t reach;	    /* the highest image_end of this region and those before it */
};

struct code_map;

struct code_map *code_map_new(void);
/* A map that has, from the beginning, what @map had at @time_ns. */
struct code_map *code_map_copy(const struct code_map *map, uint64_t time_ns);
void code_map_free(struct code_map *map);

/* Mappings may be added out of order, and more than once. This takes over the use of @file. */
void code_map_add_file(struct code_map *map, const struct mapping *mapping,
		       struct cached_file *file, uint64_t time_ns);
void code_map_add_anonymous(struct code_map *map, uint64_t start, uint64_t end, uint64_t time_ns);
void code_map_exec(struct code_map *map, uint64_t time_ns);
void code_map_forget(struct code_map *map, uint64_t time_ns);

/*
 * To take in a full list of mappings read at @time_ns: confirm each, add those that were not known
 * as "found", then sweep away the rest.
 */
bool code_map_confirm(struct code_map *map, const struct mapping *mapping, uint64_t time_ns);
void code_map_add_found(struct code_map *map, const struct mapping *mapping,
			struct cached_file *file, uint64_t time_ns);
void code_map_sweep(struct code_map *map, uint64_t time_ns);

uint32_t code_map_epoch(const struct code_map *map, uint64_t time_ns);
/* The region with code, or with static data, at @address. It holds until the map is changed. */
const struct region *code_map_find_code(const struct code_map *map, uint64_t address,
					uint64_t time_ns);
const struct region *code_map_find_data(const struct code_map *map, uint64_t address,
					uint64_t time_ns);
bool code_map_is_anonymous(const struct code_map *map, uint64_t address, uint64_t time_ns);
/* All of them, past and present, by address. */
const struct region *code_map_regions(const struct code_map *map, size_t *count);
