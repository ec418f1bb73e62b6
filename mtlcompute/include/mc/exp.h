// Provides: exp exp2 exp10
//
// Exponentials. On the CPU, the fast ones write x as n * log(2) + r with whole n, take a minimax
// polynomial of r, and add n to its exponent. There is no branch or table, so loops vectorise.
#ifndef __MC_EXP_H
#define __MC_EXP_H

#include <mc/value/platform.h>

namespace mc {

constexpr float log2_of_e = 1.442695041f, log2_of_10 = 3.321928095f;

// x - n * log(2). The constant is in two parts, so that nothing is lost to cancellation.
__MC_INLINE float reduce_by_log2(float x, float n) {
    return fused(n, 1.9046542e-9f, fused(n, -0.6931472f, x));
}

// significand * 2^n, for the argument x of a function whose results are normal in [low, high).
__MC_INLINE float scale_within(float significand, float n, float x, float low, float high) {
    float result = bit_cast<float>(bit_cast<unsigned>(significand) + (low_bits(n) << 23));
    result = x < high ? result : x + float_infinity;
    return x < low ? 0 : result;
}

} // namespace mc

namespace msl::metal {

namespace precise {
__MC_FROM_LIBRARY1(exp)
__MC_FROM_LIBRARY1(exp2)
#ifdef __CUDACC_RTC__
__MC_FROM_LIBRARY1(exp10)
#else
__MC_IMPORT(double, pow, double, double) // not every C library has exp10
__MC_INLINE float exp10(float x) { return float(__MC_LIBRARY(pow)(10, x)); }
__MC_IF_FLOAT64(__MC_INLINE double exp10(double x) { return __MC_LIBRARY(pow)(10, x); })
#endif
} // namespace precise

namespace fast {
#ifdef __CUDACC_RTC__
__MC_FROM_PTX(exp2, "ex2.approx.ftz.f32")
__MC_INLINE float exp(float x) { return exp2(x * mc::log2_of_e); }
#else
__MC_INLINE float exp2(float x) {
    float n = __builtin_rintf(x);
    float power =
        mc::polynomial(x - n, 1, 0.693147f, 0.24022247f, 0.055507112f, 0.009671294f, 0.0013269406f);
    return mc::scale_within(power, n, x, -126, 128);
}

__MC_INLINE float exp(float x) {
    float n = __builtin_rintf(x * mc::log2_of_e);
    float power = mc::polynomial(mc::reduce_by_log2(x, n), 1, 1, 0.49999228f, 0.16667114f,
                                 0.041890617f, 0.008312677f);
    return mc::scale_within(power, n, x, -87.33654f, 88.72284f);
}
#endif
__MC_INLINE float exp10(float x) { return exp2(x * mc::log2_of_10); }
} // namespace fast

__MC_VARIANTS(1, exp)
__MC_VARIANTS(1, exp2)
__MC_VARIANTS(1, exp10)

} // namespace msl::metal

#endif
