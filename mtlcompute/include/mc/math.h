// Provides: abs ceil copysign divide fabs fdim floor fma fract rint round rsqrt sqrt trunc
//
// The math functions that are an instruction or a few.
#ifndef __MC_MATH_H
#define __MC_MATH_H

#include <mc/value/platform.h>

namespace msl::metal {

#define __MC_FROM_INSTRUCTION(arity, name)                                                         \
    __MC_FORWARD##arity(float, name, __MC_INSTRUCTION(name##f))                                    \
        __MC_IF_FLOAT64(__MC_FORWARD##arity(double, name, __MC_INSTRUCTION(name)))                 \
            __MC_EXACT(arity, name)
__MC_FROM_INSTRUCTION(1, ceil)
__MC_FROM_INSTRUCTION(1, fabs)
__MC_FROM_INSTRUCTION(1, floor)
__MC_FROM_INSTRUCTION(1, rint)
__MC_FROM_INSTRUCTION(1, trunc)
__MC_FROM_INSTRUCTION(2, copysign)
#undef __MC_FROM_INSTRUCTION

} // namespace msl::metal

namespace mc {

template <class T> __MC_INLINE constexpr T magnitude(T x) {
    if constexpr (shape<T>::rank == rank_integer)
        return x < T(0) ? T(0ul - x) : x;
    else
        return msl::metal::fabs(x);
}

// The greatest T below 1.
template <class T> constexpr double below_one = 1 - 0x1p-53;
template <> inline constexpr double below_one<float> = 1 - 0x1p-24;
template <> inline constexpr double below_one<half> = 1 - 0x1p-11;
template <> inline constexpr double below_one<bfloat> = 1 - 0x1p-8;

template <class T> __MC_INLINE T round_away(T x) {
    // A whole 0.5 would carry the greatest number below 0.5 up to 1.
    return msl::metal::trunc(x + msl::metal::copysign(T(below_one<T> / 2), x));
}

template <class T> __MC_INLINE T positive_difference(T x, T y) { return x <= y ? T(0) : x - y; }

template <class Scalar> struct fraction {
    template <class T> static __MC_INLINE T of(T x) {
        constexpr T limit = T(below_one<Scalar>);
        T part = x - msl::metal::floor(x);
        return limit < part ? limit : part;
    }
};

template <class Scalar> struct multiply_add {
    template <class T> static __MC_INLINE auto of(T a, T b, T c) {
        if constexpr (same<T, double>)
            return __MC_INSTRUCTION(fma)(a, b, c);
        else if constexpr (same<Scalar, float> || __MC_FAST_MATH)
            return __MC_INSTRUCTION(fmaf)(a, b, c);
        else // by way of float, a 16-bit result would be rounded twice
            return Scalar(double(a) * b + c);
    }
};

#ifndef __CUDACC_RTC__
// Hides a divisor from fast math, which would multiply by its reciprocal.
template <class T> __MC_INLINE T opaque(T x) {
#if __MC_FAST_MATH && defined(__aarch64__)
    asm volatile("" : "+w"(x));
#elif __MC_FAST_MATH
    asm volatile("" : "+x"(x));
#endif
    return x;
}
#endif

} // namespace mc

namespace msl::metal {

__MC_FORWARD1(float, abs, fabs)
__MC_LIFT1(abs, mc::magnitude, number, value_of)
__MC_BOTH_MODES(abs)

__MC_FORWARD1(float, round, mc::round_away)
__MC_LIFT1(round, mc::round_away, real, value_of)
__MC_BOTH_MODES(round)

__MC_FORWARD2(float, fdim, mc::positive_difference)
__MC_LIFT2(fdim, mc::positive_difference, real, value_of)
__MC_BOTH_MODES(fdim)

__MC_FORWARD1(float, fract, mc::fraction<float>::of)
template <class A, class T = mc::real<A>> __MC_INLINE T fract(A x) {
    return mc::map<T, mc::fraction<mc::scalar_of<T>>>(T(x));
}
__MC_BOTH_MODES(fract)

__MC_FORWARD3(float, fma, __MC_INSTRUCTION(fmaf))
template <class A, class B, class C, class T = mc::real<A, B, C>> __MC_INLINE T fma(A a, B b, C c) {
#ifdef __CUDACC_RTC__
    if constexpr (mc::native<mc::op::fused, T>::exists)
        return mc::native<mc::op::fused, T>::of(T(a), T(b), T(c));
    else
#endif
        return mc::map<T, mc::multiply_add<mc::scalar_of<T>>>(T(a), T(b), T(c));
}
__MC_BOTH_MODES(fma)

#ifdef __CUDACC_RTC__

namespace precise {
__MC_IMPORT(float, frsqrt_rn, float)
__MC_FROM_PTX(sqrt, "sqrt.rn.f32")
__MC_FORWARD1(float, rsqrt, __MC_LIBRARY(frsqrt_rn))
__MC_INLINE float divide(float x, float y) {
    asm("div.rn.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}
__MC_IF_FLOAT64(__MC_INLINE double divide(double x, double y) { return x / y; })
} // namespace precise

namespace fast {
__MC_FROM_PTX(sqrt, "sqrt.approx.ftz.f32")
__MC_FROM_PTX(rsqrt, "rsqrt.approx.ftz.f32")
} // namespace fast

#else

namespace precise {
__MC_FORWARD1(float, sqrt, __builtin_sqrtf)
__MC_INLINE float rsqrt(float x) { return float(1 / __builtin_sqrt(x)); }
__MC_INLINE float divide(float x, float y) { return x / mc::opaque(y); }
__MC_IF_FLOAT64(__MC_INLINE double divide(double x, double y) { return x / mc::opaque(y); })
} // namespace precise

namespace fast {
__MC_NO_FASTER(1, sqrt)
__MC_INLINE float rsqrt(float x) { return 1 / __builtin_sqrtf(x); }
} // namespace fast

#endif

#if __MC_FLOAT64
namespace precise {
__MC_FORWARD1(double, sqrt, __MC_INSTRUCTION(sqrt))
__MC_INLINE double rsqrt(double x) { return 1 / sqrt(x); }
} // namespace precise
#endif

namespace fast {
__MC_INLINE float divide(float x, float y) { return x / y; }
} // namespace fast

__MC_VARIANTS(1, sqrt)
__MC_VARIANTS(1, rsqrt)
__MC_VARIANTS(2, divide)

} // namespace msl::metal

#endif
