// `*(const T *)record.member` becomes `*member_cast<const T *>(record.member)`, which does not
// fault if the member is an array that is less aligned than T.
#ifndef __MC_CUDA_MEMBER_CAST_H
#define __MC_CUDA_MEMBER_CAST_H

#include <mc/base.h>

namespace mc::cuda {

template <class Pointer, class Element> struct loose_pointer;
template <class T, class Element> struct loose_pointer<const T *, Element> {
    const Element *start;

    __MC_INLINE T operator*() const {
        if (reinterpret_cast<unsigned long>(start) % alignof(T) == 0) {
            return *reinterpret_cast<const T *>(start);
        }
        struct bytes {
            unsigned char data[sizeof(T)];
        } copy;
#pragma unroll
        for (unsigned i = 0; i < sizeof(T); i++) {
            copy.data[i] = reinterpret_cast<const unsigned char *>(start)[i];
        }
        return bit_cast<T>(copy);
    }
};

template <class Pointer, class Member> struct member_view {
    static __MC_INLINE Pointer of(const Member &member) { return (Pointer)member; }
};

template <class Pointer, class Element, unsigned long N> struct member_view<Pointer, Element[N]> {
    static __MC_INLINE auto of(const Element *start) {
        if constexpr (alignof(Element) < alignof(decltype(*Pointer()))) {
            return loose_pointer<Pointer, Element>{start};
        } else {
            return (Pointer)start;
        }
    }
};

template <class Pointer, class Member> __MC_INLINE auto member_cast(const Member &member) {
    return member_view<Pointer, Member>::of(member);
}

} // namespace mc::cuda

#endif
