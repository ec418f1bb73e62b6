// A host number, and its conversion to an MSL scalar.
#ifndef MC_BASE_NUMBER_H
#define MC_BASE_NUMBER_H

#include "base/error.h"
#include "base/types.h"

typedef struct {
    bool is_real;
    double real;
    __extension__ __int128 integer; // wide enough for both long and ulong
} mc_number;

mc_number mc_number_advance(mc_number start, mc_number step, uint64_t steps);
// Fails on a real for an integer type, and on a value out of range. `name` is for the message.
bool mc_number_check(mc_number number, mc_scalar scalar, const char *name, mc_error *error);
// Rounds to nearest. `target` need not be aligned.
void mc_number_store(mc_number number, mc_scalar scalar, void *target);
mc_number mc_number_load(mc_scalar scalar, const void *source);

#endif
