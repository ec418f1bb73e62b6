// A private directory for the files of one compilation.
#ifndef MC_BACKENDS_CPU_SCRATCH_H
#define MC_BACKENDS_CPU_SCRATCH_H

#include <limits.h>

#include "base/text.h"

typedef struct {
    char directory[PATH_MAX - NAME_MAX - 1];
    size_t next_place;
} mc_scratch;

// Makes one that holds `contents` under `name`, in the first of the usual places that has room.
// Start from {0}. After mc_scratch_remove, another call goes on to the next place.
bool mc_scratch_make(mc_scratch *scratch, const char *name, const mc_text *contents,
                     mc_error *error);
void mc_scratch_remove(mc_scratch *scratch);

// Returns `path`.
char *mc_scratch_path(const mc_scratch *scratch, const char *name, char path[PATH_MAX]);

// Both return 0 or an errno value.
int mc_scratch_write(const mc_scratch *scratch, const char *name, const mc_text *contents);
int mc_write_all(int descriptor, const mc_text *contents);

#endif
