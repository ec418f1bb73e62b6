import os
import subprocess
import sys

import heat
import numpy as np
import pyfr_cases as cases
import pyfr_vortex as vortex
import pytest

pytestmark = pytest.mark.usefixtures("children")


def mpiexec(ranks, *arguments):
    # The environment is Python's copy, without what MPI_Init has added to this process's.
    command = ["mpiexec", "-n", str(ranks), sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, env=os.environ)


@pytest.fixture(params=["direct", "staged"])
def halos(request, dev):
    if request.param == "direct" and not dev.info.unified_memory:
        pytest.skip("needs a CUDA-aware MPI")
    return request.param


@pytest.mark.parametrize("ranks", [2, pytest.param(3, marks=pytest.mark.long)])
def test_heat_is_the_same_on_several_ranks(dev, tmp_path, halos, ranks):
    alone, time = heat.solve(dev, 16, 0.03)
    steps = round(time * 16**2 / heat.DIFFUSION_NUMBER)
    program = heat.__file__.replace("heat.py", "heat_mpi.py")
    saved = tmp_path / "u.npy"
    mpiexec(ranks, program, "--cells", 16, "--steps", steps, "--halos", halos, "--save", saved)
    np.testing.assert_allclose(np.load(saved), alone, rtol=0, atol=2e-7)


def test_the_vortex_is_right_and_the_same_on_two_ranks(tmp_path):
    one, two = (vortex.solve(tmp_path, 0.5, ranks) for ranks in (1, 2))
    assert vortex.density_error(one, 0.5) < 2e-4 < vortex.density_error(one, 0.49)
    # A shared face is computed from both sides, and each rank chooses its own products.
    np.testing.assert_allclose(two, one, rtol=1e-5, atol=2e-5)


def test_navier_stokes_is_the_same_on_two_ranks(dev, tmp_path, halos):
    def in_order(columns):
        return columns[:, np.lexsort(columns[:2].round(6))]

    mesh = cases.write_channel(tmp_path / "channel.pyfrm", 2)
    vortex.partition(mesh, 2)
    options = {"backend-mtlcompute": {"products": "dense"}}
    one = np.vstack(cases.points_and_state(cases.solve(mesh, cases.SHEAR_WAVE, options)))
    mpiexec(2, cases.__file__, mesh, halos)
    two = np.load(tmp_path / f"{halos}.npy")
    np.testing.assert_allclose(in_order(two), in_order(one), atol=2e-5)
