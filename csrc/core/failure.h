// Failed work, and the damage that it leaves in buffers.
//
// A range that failed work was to write stays damaged until it is overwritten, and work that reads
// a damaged range damages what it writes. So a failure never reads back as a result.
#ifndef MC_CORE_FAILURE_H
#define MC_CORE_FAILURE_H

#include "core/objects.h"

typedef struct mc_failure {
    size_t references;
    mc_error error;
    bool reported;
    uint64_t reported_after; // the newest batch when the user was told
    struct mc_failure *next;
} mc_failure;

mc_failure *mc_failure_new(const mc_error *error);
mc_failure *mc_failure_retain(mc_failure *failure); // accepts NULL
void mc_failure_release(mc_failure *failure);       // accepts NULL

// Follows a batch that has ended through its buffers. Returns a new failure if the batch has an
// error or one of its alarms rang. `newest` is the last batch submitted.
mc_failure *mc_damage_assess(const mc_batch *batch, uint64_t newest);
// Fails with the error of the work that damaged this range.
bool mc_damage_check(const mc_argument *range, mc_error *error);
void mc_damage_clear(mc_storage *storage);

#endif
