"""Tiny flows with exact solutions. As a program, it is one rank of the shear wave."""

import atexit
import sys
from pathlib import Path

import numpy as np
from pyfr_vortex import box, box_faces, write_mesh

# isort: split
from mpi4py import MPI
from pyfr.backends import get_backend
from pyfr.inifile import Inifile
from pyfr.readers.native import NativeReader
from pyfr.solvers import get_solver

import mtlcompute.pyfr

HALVES = [[0, 1, 2], [0, 2, 3]]
PRISMS = [[0, 1, 2, 4, 5, 6], [0, 2, 3, 4, 6, 7]]
# Corner 8 is the cube's centre. Only its top and bottom are cut, as for the prisms.
PYRAMIDS = [[0, 4, 5, 1, 8], [1, 5, 6, 2, 8], [2, 6, 7, 3, 8], [3, 7, 4, 0, 8]]
TETRAHEDRA = [[0, 1, 2, 8], [0, 2, 3, 8], [4, 6, 5, 8], [4, 7, 6, 8]]

VISCOSITY, SHEAR = 0.1, 0.05
COMMON = {
    "backend": {"precision": "single"},
    "constants": {"gamma": 1.4, "mu": VISCOSITY, "Pr": 0.72},
    "solver-interfaces": {"riemann-solver": "rusanov", "ldg-beta": 0.5, "ldg-tau": 0.1},
    "solver-interfaces-line": {"flux-pts": "gauss-legendre"},
    "solver-interfaces-quad": {"flux-pts": "gauss-legendre"},
    "solver-interfaces-tri": {"flux-pts": "williams-shunn"},
    "solver-elements-tri": {"soln-pts": "williams-shunn"},
    "solver-elements-quad": {"soln-pts": "gauss-legendre"},
    "solver-elements-hex": {"soln-pts": "gauss-legendre"},
    "solver-elements-tet": {"soln-pts": "shunn-ham"},
    "solver-elements-pri": {"soln-pts": "williams-shunn~gauss-legendre"},
    "solver-elements-pyr": {"soln-pts": "gauss-legendre"},
}


def cut(cells, pieces):
    return cells[:, pieces].reshape(-1, len(pieces[0]), cells.shape[-1])


def mixed_box(cells):
    """A box whose slabs along x take turns at each kind of element, and its faces."""
    whole, faces = box(cells), box_faces(cells)
    slab = whole[:, 0, 0] % len(cells)
    if len(cells) == 2:
        return [whole[slab == 0], cut(whole[slab == 1], HALVES)], faces
    centred = np.concatenate([whole, whole.mean(axis=1, keepdims=True)], axis=1)[slab == 2]
    for name in ("periodic_2_l", "periodic_2_r"):
        (squares,) = faces[name]
        is_cut = squares[:, 0, 0] % 3 > 0
        faces[name] = [squares[~is_cut], cut(squares[is_cut], HALVES)]
    pieces = cut(whole[slab == 1], PRISMS), cut(centred, PYRAMIDS), cut(centred, TETRAHEDRA)
    return [whole[slab == 0], *pieces], faces


def configure(*layers):
    cfg = Inifile()
    for layer in (COMMON, *layers):
        for section, options in layer.items():
            for option, value in options.items():
                cfg.set(section, option, value)
    return cfg


def make_backend(cfg):
    if not MPI.Is_initialized():
        MPI.Init_thread()
        atexit.register(MPI.Finalize)
    mtlcompute.pyfr.register()
    return get_backend("mtlcompute", cfg)


def solve(mesh, *layers):
    cfg = configure(*layers)
    solver = get_solver(make_backend(cfg), NativeReader(str(mesh)).mesh, None, cfg)
    solver.run()
    return solver


def points_and_state(solver):
    """Both have a column for each solution point."""

    def columns(arrays):
        return np.hstack([a.swapaxes(0, 1).reshape(a.shape[1], -1) for a in arrays])

    return columns(solver.system.ele_ploc_upts), columns(solver.soln).astype(np.float64)


def write_channel(path, ndim):
    """Periodic, but for walls at y = 0 and y = pi."""
    cells = (4, 4) if ndim == 2 else (3, 4, 3)
    elements, faces = mixed_box(cells)
    faces["wall"] = faces.pop("periodic_1_l") + faces.pop("periodic_1_r")
    write_mesh(path, elements, faces, lambda corners: corners * np.pi / 4)
    return path


# Viscosity alone damps u = sin(y). The heat that it makes is of second order in SHEAR.
SHEAR_WAVE = {
    "solver": {"system": "navier-stokes", "order": 3},
    "solver-time-integrator": {
        "scheme": "rk45",
        "controller": "pi",
        "atol": 2e-6,
        "rtol": 2e-6,
        "dt": 0.25,
        "tend": 0.5,
    },
    "soln-ics": {"rho": 1, "u": f"{SHEAR} * sin(y)", "v": 0, "w": 0, "p": 1},
    "soln-bcs-wall": {"type": "no-slp-adia-wall"},
}


def shear_wave_error(points, velocity, time):
    """As a share of how far the wave has decayed."""
    decay = np.exp(-VISCOSITY * time)
    return np.abs(velocity - SHEAR * decay * np.sin(points[1])).max() / (SHEAR * (1 - decay))


if __name__ == "__main__":
    from mtlcompute.pyfr._backend import Backend

    mesh, halos = Path(sys.argv[1]), sys.argv[2]
    if halos == "staged":  # as for a GPU, wherever this runs
        Backend.mpi_reaches_device = property(lambda self: False, lambda self, value: None)
    solver = solve(mesh, SHEAR_WAVE, {"backend-mtlcompute": {"products": "dense"}})
    if parts := MPI.COMM_WORLD.gather(np.vstack(points_and_state(solver))):
        np.save(mesh.with_name(f"{halos}.npy"), np.hstack(parts))
