// NVIDIA's 16-bit float instructions, on one value or on two in a register.
#ifndef __MC_VALUE_PTX16_H
#define __MC_VALUE_PTX16_H

namespace mc {

// An instruction that names its rounding is never contracted into a fused multiply-add.
#if __MC_FAST_MATH
#define __MC_ROUNDING ""
#else
#define __MC_ROUNDING ".rn"
#endif

#define __MC_NATIVE(Op, T, instruction, type)                                                      \
    template <> struct native<op::Op, T> {                                                         \
        static constexpr bool exists = true;                                                       \
        template <class U> static __MC_INLINE U of(U a, U b) {                                     \
            asm(instruction __MC_ROUNDING type " %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));       \
            return a;                                                                              \
        }                                                                                          \
    };                                                                                             \
    template <int N> struct native<op::Op, vec<T, N>> {                                            \
        static constexpr bool exists = N % 2 == 0;                                                 \
        static __MC_INLINE vec<T, N> of(vec<T, N> a, vec<T, N> b) {                                \
            _Pragma("unroll") for (int i = 0; i < N; i += 2) asm(                                  \
                "{.reg .b32 a, b; mov.b32 a, {%0, %1}; mov.b32 b, {%2, %3};" instruction           \
                    __MC_ROUNDING type "x2 a, a, b; mov.b32 {%0, %1}, a;}" : "+h"(a[i].bits),      \
                "+h"(a[i + 1].bits) : "h"(b[i].bits), "h"(b[i + 1].bits));                         \
            return a;                                                                              \
        }                                                                                          \
    };

#define __MC_NATIVE_FUSED(T, type)                                                                 \
    template <> struct native<op::fused, T> {                                                      \
        static constexpr bool exists = true;                                                       \
        template <class U> static __MC_INLINE U of(U a, U b, U c) {                                \
            asm("fma.rn" type " %0, %0, %1, %2;" : "+h"(a.bits) : "h"(b.bits), "h"(c.bits));       \
            return a;                                                                              \
        }                                                                                          \
    };                                                                                             \
    template <int N> struct native<op::fused, vec<T, N>> {                                         \
        static constexpr bool exists = N % 2 == 0;                                                 \
        static __MC_INLINE vec<T, N> of(vec<T, N> a, vec<T, N> b, vec<T, N> c) {                   \
            _Pragma("unroll") for (int i = 0; i < N; i += 2) asm(                                  \
                "{.reg .b32 a, b, c; mov.b32 a, {%0, %1}; mov.b32 b, {%2, %3};"                    \
                "mov.b32 c, {%4, %5}; fma.rn" type "x2 a, a, b, c; mov.b32 {%0, %1}, a;}" :        \
                "+h"(a[i].bits),                                                                   \
                "+h"(a[i + 1].bits) : "h"(b[i].bits), "h"(b[i + 1].bits), "h"(c[i].bits),          \
                "h"(c[i + 1].bits));                                                               \
            return a;                                                                              \
        }                                                                                          \
    };

namespace op {
struct fused;
}

__MC_NATIVE_FUSED(half, ".f16")
#if __CUDA_ARCH__ >= 800
__MC_NATIVE_FUSED(bfloat, ".bf16")
#endif

__MC_NATIVE(add, half, "add", ".f16")
__MC_NATIVE(subtract, half, "sub", ".f16")
__MC_NATIVE(multiply, half, "mul", ".f16")
#if __CUDA_ARCH__ >= 900
__MC_NATIVE(add, bfloat, "add", ".bf16")
__MC_NATIVE(subtract, bfloat, "sub", ".bf16")
__MC_NATIVE(multiply, bfloat, "mul", ".bf16")
#endif

#undef __MC_NATIVE
#undef __MC_NATIVE_FUSED
#undef __MC_ROUNDING

} // namespace mc

#endif
