"""A PyFR time step on our CUDA device, against PyFR's own CUDA backend, by the wall clock."""

import atexit
import importlib
import os
import site
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import mtlcompute.pyfr
from benchmarks.harness import Report, Timer, in_turns

TAYLOR_GREEN_CELLS = 28  # PyFR takes most of a millisecond to set up each element
TAYLOR_GREEN = """
[backend]
precision = single

[constants]
gamma = 1.4
mu = 0.000625
Pr = 0.71

[solver]
system = navier-stokes
order = 3

[solver-time-integrator]
scheme = rk4
controller = none
dt = 0.0012
tend = 20

[solver-interfaces]
riemann-solver = rusanov
ldg-beta = 0.5
ldg-tau = 0.1

[solver-interfaces-quad]
flux-pts = gauss-legendre

[solver-elements-hex]
soln-pts = gauss-legendre

[soln-ics]
rho = 1
u = sin(x) * cos(y) * cos(z)
v = -cos(x) * sin(y) * cos(z)
w = 0
p = 8 + (cos(2*x) + cos(2*y)) * (cos(2*z) + 2) / 16
"""


def show_pyfr_the_cuda_libraries() -> None:
    """It looks for names without a version, which drivers and NVIDIA's wheels may lack."""
    os.environ.setdefault("PYFR_CUDA_LIBRARY_PATH", "libcuda.so.1")
    for name in ("nvrtc", "cublasLt"):
        for folder in site.getsitepackages():
            for path in Path(folder).glob(f"nvidia/*/lib/lib{name}.so.*"):
                os.environ.setdefault(f"PYFR_{name.upper()}_LIBRARY_PATH", str(path))


def make_solver(backend: str, mesh: Path, config: str) -> Any:
    from mpi4py import MPI
    from pyfr.backends import get_backend
    from pyfr.inifile import Inifile
    from pyfr.readers.native import NativeReader
    from pyfr.solvers import get_solver

    if not MPI.Is_initialized():
        MPI.Init_thread()
        atexit.register(MPI.Finalize)
    cfg = Inifile(config)
    cfg.set("backend-mtlcompute", "device", "cuda")
    return get_solver(get_backend(backend, cfg), NativeReader(str(mesh)).mesh, None, cfg)


def step_timer(solver: Any, steps: int) -> Timer:
    """PyFR waits for the device at the end of every step."""
    dt = solver.cfg.getfloat("solver-time-integrator", "dt")

    def sample() -> float:
        taken, start = solver.nacptsteps, time.perf_counter()
        solver.advance_to(solver.tcurr + (steps - 0.5) * dt)
        return (time.perf_counter() - start) / (solver.nacptsteps - taken)

    return sample


def compare(report: Report, work: str, ours: Any, theirs: Any, steps: int, target: float) -> None:
    start = theirs.soln[0].copy()
    times = in_turns(step_timer(ours, steps), step_timer(theirs, steps))
    end = theirs.soln[0]
    difference = np.linalg.norm(ours.soln[0] - end) / np.linalg.norm(end - start)
    if not difference < 1e-2:
        raise AssertionError(f"{work}: the solutions differ by {difference:.1e} of their change")
    work = f"{work}; solutions differ by {difference:.0e} of their change"
    report.times(work, times[0], "PyFR's CUDA backend", times[1], target)


def write_cases(folder: Path) -> list[tuple[str, Path, str, int, float]]:
    """The name, mesh, configuration, steps in a sample and target of each."""
    vortex = importlib.import_module("examples.pyfr_vortex")
    small, large = folder / "vortex.pyfrm", folder / "taylor-green.pyfrm"
    vortex.write_vortex_mesh(small)
    cells = (TAYLOR_GREEN_CELLS,) * 3
    faces = vortex.box_faces(cells)
    vortex.write_mesh(large, [vortex.box(cells)], faces, lambda ijk: ijk * 2 * np.pi / cells)
    return [
        ("RK4 step, Euler vortex, 20^2 quadrilaterals", small, vortex.vortex_config(20), 400, 1),
        (
            f"RK4 step, Taylor-Green vortex, {cells[0]}^3 hexahedra",
            large,
            TAYLOR_GREEN,
            25,
            1 / 1.1,
        ),
    ]


def run(report: Report) -> None:
    if not (report.device("cuda") and report.peer("pyfr.__main__")):
        return
    mtlcompute.pyfr.register()
    show_pyfr_the_cuda_libraries()
    with tempfile.TemporaryDirectory() as folder:
        for work, mesh, config, steps, target in write_cases(Path(folder)):
            ours, theirs = (make_solver(name, mesh, config) for name in ("mtlcompute", "cuda"))
            compare(report, work, ours, theirs, steps, target)
