// Finds the system's C++ compiler and tells one from another, without running it.
#ifndef MC_BACKENDS_CPU_TOOLCHAIN_H
#define MC_BACKENDS_CPU_TOOLCHAIN_H

#include <limits.h>

#include "base/digest.h"
#include "base/error.h"

enum { MC_MAX_COMPILER_WORDS = 64 };

typedef struct {
    char path[PATH_MAX];                          // of the first word
    const char *words[MC_MAX_COMPILER_WORDS + 1]; // ends with NULL
    char *storage;
    bool names_target;  // it has its own -march or -mcpu
    mc_digest identity; // of the words, and of the programs that they name
} mc_toolchain;

// CXX, else the first usual compiler on PATH. Free the toolchain even if this fails.
bool mc_toolchain_find(mc_toolchain *toolchain, mc_error *error);
void mc_toolchain_free(mc_toolchain *toolchain);

// What to do about a missing or broken one.
extern const char mc_toolchain_remedy[];

#endif
