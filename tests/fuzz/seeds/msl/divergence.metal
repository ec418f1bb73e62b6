using namespace metal;
int count(bool b) { if (b) return 0; return simd_sum(1); }
struct Op { int operator()(int v) { return quad_max(v); } };
kernel void lanes(device int *y, uint l [[thread_index_in_simdgroup]]) {
    auto f = [&](int v) { if (v) v = simd_min(v); return v; };
    for (uint i = 0; i < l; i++) y[l] = l < 3 ? count(l) : l && Op()(1) || f(2);
    switch (l) { case 0: count(0); default: do simd_all(l); while (simd_any(l)); }
}
