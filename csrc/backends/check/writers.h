// Which threads have stored one same value to a place since the last barrier.
//
// Each of them may read it back, and none may change it. A cell knows only of the last.
#ifndef MC_BACKENDS_CHECK_WRITERS_H
#define MC_BACKENDS_CHECK_WRITERS_H

#include "backends/check/history.h"

// Start from {0}.
typedef struct {
    struct mc_writers_entry *entries;
    size_t count, capacity;
} mc_writers;

// The place is the 2^shift bytes at `address`, and `rival` another thread's write to it. False if
// there is no memory.
bool mc_writers_add(mc_writers *writers, uintptr_t address, unsigned shift, uint32_t thread,
                    mc_stamp rival);
// 0 unless the thread is among the writers. The last of them gets back the rival that came with it.
mc_stamp mc_writers_rival(const mc_writers *writers, uintptr_t address, uint32_t thread);

// Back to {0}.
void mc_writers_clear(mc_writers *writers);

#endif
