#include <metal_stdlib>
using namespace metal;
enum class Slot : uint { input = 1 << 1, output };
constant float scale [[function_constant(1 + 2)]];
constant bool flag [[function_constant(0)]];
constant bool other = is_function_constant_defined(scale) && !flag;
namespace a::b {
template <typename T, int N = 4>
[[kernel, max_total_threads_per_threadgroup(N * 2)]] void k(
    device T *y [[buffer(uint(Slot::output))]], constant int (&w)[3] [[function_constant(other)]],
    threadgroup float *t, ushort2 i [[thread_position_in_grid]]) {
    threadgroup alignas(16) float tile[N], *row = tile, sum = 0;
    float s[N] = {[0 ... N - 1] = 1.5h};
    _Pragma("clang loop unroll_count(2)") for (int j = 0; j < N; j++) y[j].xy += j > 1 ? s[j] : 0.5;
}
template [[host_name("k" "_f")]] kernel decltype(k<float2>) k<float2>;
} // namespace a::b
