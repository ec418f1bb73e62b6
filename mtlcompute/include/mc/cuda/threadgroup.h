// Threadgroup storage is shared memory; mc/kernel.h describes the macro.
#ifndef __MC_CUDA_THREADGROUP_H
#define __MC_CUDA_THREADGROUP_H

namespace mc::cuda {

// Kernels cast their arrays to 16-byte vectors, which a GPU refuses to read off alignment.
template <class T, unsigned long Alignment>
constexpr unsigned long shared_alignment = Alignment > 16 || alignof(T) > 16
                                               ? (Alignment > alignof(T) ? Alignment : alignof(T))
                                               : 16;

} // namespace mc::cuda

// Raw bytes, because CUDA allows no constructor to run on a __shared__ variable.
#define __MC_THREADGROUP(Type, name, alignment)                                                    \
    __shared__ __align__((::mc::cuda::shared_alignment<Type, (alignment)>)) unsigned char          \
        __mc_shared_##name[sizeof(Type)];                                                          \
    Type &name = *reinterpret_cast<Type *>(__mc_shared_##name)

#endif
