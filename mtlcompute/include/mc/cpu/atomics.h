// The primitives of mc/atomic.h, on the compiler's built-ins.
#ifndef __MC_CPU_ATOMICS_H
#define __MC_CPU_ATOMICS_H

#include <mc/base.h>

namespace mc {

template <class T> __MC_INLINE T atomic_load(const T *place) {
    T value;
    __atomic_load(place, &value, __ATOMIC_RELAXED);
    return value;
}

template <class T> __MC_INLINE void atomic_store(T *place, T value) {
    __atomic_store(place, &value, __ATOMIC_RELAXED);
}

template <class T> __MC_INLINE T atomic_exchange(T *place, T value) {
    T old;
    __atomic_exchange(place, &value, &old, __ATOMIC_RELAXED);
    return old;
}

template <class T> __MC_INLINE bool atomic_compare_exchange(T *place, T *expected, T value) {
    return __atomic_compare_exchange(place, expected, &value, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
}

template <class T> __MC_INLINE T atomic_add(T *place, T value) {
    if constexpr (same<T, float> || same<T, double>) {
        T old = atomic_load(place);
        while (!atomic_compare_exchange(place, &old, old + value)) {
        }
        return old;
    } else {
        return __atomic_fetch_add(place, value, __ATOMIC_RELAXED);
    }
}

template <class T> __MC_INLINE T atomic_min(T *place, T value) {
    T old = atomic_load(place);
    while ((value < old || old != old) && !atomic_compare_exchange(place, &old, value)) {
    }
    return old;
}

template <class T> __MC_INLINE T atomic_max(T *place, T value) {
    T old = atomic_load(place);
    while ((value > old || old != old) && !atomic_compare_exchange(place, &old, value)) {
    }
    return old;
}

template <class T> __MC_INLINE T atomic_and(T *place, T value) {
    return __atomic_fetch_and(place, value, __ATOMIC_RELAXED);
}

template <class T> __MC_INLINE T atomic_or(T *place, T value) {
    return __atomic_fetch_or(place, value, __ATOMIC_RELAXED);
}

template <class T> __MC_INLINE T atomic_xor(T *place, T value) {
    return __atomic_fetch_xor(place, value, __ATOMIC_RELAXED);
}

__MC_INLINE void memory_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

} // namespace mc

#endif
