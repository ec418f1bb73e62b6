// What a kernel that was split at its barriers calls. One call of it runs a whole group:
//
//     uint row = base + tid;                 per_thread<float> sums;
//     float sum = 0;                         each thread: sums[thread] = 0;
//     for (uint k = 0; k < n; k++) {         for (uint k = 0; k < n; k++) {
//         tile[tid] = x[row + k];                each thread: row = base + tid, tile[tid] = ...;
//         threadgroup_barrier(...);
//         sum += tile[tid ^ 1];                  each thread: sums[thread] += tile[tid ^ 1];
//         threadgroup_barrier(...);
//     }                                      }
//
// A barrier costs nothing then, and the compiler can vectorise across threads.
#ifndef __MC_CPU_SPLIT_H
#define __MC_CPU_SPLIT_H

#include <mc/cpu/group.h>

namespace mc::cpu {

struct place {
    void *address;
};

template <class T> struct without_const {
    using type = T;
};
template <class T> struct without_const<const T> : without_const<T> {};
template <class T> using plain = typename without_const<T>::type;

template <class T> __MC_INLINE const T &read_only(const T &value) { return value; }

// For a loop that does nothing unless x < bound.
template <class T> __MC_INLINE unsigned long limit_of(const T &bound) {
    if constexpr (is_scalar<T> && shape<T>::rank == rank_integer) {
        return bound;
    } else {
        return ~0ul;
    }
}

// One of `Count` arrays, which must all fit on the worker's stack.
template <class T, unsigned Count> struct per_thread {
    static_assert(sizeof(T) * Count <= 6 << 10 && __has_trivial_destructor(T));

    union { // so that each thread constructs its own
        plain<T> items[MC_CPU_MAX_FIBERS];
    };

    __MC_INLINE per_thread() {}
    __MC_INLINE T &operator[](const position &at) { return items[at.thread_index_in_threadgroup]; }
    __MC_INLINE cpu::place place(const position &at) { return {(void *)&(*this)[at]}; }
};

// A thread's variable, for the length of one loop. The check device's calls stop the compiler from
// moving an array's element into a register, so a number or a vector is copied out and back.
template <class T> constexpr bool is_copied = shape<T>::rank != rank_none && !is_qualified<T>;
template <class T> using held = either<is_copied<T>, T, T &>;

template <class T> __MC_INLINE void put_back(T &home, T &value) {
    if constexpr (is_copied<T>) {
        home = value;
    }
}

struct group {
    const position first; // thread 0's
    unsigned returned_count = 0;
    bool is_tracking = false;
    unsigned char has_returned[MC_CPU_MAX_FIBERS];

    __MC_INLINE explicit group(const position &first) : first(first) {}

    // Calls body(position, goes_on) for each thread that has not returned and whose x is below
    // `limit`. The body sets the flag unless its thread returns. The result is whether any thread
    // is left.
    template <bool MayHaveReturned, bool MayReturn, class Body>
    __MC_INLINE bool each(unsigned long limit, Body body) {
        const unsigned (&size)[3] = first.threads_per_threadgroup;
        const unsigned count = size[0] * size[1] * size[2];
        if (MayHaveReturned && !is_tracking) {
            __builtin_memset(has_returned, 0, count);
            is_tracking = true;
#if __MC_CHECK
            this_arena()->retired = has_returned;
#endif
        }
        for_each_thread(
            first,
            [&](const position &at) __attribute__((always_inline)) {
                bool goes_on = false;
                if (!MayHaveReturned || !has_returned[at.thread_index_in_threadgroup]) {
                    body(at, goes_on);
                    if (MayReturn && !goes_on) {
                        has_returned[at.thread_index_in_threadgroup] = true;
                        returned_count++;
                    }
                }
            },
            limit);
        return !MayReturn || returned_count < count;
    }
};

} // namespace mc::cpu

__MC_INLINE void *operator new(unsigned long, mc::cpu::place place) { return place.address; }
__MC_INLINE void *operator new[](unsigned long, mc::cpu::place place) { return place.address; }

#endif
