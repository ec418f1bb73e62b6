import numpy as np
import pytest


@pytest.fixture(scope="session")
def dev(mtl_device):
    return mtl_device


@pytest.fixture
def rng():
    return np.random.default_rng(2026)
