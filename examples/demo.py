"""A pointwise kernel and a raw Metal kernel, checked against NumPy and timed by the device."""

import numpy as np

import mtlcompute as mc

RMS_NORM = """
#include <metal_stdlib>
using namespace metal;

kernel void rms_norm(device const float *x, device float *y,
                     constant uint &width, constant float &eps,
                     uint row [[thread_position_in_grid]]) {
    float sum = 0;
    for (uint i = 0; i < width; i++) sum += x[row * width + i] * x[row * width + i];
    const float scale = rsqrt(sum / width + eps);
    for (uint i = 0; i < width; i++) y[row * width + i] = x[row * width + i] * scale;
}
"""


def show(name: str, result: mc.Buffer, expected: np.ndarray, timing: mc.Timing) -> None:
    error = np.abs(result.numpy() - expected).max() / np.abs(expected).max()
    print(f"{name:9} error against float64 NumPy {error:.1e}; {timing}")
    mc.testing.assert_close(result, expected)


def main() -> None:
    dev = mc.Device()
    print(f"{dev.name} ({dev.backend}, {dev.info.architecture})")
    rows, width = 1 << 15, 128
    x, gate = (
        dev.array(a) for a in np.random.default_rng(0).normal(size=(2, rows, width)).astype("f4")
    )
    x64, gate64 = x.numpy().astype("f8"), gate.numpy().astype("f8")

    swiglu = dev.pointwise("in T x, in T gate, out T y", "y = x * gate / (1 + exp(-gate));")
    y = swiglu(x, gate)
    timing = dev.benchmark(lambda: swiglu(x, gate, y), nbytes=3 * x.nbytes)
    show("SwiGLU", y, x64 * gate64 / (1 + np.exp(-gate64)), timing)

    rms_norm = dev.kernel(RMS_NORM).bind(x, y, width, eps=1e-6, threads=rows)
    timing = dev.benchmark(rms_norm, nbytes=2 * x.nbytes)
    show("RMS norm", y, x64 / np.sqrt((x64**2).mean(axis=1, keepdims=True) + 1e-6), timing)


if __name__ == "__main__":
    main()
