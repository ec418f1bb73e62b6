// Threadgroup storage on the CPU: a place in the worker's arena.
#ifndef __MC_CPU_THREADGROUP_H
#define __MC_CPU_THREADGROUP_H

#include <mc/cpu/fiber.h>

namespace mc::cpu {

static mc_cpu_array *threadgroup_arrays;

template <class T> constexpr unsigned long element_size = sizeof(T);
template <class T, unsigned long N> constexpr unsigned long element_size<T[N]> = element_size<T>;

struct listed_array : mc_cpu_array {
    listed_array(const mc_cpu_array &array) : mc_cpu_array(array) {
        next = threadgroup_arrays;
        threadgroup_arrays = this;
    }
};

template <class Name, class T, unsigned long Alignment> struct threadgroup_array {
    static inline listed_array record{{Name::text(), sizeof(T), element_size<T>,
                                       Alignment > alignof(T) ? Alignment : alignof(T), 0,
                                       nullptr}};

    // Constant once the kernel is loaded, which the compiler could not know after a barrier.
    __attribute__((const, noinline)) static T *find(mc_cpu_arena *arena) {
        return reinterpret_cast<T *>(reinterpret_cast<char *>(arena) + record.offset);
    }
};

} // namespace mc::cpu

#define __MC_THREADGROUP(Type, name, alignment)                                                    \
    struct __mc_name_of_##name {                                                                   \
        static constexpr const char *text() { return #name; }                                      \
    };                                                                                             \
    Type &name = *::mc::cpu::threadgroup_array<__mc_name_of_##name, Type, (alignment)>::find(      \
        ::mc::cpu::this_arena())

#endif
