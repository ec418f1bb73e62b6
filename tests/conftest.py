import dataclasses
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import mtlcompute as mc


@pytest.fixture(scope="session")
def dev(mtl_device):
    return mtl_device


@pytest.fixture
def rng():
    return np.random.default_rng(2026)


@pytest.fixture
def pretend(dev, monkeypatch):
    """Makes an operator's module plan for other hardware, whose kernels then run on `dev`."""
    planners = []

    def change(module, **changes):
        real = mc._devices.traits(dev)
        if any(
            changes.get(n) and not getattr(real, n) for n in ("simd_reductions", "simd_matrices")
        ):
            pytest.skip(f"{dev!r} lacks that feature")
        monkeypatch.setattr(module, "traits", lambda _: dataclasses.replace(real, **changes))
        planners.append(module._plan)
        module._plan.cache_clear()

    yield change
    for planner in planners:
        planner.cache_clear()


@pytest.fixture
def run_python(tmp_path):
    """Runs a program in a new interpreter, with `np` and `mc` imported, and returns its result."""

    def run(program, *, check=True, timeout=120, **environment):
        result = subprocess.run(
            [
                sys.executable,
                "-c",
                "import numpy as np, mtlcompute as mc\n" + textwrap.dedent(program),
            ],
            env=os.environ | {"PYTHONPATH": str(Path(mc.__file__).parents[1])} | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def other_device(dev):
    return mc.Device("check" if dev.backend == "cpu" else "cpu")


@pytest.fixture(scope="session")
def axpy(dev):
    return dev.pointwise("scalar T a, in T x, inout T y", "y += a * x;", name="axpy")
