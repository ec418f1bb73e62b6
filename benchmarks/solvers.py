"""Reductions, stencils and the Euler solver, against PyTorch, CuPy, NumPy and Numba."""

from collections.abc import Callable
from typing import Any

import numpy as np

import mtlcompute as mc
from benchmarks.harness import Report, in_turns, on_cuda, on_device, on_host
from benchmarks.pointwise import random_buffers, rate
from examples import euler, heat

GAMMA, CFL = np.float32(euler.GAMMA), np.float32(euler.CFL)
CHECKED_STEPS = 4


def run_reduction(report: Report, dev: mc.Device, torch: Any) -> None:
    x, y, _ = random_buffers(dev, 1 << 27, "float32")
    their_x, their_y = torch.from_dlpack(x), torch.from_dlpack(y)
    sum_of_squares = dev.pointwise("in T x, out reduce(sum) T s", "s = x * x;").bind(x)
    mc.testing.assert_close(sum_of_squares(), their_x.double().square().sum().item(), rtol=1e-6)
    ours, copy, theirs = in_turns(
        on_device(dev, sum_of_squares),
        on_cuda(lambda: their_y.copy_(their_x)),
        on_cuda(their_x.sum),
    )
    work, speed = "NVIDIA fused sum of squares, 2^27 float32", rate(x.nbytes, ours)
    report.row(work, speed, f"device copy {rate(2 * x.nbytes, copy)}", copy / 2 / ours, 0.9)
    report.row(work, speed, f"torch.sum {rate(x.nbytes, theirs)}", theirs / ours, 1)


def run_stencil(report: Report, dev: mc.Device, torch: Any) -> None:
    u, ours_out, _ = (
        buffer.reshape(8192, 8192) for buffer in random_buffers(dev, 8192**2, "float32")
    )
    their_u = torch.from_dlpack(u)

    @torch.compile
    def their_step(u: Any) -> Any:
        centre = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return centre + heat.DIFFUSION_NUMBER * (around - 4 * centre)

    step = heat.make_step(dev)
    step(u, ours_out)
    torch.testing.assert_close(torch.from_dlpack(ours_out)[1:-1, 1:-1], their_step(their_u))
    ours, theirs = in_turns(
        on_device(dev, lambda: step(u, ours_out)), on_cuda(lambda: their_step(their_u))
    )
    report.times(
        "NVIDIA 5-point stencil on shifted slices, 8192^2", ours, "torch.compile", theirs, 1
    )


def array_stepper(xp: Any, state: np.ndarray) -> Callable[[], Any]:
    """The scheme of examples/euler.py in array code. The time step stays on the device."""
    u = xp.asarray(state, dtype="float32")

    def step() -> Any:
        nonlocal u
        velocity = u[1:3] / u[0]
        pressure = (GAMMA - 1) * (u[3] - (u[1] * velocity[0] + u[2] * velocity[1]) / 2)
        waves = xp.abs(velocity) + xp.sqrt(GAMMA * pressure / u[0])
        change = 0
        for direction, axis in ((0, -1), (1, -2)):
            flux = u * velocity[direction]
            flux[1 + direction] += pressure
            flux[3] += pressure * velocity[direction]
            wave = xp.maximum(waves[direction], xp.roll(waves[direction], -1, axis))
            face = flux + xp.roll(flux, -1, axis) - wave * (xp.roll(u, -1, axis) - u)
            change = change + xp.roll(face, 1, axis) - face
        u = u + CFL / 2 / waves.max() * change
        return u

    return step


def numba_stepper(numba: Any, state: np.ndarray) -> Callable[[], Any]:
    """The same scheme as one fused, parallel loop over a padded array, as we run it."""
    jit = {"fastmath": True, "error_model": "numpy"}
    one, half = np.float32(1), np.float32(0.5)

    @numba.njit(inline="always", **jit)
    def primitives(q: tuple[float, ...]) -> tuple[float, ...]:
        volume = one / q[0]
        vx, vy = q[1] * volume, q[2] * volume
        p = (GAMMA - one) * (q[3] - half * (q[1] * vx + q[2] * vy))
        return vx, vy, p, np.sqrt(GAMMA * p * volume)

    @numba.njit(inline="always", **jit)
    def inflow(
        u: np.ndarray, j: int, i: int, own: Any, own_wave: float, nx: float, ny: float
    ) -> Any:
        q = u[0, j, i], u[1, j, i], u[2, j, i], u[3, j, i]
        vx, vy, p, sound = primitives(q)
        normal = vx * nx + vy * ny
        wave = max(own_wave, abs(normal) + sound)
        return (
            wave * (q[0] - own[0]) + q[0] * normal,
            wave * (q[1] - own[1]) + q[1] * normal + p * nx,
            wave * (q[2] - own[2]) + q[2] * normal + p * ny,
            wave * (q[3] - own[3]) + (q[3] + p) * normal,
        )

    @numba.njit(parallel=True, **jit)
    def advance(u: np.ndarray, out: np.ndarray, dt_over_h: float) -> float:
        cells, zero, scale = u.shape[1] - 2, np.float32(0), half * dt_over_h
        for k in range(4):
            for i in range(cells + 2):
                u[k, 0, i], u[k, -1, i], u[k, i, 0], u[k, i, -1] = (
                    u[k, -2, i],
                    u[k, 1, i],
                    u[k, i, -2],
                    u[k, i, 1],
                )
        fastest = zero
        for j in numba.prange(1, cells + 1):
            row, row_fastest = np.int64(j), zero
            for i in range(1, cells + 1):
                q = u[0, row, i], u[1, row, i], u[2, row, i], u[3, row, i]
                vx, vy, _, sound = primitives(q)
                w = inflow(u, row, i - 1, q, abs(vx) + sound, one, zero)
                e = inflow(u, row, i + 1, q, abs(vx) + sound, -one, zero)
                s = inflow(u, row - 1, i, q, abs(vy) + sound, zero, one)
                n = inflow(u, row + 1, i, q, abs(vy) + sound, zero, -one)
                new = (
                    q[0] + scale * (w[0] + e[0] + s[0] + n[0]),
                    q[1] + scale * (w[1] + e[1] + s[1] + n[1]),
                    q[2] + scale * (w[2] + e[2] + s[2] + n[2]),
                    q[3] + scale * (w[3] + e[3] + s[3] + n[3]),
                )
                out[0, row, i], out[1, row, i], out[2, row, i], out[3, row, i] = new
                vx, vy, _, sound = primitives(new)
                row_fastest = max(row_fastest, max(abs(vx), abs(vy)) + sound)
            fastest = max(fastest, row_fastest)
        return fastest

    u = np.pad(state, [(0, 0), (1, 1), (1, 1)]).astype("float32")
    out = u.copy()
    fastest = advance(u, out, np.float32(0))

    def step() -> np.ndarray:
        nonlocal u, out, fastest
        fastest = advance(u, out, np.float32(CFL / fastest))
        u, out = out, u
        return u[:, 1:-1, 1:-1]

    return step


def compare_euler(
    report: Report,
    dev: mc.Device,
    cells: int,
    peer: str,
    make: Callable[[np.ndarray], Any],
    target: float,
) -> None:
    state = euler.exact(cells, 0)
    solver, their_step = euler.Solver(dev, state, end_time=1e9), make(state)
    solver.two_steps.run(repeat=CHECKED_STEPS // 2)
    *_, theirs = (their_step() for _ in range(CHECKED_STEPS))
    on_gpu = dev.backend == "cuda"
    mc.testing.assert_close(solver.state, theirs.get() if on_gpu else theirs)
    steps = 100 if on_gpu or cells <= 128 else 2
    ours, theirs = in_turns(
        on_host(lambda: solver.two_steps.run(repeat=steps // 2), 2, dev.synchronize),
        (on_cuda if on_gpu else on_host)(their_step, max(steps // 4, 1)),
        rounds=5,
    )
    place = "NVIDIA" if on_gpu else "CPU"
    report.times(f"{place} Euler step, {cells}^2 cells", ours / steps, peer, theirs, target)


def run(report: Report) -> None:
    if (dev := report.device("cuda")) and (cupy := report.peer("cupy")):
        for cells in (128, 2048):
            compare_euler(report, dev, cells, "CuPy", lambda state: array_stepper(cupy, state), 5)
        if torch := report.peer("torch"):
            run_reduction(report, dev, torch)
            run_stencil(report, dev, torch)
    if (dev := report.device("cpu")) and (numba := report.peer("numba")):
        for cells in (128, 2048):
            compare_euler(report, dev, cells, "NumPy", lambda state: array_stepper(np, state), 5)
            compare_euler(
                report, dev, cells, "parallel Numba", lambda state: numba_stepper(numba, state), 1
            )
