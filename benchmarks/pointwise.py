"""Streaming pointwise kernels, against a device copy, CuPy and Numba."""

from typing import Any

import numpy as np

import mtlcompute as mc
from benchmarks.harness import Report, in_turns, on_cuda, on_device, on_host

AXPY = ("scalar T a, in T x, inout T y", "y += a * x;")
GATED = "in T x, in T g, out T y"
# Each body, in MSL and for Numba or NumPy.
BODIES = {
    "SwiGLU": ("y = x * g / (1 + exp(-g));", lambda x, g: x * g / (np.float32(1) + np.exp(-g))),
    "log": ("y = x * log(1 + g * g);", lambda x, g: x * np.log(np.float32(1) + g * g)),
    "sin": ("y = x * sin(g);", lambda x, g: x * np.sin(g)),
    "tanh": ("y = x * tanh(g);", lambda x, g: x * np.tanh(g)),
}
CHECKED = slice(None, None, 257)


def rate(nbytes: int, seconds: float) -> str:
    return (
        f"{nbytes / seconds / 1e9:,.0f} GB/s"
        if nbytes > 1e12 * seconds
        else f"{nbytes / seconds / 1e9:.1f} GB/s"
    )


def random_buffers(dev: mc.Device, count: int, dtype: str) -> list[mc.Buffer]:
    normal = dev.pointwise(
        "scalar uint seed, out T y",
        "y = philox::normal(seed, point_index);",
        preamble="#include <mtlcompute/random.h>",
    )
    return [normal(seed, dev.empty(count, dtype)) for seed in range(3)]


def sample(buffer: mc.Buffer) -> np.ndarray:
    return buffer[CHECKED].numpy().astype(np.float64)


def checked_axpy(dev: mc.Device, x: mc.Buffer, y: mc.Buffer) -> mc.Pointwise:
    axpy = dev.pointwise(*AXPY)
    expected = sample(y) + 0.5 * sample(x)
    axpy(0.5, x, y)
    mc.testing.assert_close(y[CHECKED], expected)
    return axpy


def checked_body(
    dev: mc.Device, name: str, x: mc.Buffer, g: mc.Buffer, y: mc.Buffer
) -> mc.BoundKernel:
    launch = dev.pointwise(GATED, BODIES[name][0]).bind(x, g, y)
    launch()
    mc.testing.assert_close(
        y[CHECKED], BODIES[name][1](sample(x), sample(g)), atol=1e-3 if y.itemsize == 2 else 1e-5
    )
    return launch


def run_cuda(report: Report, dev: mc.Device, cupy: Any, dtype: str) -> None:
    x, g, y = random_buffers(dev, 1 << 27, dtype)
    axpy = checked_axpy(dev, x, y)
    swiglu = checked_body(dev, "SwiGLU", x, g, y)
    their_x, their_y = cupy.asarray(x), cupy.asarray(y).copy()
    their_axpy = cupy.ElementwiseKernel("T a, T x", "T y", "y += a * x", "axpy")
    a = np.dtype(dtype).type(0.001)
    their_axpy(a, their_x, their_y)
    mc.testing.assert_close(their_y[CHECKED].get(), sample(y) + float(a) * sample(x))
    copy, ours, gated, theirs = in_turns(
        on_cuda(lambda: their_y.data.copy_from_device_async(their_x.data, x.nbytes)),
        on_device(dev, lambda: axpy(0.001, x, y)),
        on_device(dev, swiglu),
        on_cuda(lambda: their_axpy(a, their_x, their_y)),
    )
    moved, copy_rate = 3 * x.nbytes, f"device copy {rate(2 * x.nbytes, copy)}"
    for name, seconds in (("axpy", ours), ("SwiGLU", gated)):
        report.row(
            f"NVIDIA {name}, 2^27 {dtype}",
            rate(moved, seconds),
            copy_rate,
            1.5 * copy / seconds,
            0.98,
        )
    report.row(
        f"NVIDIA axpy, 2^27 {dtype}",
        rate(moved, ours),
        f"CuPy ElementwiseKernel {rate(moved, theirs)}",
        theirs / ours,
        1.6,
    )


def numba_loop(numba: Any, function: Any) -> Any:
    point = numba.njit(fastmath=True, error_model="numpy")(function)

    @numba.njit(parallel=True, fastmath=True, error_model="numpy")
    def loop(x: np.ndarray, g: np.ndarray, y: np.ndarray) -> None:
        for i in numba.prange(x.size):
            y[i] = point(x[i], g[i])

    return loop


def run_cpu(report: Report, dev: mc.Device, numba: Any) -> None:
    @numba.njit(parallel=True, fastmath=True)
    def their_axpy(a: float, x: np.ndarray, y: np.ndarray) -> None:
        for i in numba.prange(x.size):
            y[i] += a * x[i]

    x, g, y = random_buffers(dev, 1 << 24, "float32")
    half_x, _, half_y = random_buffers(dev, 1 << 24, "float16")
    axpy = checked_axpy(dev, x, y)
    checked_axpy(dev, half_x, half_y)
    host_x, host_g, host_y = x.numpy(), g.numpy(), y.numpy()
    their_axpy(np.float32(0.5), host_x, host_y)
    mc.testing.assert_close(host_y[CHECKED], sample(y) + 0.5 * sample(x))
    # The wall clock for both sides, since Numba has no other.
    time_axpy = on_host(lambda: axpy(0.001, x, y), 10, dev.synchronize)
    ours, half, theirs = in_turns(
        time_axpy,
        on_host(lambda: axpy(0.001, half_x, half_y), 10, dev.synchronize),
        on_host(lambda: their_axpy(np.float32(0.001), host_x, host_y), 10),
    )
    report.times("CPU axpy, 2^24 float32", ours, "parallel Numba", theirs, 0.95)
    report.times("CPU axpy, 2^24 float16", half, "our float32", ours, 1)
    for name, (_, function) in BODIES.items():
        launch, loop = checked_body(dev, name, x, g, y), numba_loop(numba, function)
        loop(host_x, host_g, host_y)
        mc.testing.assert_close(host_y[CHECKED], sample(y), atol=1e-5)
        streaming, ours, theirs = in_turns(
            time_axpy,
            on_host(launch, 10, dev.synchronize),
            on_host(lambda loop=loop: loop(host_x, host_g, host_y), 2),
            rounds=5,
        )
        work = f"CPU {name}, 2^24 float32"
        if name == "SwiGLU":
            report.times(work, ours, "our axpy", streaming, 0.8)
        report.times(work, ours, "parallel Numba", theirs, 4)


def run(report: Report) -> None:
    if (dev := report.device("cuda")) and (cupy := report.peer("cupy")):
        for dtype in ("float32", "float16"):
            run_cuda(report, dev, cupy, dtype)
    if (dev := report.device("cpu")) and (numba := report.peer("numba")):
        run_cpu(report, dev, numba)
