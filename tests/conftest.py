import dataclasses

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
