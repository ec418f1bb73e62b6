// A number that only grows, and that threads can wait on.
#ifndef MC_BACKENDS_CPU_COUNTER_H
#define MC_BACKENDS_CPU_COUNTER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// Two lines on x86-64, which prefetches them in pairs, and one on Apple silicon.
#define MC_OWN_CACHE_LINE _Alignas(128)

typedef struct {
    MC_OWN_CACHE_LINE _Atomic uint64_t value;
    _Atomic uint64_t wanted; // the least value that a sleeping thread waits for
    pthread_mutex_t mutex;
    pthread_cond_t reached;
} mc_counter;

void mc_counter_init(mc_counter *counter, uint64_t value);
// Makes a system call only if that wakes somebody.
void mc_counter_add(mc_counter *counter, uint64_t amount);

static inline uint64_t mc_counter_value(mc_counter *counter) {
    return atomic_load_explicit(&counter->value, memory_order_acquire);
}

// Both return whether the counter got to `target` in time.
bool mc_counter_spin(mc_counter *counter, uint64_t target, double seconds);
bool mc_counter_sleep(mc_counter *counter, uint64_t target, double seconds);

// Spins for about as long as waking up would take several times over, then sleeps with no limit.
void mc_counter_await(mc_counter *counter, uint64_t target);

#endif
