// Buffers for the CPU device, mapped apart from the host's heap.
#ifndef MC_BACKENDS_CPU_MEMORY_H
#define MC_BACKENDS_CPU_MEMORY_H

#include "core/objects.h"

// Address space that cannot be touched until it is unprotected, or NULL. Free it with munmap.
void *mc_cpu_reserve(size_t size, size_t alignment);

// The back end's slots.
bool mc_cpu_allocate(mc_device *device, size_t size, bool host_visible, mc_block *block,
                     mc_error *error);
bool mc_cpu_import(mc_device *device, void *address, size_t size, mc_block *block, size_t *offset,
                   mc_error *error);
void mc_cpu_release(mc_device *device, const mc_block *block, bool imported);

// Always returns false.
bool mc_cpu_fail_to_allocate(size_t size, mc_error *error);

#endif
