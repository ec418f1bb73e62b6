// Who last touched each piece of memory, and what orders one access after another.
//
// The check device runs one thread at a time, so one clock can tell the order of everything. It
// ticks when a command or a group starts, when a barrier opens and when lanes meet. An access
// leaves a stamp, and comparing that with the times of the last few ticks says whether the program
// orders it before the present one, or whether only our own schedule did.
#ifndef MC_BACKENDS_CHECK_HISTORY_H
#define MC_BACKENDS_CHECK_HISTORY_H

#include "core/objects.h"

// From the top: the time, the thread's index in its group, whether it was atomic, and the offset of
// the code in its kernel. 0 is no access at all.
typedef uint64_t mc_stamp;

enum { MC_SITE_BITS = 23, MC_ATOMIC_BIT = 23, MC_THREAD_SHIFT = 24, MC_TIME_SHIFT = 34 };

static inline uint32_t mc_stamp_time(mc_stamp stamp) { return (uint32_t)(stamp >> MC_TIME_SHIFT); }
static inline uint32_t mc_stamp_thread(mc_stamp stamp) {
    return (stamp >> MC_THREAD_SHIFT) % MC_MAX_GROUP_SIZE;
}
static inline uint32_t mc_stamp_site(mc_stamp stamp) { return stamp % (1 << MC_SITE_BITS); }
static inline bool mc_stamp_is_atomic(mc_stamp stamp) { return stamp >> MC_ATOMIC_BIT & 1; }

// Of several reads that nothing orders, the oldest is kept: what conflicts with any, does with it.
typedef struct {
    mc_stamp write, read;
} mc_cell;

// A cell for every 4 bytes, until an access comes that is finer.
typedef struct mc_shadow {
    uintptr_t start;
    size_t size;
    unsigned shift;
    mc_cell *cells;
    struct mc_shadow *next;
} mc_shadow;

// Covers the commands since the last one that waited for all before it.
typedef struct {
    uint32_t now;
    uint32_t chain_start, command_start, group_start, barrier_time, meeting_time;
    uint32_t atomic_time; // of the last atomic operation
    bool has_fenced;      // in this command
    bool has_forgotten;   // in this group
    mc_shadow *shadows;
    mc_text runs; // of groups, to tell whose a stamp is
} mc_history;

// Back to {0}.
void mc_history_clear(mc_history *history);

// The shadow that starts there, which is made if need be. Both fail only for lack of memory.
mc_shadow *mc_history_shadow(mc_history *history, uintptr_t start, size_t size);
bool mc_shadow_refine(mc_shadow *shadow, unsigned shift);

void mc_history_start_command(mc_history *history, mc_order order);
void mc_history_start_group(mc_history *history, const mc_command *command, uint64_t group);
uint32_t mc_history_tick(mc_history *history);

// The command and group that were running at that time.
const mc_command *mc_history_find(const mc_history *history, uint32_t time, uint64_t *group);

// Whether the program orders the earlier access before one that this thread makes now.
//
// Atomics order other accesses only with a fence. We do not follow which atomic saw which, and
// trust a kernel that has fenced with whatever comes after one.
static inline bool mc_history_orders(const mc_history *history, mc_stamp earlier, uint32_t thread,
                                     bool is_threadgroup) {
    uint32_t time = mc_stamp_time(earlier);
    if (time >= history->barrier_time) {
        uint32_t other = mc_stamp_thread(earlier);
        return other == thread ||
               (time < history->meeting_time && (other ^ thread) < MC_SIMD_WIDTH) ||
               (history->has_fenced && history->atomic_time >= history->barrier_time);
    }
    if (time >= history->group_start || time == 0 || is_threadgroup) {
        return true;
    }
    if (time >= history->command_start) {
        return history->has_fenced && history->atomic_time >= history->group_start;
    }
    return time >= history->chain_start;
}

#endif
