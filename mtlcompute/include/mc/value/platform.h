// The platform's own math: instructions, and the C library's or NVIDIA's accurate functions.
#ifndef __MC_VALUE_PLATFORM_H
#define __MC_VALUE_PLATFORM_H

#include <mc/value/lift.h>

// __MC_IMPORT declares a pure function of the platform's library under a name of our own, so that
// fast math can neither replace it nor rewrite the formula around it.
#ifdef __CUDACC_RTC__
#define __MC_IMPORT(Result, name, ...) extern "C" Result __nv_##name(__VA_ARGS__);
#define __MC_LIBRARY(name) __nv_##name
#define __MC_INSTRUCTION(name) ::name
#else
#define __MC_QUOTE(text) #text
#define __MC_SYMBOL(prefix, name) __MC_QUOTE(prefix) #name
#define __MC_IMPORT(Result, name, ...)                                                             \
    extern "C" Result __mc_library_##name(__VA_ARGS__) noexcept asm(                               \
        __MC_SYMBOL(__USER_LABEL_PREFIX__, name)) __attribute__((const));
#define __MC_LIBRARY(name) __mc_library_##name
#define __MC_INSTRUCTION(name) __builtin_##name
#endif

// Defines `name` for float and double by the library's function of that name.
#define __MC_FROM_LIBRARY1(name)                                                                   \
    __MC_IMPORT(float, name##f, float)                                                             \
    __MC_IMPORT(double, name, double)                                                              \
    __MC_FORWARD1(float, name, __MC_LIBRARY(name##f))                                              \
    __MC_IF_FLOAT64(__MC_FORWARD1(double, name, __MC_LIBRARY(name)))
#define __MC_FROM_LIBRARY2(name)                                                                   \
    __MC_IMPORT(float, name##f, float, float)                                                      \
    __MC_IMPORT(double, name, double, double)                                                      \
    __MC_FORWARD2(float, name, __MC_LIBRARY(name##f))                                              \
    __MC_IF_FLOAT64(__MC_FORWARD2(double, name, __MC_LIBRARY(name)))

// Defines `name` for all types by the compiler's builtin, which is exact.
#define __MC_FROM_INSTRUCTION(arity, name)                                                         \
    __MC_FORWARD##arity(float, name, __MC_INSTRUCTION(name##f))                                    \
        __MC_IF_FLOAT64(__MC_FORWARD##arity(double, name, __MC_INSTRUCTION(name)))                 \
            __MC_EXACT(arity, name)

// Defines the fast variant of `name` as the precise one.
#define __MC_NO_FASTER(arity, name) __MC_FORWARD##arity(float, name, precise::name)

// Defines `name` for float by one PTX instruction.
#define __MC_FROM_PTX(name, instruction)                                                           \
    __MC_INLINE float name(float x) {                                                              \
        asm(instruction " %0, %0;" : "+f"(x));                                                     \
        return x;                                                                                  \
    }

namespace mc {

constexpr float float_infinity = bit_cast<float>(0x7f800000);
constexpr float float_nan = bit_cast<float>(0x7fc00000);

// a * b + c as one step, which reassociation leaves alone. The fast functions are built from it.
__MC_INLINE float fused(float a, float b, float c) {
#if defined(__CUDACC_RTC__) || defined(__FMA__) || defined(__aarch64__)
    return __MC_INSTRUCTION(fmaf)(a, b, c);
#else
    return float(double(a) * b + c);
#endif
}

// first + x * (second + x * ...)
template <class... Rest> __MC_INLINE float polynomial(float x, float first, Rest... rest) {
    if constexpr (sizeof...(Rest) == 0)
        return first;
    else
        return fused(polynomial(x, rest...), x, first);
}

// The low 22 bits of a whole number. Unlike a cast, this is defined for infinity and NaN.
__MC_INLINE unsigned low_bits(float whole) { return bit_cast<unsigned>(whole + 0x1.8p23f); }

} // namespace mc

#endif
