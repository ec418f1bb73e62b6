// Turns a function of scalars into one of every scalar and vector type.
//
// A library function is a plain overload for float (and double), plus a template that converts its
// arguments to their common type, widens 16-bit floats and calls that overload for each lane. Being
// a template, it gives way to the overloads that programs add for bfloat or their own types.
#ifndef __MC_VALUE_LIFT_H
#define __MC_VALUE_LIFT_H

#include <mc/base.h>

#if __MC_FAST_MATH
#define __MC_MODE fast
#else
#define __MC_MODE precise
#endif

#if __MC_FLOAT64
#define __MC_IF_FLOAT64(...) __VA_ARGS__
#else
#define __MC_IF_FLOAT64(...)
#endif

namespace mc {

// The type in which a function works, for each family of functions.
template <class A, class B = A, class C = A> using number = common<common<A, B>, C>;
template <class A, class B = A, class C = A>
using integer = when<shape<number<A, B, C>>::rank == rank_integer, number<A, B, C>>;
template <class A, class B = A, class C = A>
using real = either<shape<number<A, B, C>>::rank == rank_integer,
                    reshape<number<A, B, C>, either<__MC_FLOAT64, double, float>>, number<A, B, C>>;

template <class Function, int I, class... V> __MC_INLINE constexpr auto map_lane(const V &...v) {
    return Function::of(v[I]...);
}

template <class Result, class Function, int... I, class... V>
__MC_INLINE constexpr Result map_lanes(indices<I...>, const V &...v) {
    return Result(scalar_of<Result>(map_lane<Function, I>(v...))...);
}

template <class Result, class Function, class... T> __MC_INLINE constexpr Result map(T... x) {
    if constexpr (shape<Result>::is_vector)
        return Result(map_lanes<widened<Result>, Function>(indices_to<shape<Result>::width>(),
                                                           widened<T>(x)...));
    else
        return Result(Function::of(widened<T>(x)...));
}

} // namespace mc

#define __MC_LANE_FUNCTION(name, lane)                                                             \
    struct __mc_##name {                                                                           \
        template <class... T> static __MC_INLINE constexpr auto of(T... x) { return lane(x...); }  \
    };

// Defines the template `name`, of one to three arguments, from the scalar function `lane`.
#define __MC_LIFT1(name, lane, Family, Result)                                                     \
    __MC_LANE_FUNCTION(name, lane)                                                                 \
    template <class A, class T = mc::Family<A>> __MC_INLINE constexpr mc::Result<T> name(A a) {    \
        return mc::map<mc::Result<T>, __mc_##name>(T(a));                                          \
    }
#define __MC_LIFT2(name, lane, Family, Result)                                                     \
    __MC_LANE_FUNCTION(name, lane)                                                                 \
    template <class A, class B, class T = mc::Family<A, B>>                                        \
    __MC_INLINE constexpr mc::Result<T> name(A a, B b) {                                           \
        return mc::map<mc::Result<T>, __mc_##name>(T(a), T(b));                                    \
    }
#define __MC_LIFT3(name, lane, Family, Result)                                                     \
    __MC_LANE_FUNCTION(name, lane)                                                                 \
    template <class A, class B, class C, class T = mc::Family<A, B, C>>                            \
    __MC_INLINE constexpr mc::Result<T> name(A a, B b, C c) {                                      \
        return mc::map<mc::Result<T>, __mc_##name>(T(a), T(b), T(c));                              \
    }

// A function with one variant, in namespace metal: lifts it, and adds it to fast and precise.
#define __MC_BOTH_MODES(name)                                                                      \
    namespace fast {                                                                               \
    using metal::name;                                                                             \
    }                                                                                              \
    namespace precise {                                                                            \
    using metal::name;                                                                             \
    }
#define __MC_EXACT(arity, name) __MC_LIFT##arity(name, name, real, value_of) __MC_BOTH_MODES(name)

// A function with a fast and a precise variant: lifts both, and selects one for namespace metal.
// double has no fast variant.
#define __MC_VARIANTS(arity, name)                                                                 \
    namespace precise {                                                                            \
    __MC_LIFT##arity(name, name, real, value_of)                                                   \
    }                                                                                              \
    namespace fast {                                                                               \
    __MC_IF_FLOAT64(__MC_FORWARD##arity(double, name, precise::name))                              \
    __MC_LIFT##arity(name, name, real, value_of)                                                   \
    }                                                                                              \
    using __MC_MODE::name;

// Defines `name` for type T as a call of `target`.
#define __MC_FORWARD1(T, name, target)                                                             \
    __MC_INLINE T name(T x) { return target(x); }
#define __MC_FORWARD2(T, name, target)                                                             \
    __MC_INLINE T name(T x, T y) { return target(x, y); }
#define __MC_FORWARD3(T, name, target)                                                             \
    __MC_INLINE T name(T x, T y, T z) { return target(x, y, z); }

#endif
