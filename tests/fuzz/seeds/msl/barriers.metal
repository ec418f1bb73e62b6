#define SYNC metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup)
struct Box { int items[2]; void add(int n) { items[0] += n; } };
void grow(thread uint &n) { n++; }
kernel void split(device int *y, constant uint &n, uint2 t [[thread_position_in_threadgroup]],
                  uint g [[threadgroup_position_in_grid]]) {
    threadgroup int tile[64];
    const uint x = t.x, row = g * n + x;
    int sum = 0, kept[2] = {1, 2}, *p = &sum;
    Box box;
    auto q = (device int4 *)y;
    if (x >= n) return;
    for (uint s = n; s > 0; s >>= 1) {
        if (x < s && n) tile[x] += *(device int *)(y + row) * q[s].y;
        if (s == 3) continue; else SYNC;
        do { box.add(*p); SYNC; grow(g); } while (n < 2);
    }
    while (n) { SYNC; break; }
    y[row] = sum + kept[1] + box.items[0];
}
