#include "backends/cpu/counter.h"

#include <sched.h>
#include <time.h>

#include "base/host.h"

enum { PAUSES_PER_LOOK_AT_CLOCK = 32 };

static const double SPIN_SECONDS = 200e-6;
static const double SELFISH_SECONDS = 4e-6;
static const double LONG_SLEEP_SECONDS = 3600;

void mc_counter_init(mc_counter *counter, uint64_t value) {
    atomic_init(&counter->value, value);
    atomic_init(&counter->wanted, UINT64_MAX);
    pthread_mutex_init(&counter->mutex, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(&counter->reached, &attributes);
    pthread_condattr_destroy(&attributes);
}

void mc_counter_add(mc_counter *counter, uint64_t amount) {
    if (atomic_fetch_add(&counter->value, amount) + amount >= atomic_load(&counter->wanted)) {
        pthread_mutex_lock(&counter->mutex);
        atomic_store(&counter->wanted, UINT64_MAX);
        pthread_mutex_unlock(&counter->mutex);
        pthread_cond_broadcast(&counter->reached);
    }
}

static void pause_briefly(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ __volatile__("isb");
#endif
}

// There is a worker for every core besides the program's own threads, so after a moment a spinning
// thread offers its core to whichever of them has work.
bool mc_counter_spin(mc_counter *counter, uint64_t target, double seconds) {
    for (double start = 0;;) {
        for (int i = 0; i < PAUSES_PER_LOOK_AT_CLOCK; i++) {
            if (mc_counter_value(counter) >= target) {
                return true;
            }
            pause_briefly();
        }
        double now = mc_host_seconds();
        start = start > 0 ? start : now;
        if (now - start >= seconds) {
            return false;
        }
        if (now - start > SELFISH_SECONDS) {
            sched_yield();
        }
    }
}

static struct timespec to_timespec(double seconds) {
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

static bool wait_until(mc_counter *counter, double deadline) {
#ifdef __APPLE__
    double seconds = deadline - mc_host_seconds();
    struct timespec left = to_timespec(seconds > 0 ? seconds : 0);
    return pthread_cond_timedwait_relative_np(&counter->reached, &counter->mutex, &left) == 0;
#else
    struct timespec end = to_timespec(deadline);
    return pthread_cond_timedwait(&counter->reached, &counter->mutex, &end) == 0;
#endif
}

bool mc_counter_sleep(mc_counter *counter, uint64_t target, double seconds) {
    double deadline = mc_host_seconds() + seconds;
    pthread_mutex_lock(&counter->mutex);
    while (atomic_load(&counter->value) < target) {
        if (target < atomic_load(&counter->wanted)) {
            atomic_store(&counter->wanted, target); // and look again, in case that came too late
        } else if (!wait_until(counter, deadline)) {
            break;
        }
    }
    pthread_mutex_unlock(&counter->mutex);
    return mc_counter_value(counter) >= target;
}

void mc_counter_await(mc_counter *counter, uint64_t target) {
    bool reached = mc_counter_spin(counter, target, SPIN_SECONDS);
    while (!reached) {
        reached = mc_counter_sleep(counter, target, LONG_SLEEP_SECONDS);
    }
}
