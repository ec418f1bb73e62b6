// Shares one piece of work at a time among a set of workers.
#ifndef MC_BACKENDS_CPU_TEAM_H
#define MC_BACKENDS_CPU_TEAM_H

#include "backends/cpu/counter.h"
#include "backends/cpu/worker.h"

typedef struct {
    mc_task *task;
    const void *work;
    uint64_t units;
    bool flush_denormals;
} mc_job;

typedef struct {
    MC_OWN_CACHE_LINE _Atomic uint64_t chunks; // the next in the low half, the end in the high half
    MC_OWN_CACHE_LINE mc_worker worker;
} mc_member;

// Member 0 leads: it alone calls mc_team_run, and the others wait for it.
typedef struct {
    mc_member *members;
    _Atomic unsigned size; // of those that are running
    mc_counter posted;     // jobs
    mc_counter done;       // chunks
    MC_OWN_CACHE_LINE mc_job job;
    uint64_t first_unit, chunk_count, done_target;
    atomic_bool failed;
    mc_fault fault;
} mc_team;

// Starts up to `size` copies of `leader`, of which the first keeps its `main`. Returns 0, or the
// errno value with which not even that one would start.
int mc_team_start(mc_team *team, unsigned size, const mc_worker *leader);
// In a forked child. The team may then be started again.
void mc_team_discard(mc_team *team);

unsigned mc_team_index_of(const mc_team *team, const mc_worker *worker);

// Returns when the job has ended, with its first fault, which stops the rest. *unit_seconds is how
// long a unit took the last time, or 0 if that is unknown, and is updated.
mc_fault mc_team_run(mc_team *team, const mc_job *job, double *unit_seconds);

#endif
