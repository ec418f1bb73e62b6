// The same algorithms as in cuda_threadgroups.metal, line for line.
extern "C" __global__ void tree_sum(const float *x, float *sums) {
    __shared__ float partial[256];
    unsigned t = threadIdx.x;
    partial[t] = x[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (unsigned span = 128; span > 0; span /= 2) {
        if (t < span) partial[t] += partial[t + span];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

extern "C" __global__ void tiled_matmul(const float *a, const float *b, float *c, unsigned n) {
    __shared__ float left[16][16], right[16][16];
    uint3 t = threadIdx;
    unsigned x = blockIdx.x * blockDim.x + t.x, y = blockIdx.y * blockDim.y + t.y;
    float sum = 0;
    for (unsigned start = 0; start < n; start += 16) {
        left[t.y][t.x] = a[y * n + start + t.x];
        right[t.y][t.x] = b[(start + t.y) * n + x];
        __syncthreads();
        for (unsigned k = 0; k < 16; k++) sum += left[t.y][k] * right[k][t.x];
        __syncthreads();
    }
    c[y * n + x] = sum;
}

extern "C" __global__ void softmax(const float *x, float *y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, lane = i % 32;
    x += i / 32 * n;
    y += i / 32 * n;
    float top = __int_as_float(0xff800000), sum = 0;
    for (unsigned j = lane; j < n; j += 32) top = fmaxf(top, x[j]);
    for (int span = 16; span > 0; span /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, span));
    for (unsigned j = lane; j < n; j += 32) sum += expf(x[j] - top);
    for (int span = 16; span > 0; span /= 2) sum += __shfl_xor_sync(~0u, sum, span);
    float scale = 1 / sum;
    for (unsigned j = lane; j < n; j += 32) y[j] = expf(x[j] - top) * scale;
}
