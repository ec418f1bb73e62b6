// A job is cut into chunks, and member n's share is always the nth run of them, so from one kernel
// to the next it meets the data that it left in its cache. A member that finishes its share takes
// chunks from the others. The leader looks through every share, and so never waits for a member
// that is asleep or has no core.
//
// A member reads the job only after it has claimed a chunk. The job cannot end before that chunk
// does, so one that wakes up late is harmless.
#include "backends/cpu/team.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/memory.h"

enum {
    MAX_CHUNKS_PER_SHARE = 32,
    NEIGHBOURS_TRIED = 4,
    // Threads of a raw kernel that store to one cache line should be on one core.
    GRAIN = 64,
};

static const double SOLO_SECONDS = 3e-6;  // sharing a shorter job costs more than it saves
static const double SHARE_SECONDS = 1e-6; // the least that is worth a member's while
static const double CHUNK_SECONDS = 20e-6;
static const double STOP_INTERVAL_SECONDS = 1e-3;

static uint64_t chunk_start(const mc_team *team, uint64_t chunk) {
    uint64_t units = team->job.units - team->first_unit, count = team->chunk_count;
    uint64_t start = units / count * chunk + MC_MIN(chunk, units % count);
    bool coarse = chunk < count && units >= count * 8 * GRAIN;
    return team->first_unit + (coarse ? start / GRAIN * GRAIN : start);
}

static bool claim(mc_member *member, uint64_t *chunk) {
    uint64_t seen = atomic_load_explicit(&member->chunks, memory_order_relaxed);
    while ((uint32_t)seen < seen >> 32) {
        if (atomic_compare_exchange_weak(&member->chunks, &seen, seen + 1)) {
            *chunk = (uint32_t)seen;
            return true;
        }
    }
    return false;
}

// Returns the number of units, and sets *failed_first if this chunk is why the job fails.
static uint64_t run_chunk(mc_team *team, mc_worker *worker, uint64_t chunk, bool *failed_first) {
    const mc_job *job = &team->job;
    uint64_t first = chunk_start(team, chunk), end = chunk_start(team, chunk + 1);
    if (!atomic_load_explicit(&team->failed, memory_order_relaxed)) {
        mc_fault fault =
            mc_worker_run(worker, job->task, job->work, first, end, job->flush_denormals);
        if (fault.kind != MC_FAULT_NONE && !atomic_exchange(&team->failed, true)) {
            team->fault = fault;
            *failed_first = true;
        }
    }
    return end - first;
}

// They may be waiting for something that the failed chunk was to do. A signal does nothing while a
// worker may not be stopped, so it takes several.
static void stop_others(mc_team *team, unsigned self, uint64_t own_chunks) {
    do {
        for (unsigned i = 0; i < team->size; i++) {
            if (i != self && team->members[i].worker.in_task) {
                mc_worker_interrupt(&team->members[i].worker);
            }
        }
    } while (!mc_counter_sleep(&team->done, team->done_target - own_chunks, STOP_INTERVAL_SECONDS));
}

// Returns the number of units that it ran.
static uint64_t take_part(mc_team *team, unsigned self, unsigned patience) {
    uint64_t units = 0, chunks = 0;
    unsigned size = team->size;
    bool failed_first = false;
    for (unsigned i = 0, misses = 0; i < size && (misses <= patience || failed_first);
         i++, misses++) {
        for (uint64_t chunk; claim(&team->members[(self + i) % size], &chunk); misses = 0) {
            units += run_chunk(team, &team->members[self].worker, chunk, &failed_first);
            chunks++;
        }
    }
    if (failed_first) {
        stop_others(team, self, chunks);
    }
    if (chunks > 0) {
        mc_counter_add(&team->done, chunks);
    }
    return units;
}

unsigned mc_team_index_of(const mc_team *team, const mc_worker *worker) {
    return (unsigned)(((const char *)worker - (const char *)team->members) / sizeof(mc_member));
}

static void follow(mc_worker *worker) {
    mc_team *team = worker->owner;
    unsigned self = mc_team_index_of(team, worker);
    for (uint64_t seen = 0;;) {
        mc_counter_await(&team->posted, seen + 1);
        seen = mc_counter_value(&team->posted);
        take_part(team, self, NEIGHBOURS_TRIED);
    }
}

static uint64_t clamp(double wanted, uint64_t most) {
    return wanted >= (double)most ? most : MC_MAX((uint64_t)wanted, 1);
}

static void post(mc_team *team, const mc_job *job, uint64_t first_unit, double unit_seconds) {
    uint64_t units = job->units - first_unit;
    double seconds = unit_seconds > 0 ? unit_seconds * (double)units : 1;
    uint64_t shares = clamp(seconds / SHARE_SECONDS, MC_MIN((uint64_t)team->size, units));
    uint64_t each = clamp(seconds / (double)shares / CHUNK_SECONDS, MAX_CHUNKS_PER_SHARE);
    team->job = *job;
    team->first_unit = first_unit;
    team->chunk_count = MC_MIN(shares * each, units);
    team->done_target = mc_counter_value(&team->done) + team->chunk_count;
    for (uint64_t i = 0; i < shares; i++) {
        uint64_t start = team->chunk_count * i / shares, end = team->chunk_count * (i + 1) / shares;
        atomic_store_explicit(&team->members[i].chunks, end << 32 | start, memory_order_release);
    }
    if (shares > 1) {
        mc_counter_add(&team->posted, 1);
    }
}

static mc_fault run_alone(mc_team *team, const mc_job *job, uint64_t first, uint64_t end) {
    return mc_worker_run(&team->members[0].worker, job->task, job->work, first, end,
                         job->flush_denormals);
}

static bool is_brief(const mc_job *job, double unit_seconds) {
    return unit_seconds > 0 && unit_seconds * (double)job->units < SOLO_SECONDS;
}

mc_fault mc_team_run(mc_team *team, const mc_job *job, double *unit_seconds) {
    if (job->units == 1 || team->size == 1) {
        return run_alone(team, job, 0, job->units);
    }
    uint64_t first = 0;
    double start = mc_host_seconds();
    // The work in a unit may depend on the arguments, so time a part before trusting the past.
    if (is_brief(job, *unit_seconds)) {
        first = MC_MAX(job->units / 2, 1);
        mc_fault fault = run_alone(team, job, 0, first);
        double now = mc_host_seconds();
        *unit_seconds = MC_MAX(now - start, 1e-9) / (double)first;
        if (fault.kind != MC_FAULT_NONE || is_brief(job, *unit_seconds)) {
            return fault.kind != MC_FAULT_NONE ? fault : run_alone(team, job, first, job->units);
        }
    }
    post(team, job, first, *unit_seconds);
    start = mc_host_seconds();
    uint64_t units = take_part(team, 0, team->size);
    if (units > 0) {
        *unit_seconds = MC_MAX(mc_host_seconds() - start, 1e-9) / (double)units;
    }
    mc_counter_await(&team->done, team->done_target);
    if (!team->failed) {
        return (mc_fault){0};
    }
    team->failed = false;
    return team->fault;
}

int mc_team_start(mc_team *team, unsigned size, const mc_worker *leader) {
    mc_member *members = aligned_alloc(_Alignof(mc_member), size * sizeof *members);
    if (!members) {
        return ENOMEM;
    }
    memset(members, 0, size * sizeof *members);
    team->members = members;
    team->failed = false;
    mc_counter_init(&team->posted, 0);
    mc_counter_init(&team->done, 0);
    int status = 0;
    for (unsigned i = 0; i < size && status == 0; i++) {
        members[i].worker = *leader;
        members[i].worker.job_failed = &team->failed;
        if (i > 0) {
            members[i].worker.main = follow;
            members[i].worker.owner = team;
        }
        status = mc_worker_start(&members[i].worker);
        team->size += status == 0;
    }
    if (team->size == 0) {
        mc_team_discard(team);
        return status;
    }
    return 0;
}

void mc_team_discard(mc_team *team) {
    for (unsigned i = 0; i < team->size; i++) {
        mc_worker_discard(&team->members[i].worker);
    }
    free(team->members);
    team->members = NULL;
    team->size = 0;
}
