// Finds NVIDIA's libraries at run time, so that the build needs no part of the CUDA toolkit.
#ifndef MC_BACKENDS_CUDA_LIBRARIES_H
#define MC_BACKENDS_CUDA_LIBRARIES_H

#include <stddef.h>

// A function's exported name, and the offset of its pointer in a table.
typedef struct {
    const char *name;
    size_t offset;
} mc_cuda_symbol;

// Fills `table`. Returns NULL, or the first name that the library lacks.
const char *mc_cuda_bind(void *library, const mc_cuda_symbol *symbols, size_t count, void *table);

void *mc_cuda_open_driver(void);

// Opens lib<name>.so of the newest CUDA release that the installed driver can run. `package` is
// its folder in NVIDIA's pip packages for CUDA 12.
void *mc_cuda_open_library(const char *name, const char *package);

// The command that installs NVRTC and cuBLAS for the installed driver.
const char *mc_cuda_install_command(void);

#endif
