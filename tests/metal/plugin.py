"""The pytest plugin for runs through the double."""

import ctypes
import os
from pathlib import Path

import pytest

import mtlcompute as mc


def pytest_collection_modifyitems(items):
    """Leaves out the tests that take no device, which `make test` has run."""
    here = Path(__file__).parent
    items[:] = [i for i in items if "mtl_device" in i.fixturenames or i.path.parent == here]


@pytest.fixture(scope="session", autouse=True)
def _no_leaks():
    """The double also checks at exit, but a parallel run would not notice that."""
    yield
    mc.Device("metal").synchronize()
    ctypes.CDLL(os.environ["_MTLCOMPUTE_METAL_DOUBLE"]).mc_double_check_leaks()
