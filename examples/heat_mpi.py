"""heat.py on several ranks: `mpiexec -n 2 python examples/heat_mpi.py`.

Each rank holds a band of rows, with one more row above and below. Those are the square's edge, or
a copy of a neighbour's row that is renewed after each step.
"""

import argparse
import os

import numpy as np
from heat import DIFFUSION_NUMBER, exact, make_step
from mpi4py import MPI

import mtlcompute as mc


def shift(comm: MPI.Comm, row: mc.Buffer, to: int, halo: mc.Buffer, source: int, direct: bool):
    """Sends `row` to one rank, and fills `halo` from another."""
    if direct:
        row.device.synchronize()  # MPI knows nothing of the device's queue
        comm.Sendrecv(row, to, recvbuf=halo, source=source)
    else:
        received = np.empty(halo.shape, halo.dtype)
        comm.Sendrecv(row.numpy(), to, recvbuf=received, source=source)
        if source != MPI.PROC_NULL:
            halo[...] = received


def solve(comm: MPI.Comm, dev: mc.Device, cells: int, steps: int, direct: bool):
    """The whole field on rank 0, and None on the others."""
    rows = np.array_split(np.arange(1, cells), comm.size)[comm.rank]
    above = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
    below = comm.rank + 1 if comm.rank + 1 < comm.size else MPI.PROC_NULL
    field = exact(cells, 0).astype(np.float32)
    u = dev.array(field[rows[0] - 1 : rows[-1] + 2])
    scratch = u.copy()
    step = make_step(dev)
    for _ in range(steps):
        step(u, scratch)
        u, scratch = scratch, u
        shift(comm, u[1], above, u[-1], below, direct)
        shift(comm, u[-2], below, u[0], above, direct)
    bands = comm.gather(u[1:-1].numpy())
    return np.vstack([field[:1], *bands, field[-1:]]) if comm.rank == 0 else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=64)
    parser.add_argument("--steps", type=int, default=1024)
    parser.add_argument("--device", default=os.environ.get("MTLCOMPUTE_DEVICE"))
    parser.add_argument(
        "--halos",
        choices=["direct", "staged"],
        help="direct passes Buffers to MPI, which on an NVIDIA GPU must be CUDA-aware; staged "
        "copies through the host. The default is direct where memory is unified.",
    )
    parser.add_argument("--save", metavar="FILE.npy", help="where to write the field")
    options = parser.parse_args()
    comm = MPI.COMM_WORLD
    if options.cells <= comm.size or options.steps < 0:
        parser.error("--cells must exceed the number of ranks, and --steps must not be negative")
    dev = mc.Device(options.device or f"{mc.Device().backend}:local-rank")
    direct = options.halos == "direct" if options.halos else dev.info.unified_memory
    u = solve(comm, dev, options.cells, options.steps, direct)
    if u is not None:
        time = options.steps * DIFFUSION_NUMBER / options.cells**2
        error = np.abs(u - exact(options.cells, time)).max()
        print(f"{comm.size} x {dev.name}: largest error {error:.2e} at t = {time:.3g}")
        if options.save:
            np.save(options.save, u)


if __name__ == "__main__":
    main()
