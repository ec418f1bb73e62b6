// Runs a compiler, with no shell in between.
#ifndef MC_BACKENDS_CPU_PROCESS_H
#define MC_BACKENDS_CPU_PROCESS_H

#include "backends/cpu/scratch.h"

// Runs the program at `path` to its end, reading the scratch file `input` and keeping its temporary
// files beside that. Collects all that it prints, and says whether it succeeded. Fails if it would
// not start, or was killed for the time limit or after Ctrl-C.
bool mc_process_run(const char *path, const char *const *arguments, const mc_scratch *scratch,
                    const char *input, mc_text *output, bool *succeeded, mc_error *error);

#endif
