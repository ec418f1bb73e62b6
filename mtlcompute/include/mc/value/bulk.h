// Conversions between vectors of half and of float by the CPU's vector instructions, which
// compilers do not reliably find from the lanes.
#ifndef __MC_VALUE_BULK_H
#define __MC_VALUE_BULK_H

#include <mc/value/float16.h>

namespace mc {

template <class To, class From, int N, class = void> struct bulk_conversion {
    static constexpr bool exists = false;
};

#if !defined(__CUDACC_RTC__) && (defined(__F16C__) || defined(__aarch64__))

// Access through this type, unlike a bit cast, is not copied through the stack in pieces.
template <class T, int N> struct machine {
    typedef T type __attribute__((vector_size(N * sizeof(T)), aligned(1), may_alias));

    static __MC_INLINE type &at(const void *start, int i = 0) {
        return static_cast<type *>(const_cast<void *>(start))[i];
    }
};

template <int N> struct bulk_conversion<float, half, N, when<N == 4 || N == 8, void>> {
    static constexpr bool exists = true;
    template <class To> static __MC_INLINE To convert(const void *from) {
        To to;
#ifdef __aarch64__
        for (int i = 0; i < N / 4; i++) {
            auto narrow = machine<short, 4>::at(from, i);
            asm("fcvtl %0.4s, %1.4h" : "=w"(machine<float, 4>::at(&to, i)) : "w"(narrow));
        }
#else
        if constexpr (N == 4) {
            machine<long, 2>::type narrow = {machine<long, 1>::at(from)[0]};
            machine<float, N>::at(&to) = __builtin_ia32_vcvtph2ps(machine<short, 8>::type(narrow));
        } else {
            machine<float, N>::at(&to) = __builtin_ia32_vcvtph2ps256(machine<short, N>::at(from));
        }
#endif
        return to;
    }
};

template <int N> struct bulk_conversion<half, float, N, when<N == 4 || N == 8, void>> {
    static constexpr bool exists = true;
    template <class To> static __MC_INLINE To convert(const void *from) {
        To to;
#ifdef __aarch64__
        for (int i = 0; i < N / 4; i++) {
            auto wide = machine<float, 4>::at(from, i);
            asm("fcvtn %0.4h, %1.4s" : "=w"(machine<short, 4>::at(&to, i)) : "w"(wide));
        }
#else
        auto wide = machine<float, N>::at(from);
        if constexpr (N == 4)
            to = bit_cast<To>(machine<long, 2>::type(__builtin_ia32_vcvtps2ph(wide, 0))[0]);
        else
            machine<short, N>::at(&to) = __builtin_ia32_vcvtps2ph256(wide, 0);
#endif
        return to;
    }
};

#endif

} // namespace mc

#endif
