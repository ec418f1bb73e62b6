"""The pytest plugin for runs through the double."""

import ctypes
import os

import pytest

import mtlcompute as mc


@pytest.fixture(scope="session", autouse=True)
def _no_leaks():
    """The double also checks at exit, but a parallel run would not notice that."""
    yield
    mc.Device("metal").synchronize()
    ctypes.CDLL(os.environ["_MTLCOMPUTE_METAL_DOUBLE"]).mc_double_check_leaks()
