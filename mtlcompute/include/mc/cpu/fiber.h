// How code on a fiber finds its own records. mc/cpu/abi.h has the layout.
#ifndef __MC_CPU_FIBER_H
#define __MC_CPU_FIBER_H

#include <mc/base.h>
#include <mc/cpu/abi.h>

// For our own bookkeeping, which the check device need not be told of.
#if __MC_CHECK
#define __MC_UNWATCHED __attribute__((noinline, no_sanitize("thread", "alignment")))
#else
#define __MC_UNWATCHED
#endif

namespace mc::cpu {

// The answer never changes during a call, so `const` lets a function ask just once.
__attribute__((const, noinline)) static inline mc_cpu_context *this_context() {
    const unsigned long stack = mc_cpu_stack_pointer();
    auto *arena = reinterpret_cast<mc_cpu_arena *>(stack & -long(MC_CPU_ARENA_BYTES));
    return &arena->contexts[mc_cpu_fiber_at(stack)];
}

__MC_INLINE mc_cpu_arena *this_arena() {
    const auto address = reinterpret_cast<unsigned long>(this_context());
    return reinterpret_cast<mc_cpu_arena *>(address & -long(MC_CPU_ARENA_BYTES));
}

__MC_INLINE mc_cpu_thread *this_thread() {
    static_assert(sizeof(mc_cpu_thread) == sizeof(mc_cpu_context));
    return reinterpret_cast<mc_cpu_thread *>(this_context() + MC_CPU_MAX_FIBERS);
}

__MC_INLINE unsigned thread_index() { return this_context() - this_arena()->contexts; }

} // namespace mc::cpu

#endif
