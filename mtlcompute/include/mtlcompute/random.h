// Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011).
//
//     y = philox::normal(seed, point_index, step);
//
// There is no state. A result depends on its arguments alone, so each draw needs arguments of its
// own: `index` tells threads apart, `step` launches, and `stream` the draws within one launch.
// `bits` and `uniform` are the same on every device; `normal` differs by rounding.
#ifndef MTLCOMPUTE_RANDOM_H
#define MTLCOMPUTE_RANDOM_H

#include <metal_stdlib>

namespace philox {

// Four random words. Philox's key is the seed, and its counter the rest, low words first.
METAL_FUNC uint4 bits(ulong seed, ulong index, uint step = 0, uint stream = 0) {
    uint key0 = uint(seed), key1 = uint(seed >> 32);
    uint word0 = uint(index), word1 = uint(index >> 32), word2 = step, word3 = stream;
#pragma unroll
    for (int i = 0; i < 10; i++) {
        ulong product0 = ulong(word0) * 0xD2511F53u, product2 = ulong(word2) * 0xCD9E8D57u;
        word0 = uint(product2 >> 32) ^ word1 ^ key0;
        word1 = uint(product2);
        word2 = uint(product0 >> 32) ^ word3 ^ key1;
        word3 = uint(product0);
        key0 += 0x9E3779B9u;
        key1 += 0xBB67AE85u;
    }
    return uint4(word0, word1, word2, word3);
}

// Four independent multiples of 2^-24 in [0, 1).
METAL_FUNC float4 uniform4(ulong seed, ulong index, uint step = 0, uint stream = 0) {
    return float4(int4(bits(seed, index, step, stream) >> 8u)) * (1.0f / 16777216.0f);
}

// Four independent standard normal numbers, by the Box-Muller transform.
METAL_FUNC float4 normal4(ulong seed, ulong index, uint step = 0, uint stream = 0) {
    // In (0, 1], with 31 bits near 0, so that the tails reach 6.6 standard deviations.
    float4 u = (float4(int4(bits(seed, index, step, stream) >> 1u)) + 0.5f) / 2147483648.0f;
    // A fast logarithm of a number just below 1 may come out above 0.
    float2 radius = metal::sqrt(2.0f * metal::fabs(metal::log(float2(u.x, u.z))));
    float2 angle = (float2(u.y, u.w) - 0.5f) * 6.283185307f;
    float2 cosine = radius * metal::cos(angle), sine = radius * metal::sin(angle);
    return float4(cosine.x, sine.x, cosine.y, sine.y);
}

METAL_FUNC float uniform(ulong seed, ulong index, uint step = 0, uint stream = 0) {
    return uniform4(seed, index, step, stream).x;
}

METAL_FUNC float normal(ulong seed, ulong index, uint step = 0, uint stream = 0) {
    return normal4(seed, index, step, stream).x;
}

} // namespace philox

#endif
