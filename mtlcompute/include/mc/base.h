// What every lowered kernel needs: scalars, half, bfloat, vectors, as_type, and the hooks that the
// front end's token rewrites call. No hook needs the front end to know a type.
//
// Literals
//     1.5h    ->  __MC_HALF(1.5)
//     1.0bf   ->  __MC_BFLOAT(1.0)
//
// Conditionals. half and bfloat are classes that convert both ways, which makes `c ? h : 0.0f`
// ambiguous. So:
//     c ? a : b  ->  (::mc::chosen(), c ? (::mc::arm(), a) : (::mc::arm(), b))
// These commas are overloaded for half and bfloat alone. For every other type they are the built-in
// operator, so lvalues, bit-fields, pointers, void and constant expressions keep their meaning.
// Leave an arm that is a single integer literal bare, since `0` may be a null pointer. Code that
// never mentions a 16-bit float needs no rewrite.
//
// Swizzles of two to four letters. Declare each name once, at global scope, with its lanes:
//     __MC_SWIZZLE(zyx, 2, 1, 0)
// and wrap the object, which is the whole postfix expression before the dot:
//     v.zyx        ->  ::mc::swizzle_zyx::read(v).zyx
//     p->zyx       ->  ::mc::swizzle_zyx::read(*p).zyx
//     v.zyx += w   ->  ::mc::swizzle_zyx::write(v).zyx += w
// Use `write` where the swizzle, or a lane of it (`v.zw.x`, `v.zw[i]`), is assigned, incremented or
// decremented. Both give back unchanged any object that is not a vector, so a user's field called
// `xy` still works. Single letters are real members.
//
// Members of anonymous structs. g++ refuses a member that has constructors there. Wrap its type:
//     union { struct { half d, m; }; half2 dm; };  ->  ... struct { ::mc::field<half> d, m; }; ...
// That is the type itself on other compilers, and for anything but half, bfloat and vectors.
//
// For reflection, `mc::shape<T>` gives the `scalar` type and `width` of a scalar or vector.
//
// On the CPU, compile with -fsigned-char and -fno-strict-aliasing, and on clang with
// -fmax-type-align=8 (see value/vector.h).
#ifndef __MC_BASE_H
#define __MC_BASE_H

#ifdef __CUDACC_RTC__
#define __MC_INLINE __forceinline__
#elif __MC_CHECK && defined(__clang__) // so that a finding gets the caller's line
#define __MC_INLINE inline __attribute__((always_inline, nodebug))
#elif __MC_CHECK // the caller checks alignment; doing so here would keep temporaries in memory
#define __MC_INLINE inline __attribute__((always_inline, no_sanitize("alignment")))
#else
#define __MC_INLINE inline __attribute__((always_inline))
#endif

#include <mc/value/hooks.h>
#include <mc/value/operators.h>

namespace msl {

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned int;
using ulong = unsigned long;
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = uchar;
using uint16_t = ushort;
using uint32_t = uint;
using uint64_t = ulong;
using size_t = ulong;
using ptrdiff_t = long;
using intptr_t = long;
using uintptr_t = ulong;
using half = mc::half;
using bfloat = mc::bfloat;

#define __MC_VECTORS(T)                                                                            \
    using T##2 = mc::vec<T, 2>;                                                                    \
    using T##3 = mc::vec<T, 3>;                                                                    \
    using T##4 = mc::vec<T, 4>;                                                                    \
    using packed_##T##2 = mc::vec<T, 2, true>;                                                     \
    using packed_##T##3 = mc::vec<T, 3, true>;                                                     \
    using packed_##T##4 = mc::vec<T, 4, true>;
__MC_VECTORS(bool)
__MC_VECTORS(char)
__MC_VECTORS(uchar)
__MC_VECTORS(short)
__MC_VECTORS(ushort)
__MC_VECTORS(int)
__MC_VECTORS(uint)
__MC_VECTORS(long)
__MC_VECTORS(ulong)
__MC_VECTORS(half)
__MC_VECTORS(bfloat)
__MC_VECTORS(float)
#if __MC_FLOAT64
__MC_VECTORS(double)
#endif
#undef __MC_VECTORS

template <class To, class From> __MC_INLINE constexpr To as_type(From x) {
    static_assert(sizeof(To) == sizeof(From), "as_type needs two types of the same size");
    return __builtin_bit_cast(To, x);
}

namespace metal {

using namespace msl; // for `metal::float4` and `metal::as_type`

template <class T, int N> using vec = mc::vec<T, N>;
template <class T, int N> using packed_vec = mc::vec<T, N, true>;
using nullptr_t = decltype(nullptr);

namespace fast {}
namespace precise {}

} // namespace metal

// What <simd/simd.h> brings.
namespace simd {
using namespace metal;
}

} // namespace msl

#endif
