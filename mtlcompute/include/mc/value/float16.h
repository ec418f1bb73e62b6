// half and bfloat. They are classes on every compiler, because NVRTC and clang 14 have no native
// 16-bit float and g++ does not vectorise its own. Each operation is done in float and rounded,
// which gives the correctly rounded result, since float has more than twice their precision.
#ifndef __MC_VALUE_FLOAT16_H
#define __MC_VALUE_FLOAT16_H

#include <mc/value/shape.h>

// Where the compiler turns conversions of __fp16 into instructions, and vectorises them.
#if !defined(__CUDACC_RTC__) && (defined(__aarch64__) || (defined(__clang__) && defined(__F16C__)))
#define __MC_HAS_FP16 1
#endif

namespace mc::value {

// The portable conversions have no branch, so that loops vectorise. They form no denormal float,
// so they hold when denormals are flushed, and they have no sum that reassociation could change.
struct half_format {
    static __MC_INLINE constexpr float widen(unsigned short bits) {
#if defined(__CUDACC_RTC__) || defined(__MC_HAS_FP16)
        if (!__builtin_is_constant_evaluated())
            return hardware_widen(bits);
#endif
        // Put the exponent at the top of float's range, where infinity and NaN fall into place.
        unsigned spread = unsigned(int(short(bits))) << 13;
        float normal = bit_cast<float>((spread & 0x7fffffff) | 0x70000000) * 0x1p-112f;
        // This takes the implicit bit away again, and is the smaller only for a denormal.
        float denormal = normal * 2 - 0x1p-14f;
        float magnitude = denormal < normal ? denormal : normal;
        return bit_cast<float>(bit_cast<unsigned>(magnitude) | (spread & 0x80000000));
    }

    static __MC_INLINE constexpr unsigned short narrow(float x) {
#if defined(__CUDACC_RTC__) || defined(__MC_HAS_FP16)
        if (!__builtin_is_constant_evaluated())
            return hardware_narrow(x);
#endif
        constexpr int overflow = 143 << 23, least_normal = 113 << 23;
        unsigned bits = bit_cast<unsigned>(x);
        int magnitude = bits & 0x7fffffff;
        int clamped = magnitude < overflow ? magnitude : overflow;
        int exponent = clamped & 0x7f800000;
        exponent = exponent > least_normal ? exponent : least_normal;
        // Adding a float whose last place is the half's rounds, and leaves the significand in the
        // low bits. 0x3c00 there changes the exponent's bias, modulo 2^16.
        float sum = bit_cast<float>(clamped) + bit_cast<float>(exponent + (13 << 23) + 0x3c00);
        // Built in the upper half and without a comparison, or g++ narrows each part on its own.
        unsigned result = (bit_cast<unsigned>(sum) << 16) + (unsigned(exponent) << 3);
        unsigned nan = unsigned(0x7f800000 - magnitude) >> 6 & 0x02000000;
        return (result | nan | (bits & 0x80000000)) >> 16;
    }

#ifdef __CUDACC_RTC__
    static __MC_INLINE float hardware_widen(unsigned short bits) {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        // The instruction drops a NaN's sign, which copysign and signbit can see.
        return __MC_FAST_MATH ? x : bit_cast<float>(bit_cast<unsigned>(x) | (bits & 0x8000u) << 16);
    }
    static __MC_INLINE unsigned short hardware_narrow(float x) {
        unsigned short bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        return bits;
    }
#elif defined(__MC_HAS_FP16)
    static __MC_INLINE float hardware_widen(unsigned short bits) {
        return __builtin_bit_cast(__fp16, bits);
    }
    static __MC_INLINE unsigned short hardware_narrow(float x) {
        __fp16 rounded = x;
        return __builtin_bit_cast(unsigned short, rounded);
    }
#endif
};

struct bfloat_format {
    static __MC_INLINE constexpr float widen(unsigned short bits) {
        return bit_cast<float>(unsigned(bits) << 16);
    }

    static __MC_INLINE constexpr unsigned short narrow(float x) {
#if __CUDA_ARCH__ >= 800
        if (!__builtin_is_constant_evaluated())
            return hardware_narrow(x);
#endif
        unsigned bits = bit_cast<unsigned>(x);
        unsigned rounded = bits + 0x7fff + (bits >> 16 & 1);
        return (int(bits & 0x7fffffff) > 0x7f800000 ? 0x7fc00000 : rounded) >> 16;
    }

#if __CUDA_ARCH__ >= 800
    static __MC_INLINE unsigned short hardware_narrow(float x) {
        unsigned short bits;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        return bits;
    }
#endif
};

// The form that a 16-bit float takes as an arm of `?:`. It converts from integers and to floats
// only, so that exactly one arm converts to the other. Being the base class keeps lvalues.
template <class Format> struct float16_arm {
    unsigned short bits;

    float16_arm() = default;
    template <class T, when<is_scalar<T> && shape<T>::rank == rank_integer> = 0>
    __MC_INLINE constexpr float16_arm(T x) : float16_arm(float16<Format>(x)) {}
    __MC_INLINE constexpr float16_arm(Format, unsigned short bits) : bits(bits) {}

    template <class T, when<same<T, float> || (__MC_FLOAT64 && same<T, double>)> = 0>
    __MC_INLINE constexpr operator T() const {
        return Format::widen(bits);
    }
};

template <class Format> struct float16 : float16_arm<Format> {
    float16() = default;
    template <class T, when<is_scalar<T>> = 0>
    __MC_INLINE constexpr float16(T x) : float16_arm<Format>(Format(), round(x)) {}
    __MC_INLINE constexpr float16(float x) : float16_arm<Format>(Format(), Format::narrow(x)) {}
    __MC_INLINE constexpr float16(float16_arm<Format> x) : float16_arm<Format>(x) {}

    static __MC_INLINE constexpr float16 from_bits(unsigned short bits) {
        return float16_arm<Format>(Format(), bits);
    }

    __MC_INLINE constexpr operator float() const { return Format::widen(this->bits); }

    // For `volatile threadgroup half *`. As templates, these leave the class trivially copyable.
    __MC_INLINE operator float() const volatile { return Format::widen(this->bits); }
    template <class = void>
    __MC_INLINE float16(const volatile float16 &x) : float16_arm<Format>(Format(), x.bits) {}
    template <class = void> __MC_INLINE void operator=(const float16 &x) volatile {
        this->bits = x.bits;
    }
    template <class T, when<same<T, float16>> = 0>
    __MC_INLINE void operator=(const volatile T &x) volatile {
        this->bits = x.bits;
    }

private:
    template <class T> static __MC_INLINE constexpr unsigned short round(T x) {
        constexpr bool wide_integer = shape<T>::rank == rank_integer && sizeof(T) > 2;
        if constexpr (same<T, double> || (wide_integer && same<Format, bfloat_format>)) {
            // Rounding to float first could make a false tie. Cut to 13 bits instead, and keep
            // whether anything was lost in the last of them.
            constexpr unsigned long lost = (1ul << 39) - 1;
            unsigned long bits = bit_cast<unsigned long>(double(x));
            return Format::narrow(float(bit_cast<double>((bits | ((bits & lost) + lost)) & ~lost)));
        } else {
            return Format::narrow(float(x));
        }
    }
};

} // namespace mc::value

namespace mc {
template <class Format> struct shape<value::float16_arm<Format>> : shape<value::float16<Format>> {};
} // namespace mc

#endif
