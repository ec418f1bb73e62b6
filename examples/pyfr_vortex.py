"""PyFR's solver on any device: an isentropic vortex crosses a periodic box and comes back.

This writes a mesh and a configuration, runs `python -m mtlcompute.pyfr` on them, and compares the
density with the exact solution. It needs the extra `[pyfr]` and an MPI library.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pyfr.__main__  # noqa: F401 (first, so that importing the rest does not start MPI)
from pyfr.partitioners.base import BasePartitioner, write_partitioning
from pyfr.progress import NullProgressSequence
from pyfr.readers.gmsh import GmshReader

SIDE = 20  # of the box, which the vortex crosses at unit speed
CELLS, ORDER = 20, 3
GAMMA, MACH, STRENGTH, RADIUS = 1.4, 0.4, 13.5, 1.5
TOLERANCE = 2e-4

# Gmsh's element types by dimension and number of corners, and its order of a cell's corners.
GMSH_TYPES = {(1, 2): 1, (2, 3): 2, (2, 4): 3, (3, 4): 4, (3, 8): 5, (3, 6): 6, (3, 5): 7}
SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
CORNERS = {1: [(0,), (1,)], 2: SQUARE, 3: [(*xy, z) for z in (0, 1) for xy in SQUARE]}


def box(cells):
    """A grid of quadrilaterals or hexahedra, x fastest, as the corners of each."""
    origins = np.indices(cells[::-1]).reshape(len(cells), -1)[::-1].T
    return origins[:, None] + CORNERS[len(cells)]


def box_faces(cells):
    """Names the opposite sides of a box as periodic pairs."""
    faces = {}
    for axis, is_far in itertools.product(range(len(cells)), (0, 1)):
        side = box(cells[:axis] + cells[axis + 1 :])
        name = f"periodic_{axis}_{'lr'[is_far]}"
        faces[name] = [np.insert(side, axis, is_far * cells[axis], axis=2)]
    return faces


def write_mesh(path, elements, faces, place):
    """`elements` and each of `faces` list arrays of corners, which `place` maps to positions."""
    ndim = elements[0].shape[-1]
    groups = [(ndim, "fluid", elements)] + [(ndim - 1, *named) for named in faces.items()]
    blocks = [(dim, tag, b) for tag, (dim, _, group) in enumerate(groups, 1) for b in group]
    corners = np.concatenate([block.reshape(-1, ndim) for *_, block in blocks])
    nodes, numbers = np.unique(corners, axis=0, return_inverse=True)
    numbers = iter(numbers.ravel() + 1)
    records = [
        [GMSH_TYPES[dim, block.shape[1]], 2, tag, tag, *itertools.islice(numbers, block.shape[1])]
        for dim, tag, block in blocks
        for _ in block
    ]
    positions = np.pad(place(nodes), [(0, 0), (0, 3 - ndim)])
    sections = {
        "PhysicalNames": [(dim, tag, f'"{name}"') for tag, (dim, name, _) in enumerate(groups, 1)],
        "Nodes": [(number, *position) for number, position in enumerate(positions, 1)],
        "Elements": [(number, *record) for number, record in enumerate(records, 1)],
    }
    lines = ["$MeshFormat", "2.2 0 8", "$EndMeshFormat"]
    for name, rows in sections.items():
        lines += [f"${name}", str(len(rows)), *(" ".join(map(str, r)) for r in rows), f"$End{name}"]
    gmsh = path.with_suffix(".msh")
    gmsh.write_text("\n".join(lines) + "\n")
    with gmsh.open() as file:
        GmshReader(file, NullProgressSequence()).write(str(path), 1e-5)


class Strips(BasePartitioner):
    """Deals out elements in order. A real mesh deserves `pyfr partition` and METIS."""

    name = "strips"
    has_part_weights = has_multiple_constraints = True
    dflt_opts = int_opts = enum_opts = ()

    def _partition_graph(self, graph, partwts):
        count = len(graph.vwts)
        return np.arange(count, dtype=np.int32) * len(partwts) // count


def partition(path, ranks):
    with h5py.File(path, "r+") as mesh:
        parts = Strips([1] * ranks).partition(mesh, NullProgressSequence())
        write_partitioning(mesh, str(ranks), parts)


def write_vortex_mesh(path):
    cells = CELLS, CELLS
    write_mesh(path, [box(cells)], box_faces(cells), lambda ij: (ij / CELLS - 0.5) * SIDE)


def vortex_config(end_time):
    bump = f"exp((1 - x*x - y*y) / {2 * RADIUS**2})"
    swirl = f"{STRENGTH / (2 * np.pi * RADIUS)} * {bump}"
    temperature = f"1 - {(GAMMA - 1) / 2 * (MACH * RADIUS) ** 2} * pow({swirl}, 2)"
    return f"""
[backend]
precision = single

[constants]
gamma = {GAMMA}

[solver]
system = euler
order = {ORDER}

[solver-time-integrator]
scheme = rk4
controller = none
dt = 0.005
tend = {end_time}

[solver-interfaces]
riemann-solver = rusanov

[solver-interfaces-line]
flux-pts = gauss-legendre

[solver-elements-quad]
soln-pts = gauss-legendre

[soln-ics]
rho = pow({temperature}, {1 / (GAMMA - 1)})
u = y * {swirl}
v = 1 - x * {swirl}
p = pow({temperature}, {GAMMA / (GAMMA - 1)}) / {GAMMA * MACH**2}
"""


def exact_density(time):
    """At each element's solution points."""
    gauss = (np.polynomial.legendre.leggauss(ORDER + 1)[0] + 1) / 2
    points = box((CELLS, CELLS))[:, :1] + [(x, y) for y in gauss for x in gauss]
    offsets = (points / CELLS * SIDE - (0, time)) % SIDE - SIDE / 2
    bump = np.exp((1 - (offsets**2).sum(axis=-1)) / (2 * RADIUS**2))
    temperature = 1 - (GAMMA - 1) / 2 * (MACH * STRENGTH * bump / (2 * np.pi)) ** 2
    return temperature ** (1 / (GAMMA - 1))


def solve(folder, end_time, ranks=1):
    """The conserved variables at `end_time`, by element, variable and point."""
    mesh, config = folder / "vortex.pyfrm", folder / "vortex.ini"
    write_vortex_mesh(mesh)
    output = f"dt-out = {end_time}\nbasedir = {folder}\nbasename = vortex-{{t:g}}\n"
    config.write_text(f"{vortex_config(end_time)}\n[soln-plugin-writer]\n{output}")
    command = [sys.executable, "-m", "mtlcompute.pyfr", "run", "-b", "mtlcompute", mesh, config]
    if ranks > 1:
        partition(mesh, ranks)
        command = ["mpiexec", "-n", str(ranks), *command]
    subprocess.run(command, check=True, env=os.environ)
    with h5py.File(folder / f"vortex-{end_time:g}.pyfrs") as solution:
        return solution[f"soln/p{ORDER}-quad"][()]


def density_error(state, time):
    return float(np.sqrt(np.mean((state[:, 0] - exact_density(time)) ** 2)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=float, default=SIDE, help="default: one period, 20")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the files")
    options = parser.parse_args()
    if options.time <= 0 or options.ranks < 1:
        parser.error("--time and --ranks must be positive")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        error = density_error(solve(folder, options.time, options.ranks), options.time)
    print(f"RMS density error at t = {options.time:g}: {error:.3e}")
    if not error <= TOLERANCE:
        sys.exit(f"that is above {TOLERANCE:.0e}")


if __name__ == "__main__":
    main()
