// Provides: threadgroup_barrier simdgroup_barrier
//
// Kernels rely on a barrier ordering all memory whatever its flags say, so the flags are ignored.
// Each target's lanes.h supplies these in namespace mc; both are full memory fences.
//
//     void threadgroup_barrier();  A thread that has returned counts as arrived.
//     void simdgroup_barrier();    Among the lanes that make this call together.
#ifndef __MC_BARRIER_H
#define __MC_BARRIER_H

#include <mc/base.h>
#include <mc/mem_flags.h>

#ifdef __CUDACC_RTC__
#include <mc/cuda/lanes.h>
#else
#include <mc/cpu/lanes.h>
#endif

namespace msl {
namespace metal {

__MC_INLINE void threadgroup_barrier(mem_flags) { ::mc::threadgroup_barrier(); }
__MC_INLINE void simdgroup_barrier(mem_flags) { ::mc::simdgroup_barrier(); }

} // namespace metal
} // namespace msl

#endif
