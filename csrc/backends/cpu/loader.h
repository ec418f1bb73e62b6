// Loads a shared library from memory.
#ifndef MC_BACKENDS_CPU_LOADER_H
#define MC_BACKENDS_CPU_LOADER_H

#include "base/text.h"

// A handle for dlsym and dlclose, or NULL. Each call makes a copy with variables of its own.
void *mc_cpu_load(const mc_text *image, mc_error *error);

#endif
