// Deals the groups of a trial to its workers, in order. A group that comes to an atomic in a buffer
// waits there until all before it have ended, so it sees what it would on one worker.
#ifndef MC_BACKENDS_CHECK_TURNS_H
#define MC_BACKENDS_CHECK_TURNS_H

#include "backends/cpu/counter.h"

// One worker's. Start from {0}.
typedef struct {
    MC_OWN_CACHE_LINE _Atomic uint64_t least_group; // that it may be running; 0 if it is free
    MC_OWN_CACHE_LINE uint64_t batch;               // how many groups it takes at a time
    double batch_start, busy_seconds, waiting_seconds;
    bool has_turn; // for the rest of its batch
} mc_seat;

typedef struct {
    MC_OWN_CACHE_LINE _Atomic uint64_t next_group; // not 0
    MC_OWN_CACHE_LINE uint64_t group_count;
    mc_seat *seats;
    unsigned seat_count;
    _Atomic unsigned working_seats; // the first so many; fewer once they mostly wait
    atomic_bool has_atomics;
} mc_turns;

// Ends the seat's batch. False if it is to have no other.
bool mc_turns_claim(mc_turns *turns, unsigned index, uint64_t *first, uint64_t *end);
void mc_turns_await(mc_turns *turns, unsigned index);

#endif
