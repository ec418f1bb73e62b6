typedef struct { union { struct { half d, m; }; half2 dm; }; int bits : 3; } block;
struct P : public block {
    static const constant float k = 2.;
    P() thread : v(0) {}
    P() threadgroup = default;
    float get() const device { return v.zyx.x; }
    float get() const thread { return 0; }
    template <class T> T operator()(T x) { return x; }
    template <> int operator()(int x) { return ::metal::abs(x) >> 1; }
    float3 v;
};
template <class T> struct E;
template <class T> struct E<device T *> { using type = T; };
template <class T> struct E<thread T *> { using type = T; };
float f(float x) { return x; }
float f(P p) { return p.k; }
kernel void k(constant P &p, device vec<half, 2> *y) { y->xy = f(p); }
kernel void t(texture2d<float> image [[texture(0)]]) {}
