#include "backends/check/turns.h"

#include <sched.h>

#include "base/host.h"
#include "base/memory.h"

enum { LARGEST_BATCH = 256 };

static const double BATCH_SECONDS = 20e-6, SELFISH_SECONDS = 20e-6, REVIEW_SECONDS = 5e-3;
static const double MOST_WAITING = 0.4; // of a worker's time

// Workers wait if atomics come early in a group, or if some of them have no core.
static void review(mc_turns *turns, mc_seat *seat) {
    unsigned working = turns->working_seats;
    if (seat->waiting_seconds > MOST_WAITING * seat->busy_seconds && working > 1) {
        atomic_compare_exchange_strong(&turns->working_seats, &working, working - 1);
    }
    seat->busy_seconds = seat->waiting_seconds = 0;
}

static void end_batch(mc_turns *turns, mc_seat *seat) {
    double now = mc_host_seconds(), seconds = seat->batch ? now - seat->batch_start : 0;
    seat->batch_start = now;
    seat->busy_seconds += seconds;
    if (seat->busy_seconds > REVIEW_SECONDS) {
        review(turns, seat);
    }
    uint64_t batch = seconds < BATCH_SECONDS ? 2 * seat->batch : seat->batch / 2;
    // Behind a batch of several, the next group would wait for them all.
    bool is_single = turns->has_atomics && turns->working_seats > 1;
    seat->batch = is_single ? 1 : MC_MAX(MC_MIN(batch, (uint64_t)LARGEST_BATCH), 1);
    seat->has_turn = false;
}

bool mc_turns_claim(mc_turns *turns, unsigned index, uint64_t *first, uint64_t *end) {
    mc_seat *seat = &turns->seats[index];
    end_batch(turns, seat);
    *first = turns->group_count;
    if (index < turns->working_seats) {
        if (seat->least_group == 0) {
            seat->least_group = 1; // before the claim, or a later group could miss it
        }
        *first = atomic_fetch_add(&turns->next_group, seat->batch);
    }
    *end = MC_MIN(*first + seat->batch, turns->group_count);
    atomic_store_explicit(&seat->least_group, *first < *end ? *first : 0, memory_order_release);
    return *first < *end;
}

static bool is_behind(const mc_seat *other, uint64_t group) {
    uint64_t least = other->least_group;
    return least != 0 && least < group;
}

void mc_turns_await(mc_turns *turns, unsigned index) {
    mc_seat *seat = &turns->seats[index];
    if (seat->has_turn) {
        return;
    }
    if (!turns->has_atomics) {
        turns->has_atomics = true;
    }
    double start = mc_host_seconds(), waited = 0;
    for (unsigned i = 0; i < turns->seat_count; i++) {
        while (is_behind(&turns->seats[i], seat->least_group)) {
            waited = mc_host_seconds() - start;
            if (waited > SELFISH_SECONDS) {
                sched_yield();
            }
        }
    }
    seat->waiting_seconds += waited;
    seat->has_turn = true;
}
