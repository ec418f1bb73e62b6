"""The pytest plugin for runs under the sanitizers."""

import ctypes
import gc
import os
from pathlib import Path

import pytest

import mtlcompute as mc


@pytest.fixture(scope="session", autouse=True)
def _no_leaks():
    assert "sanitize" in mc._core.__file__, "the ordinary build was imported"
    # ASan cannot start under the compiler's memory limit, so child processes do without it, and
    # those that are Python get the ordinary build.
    del os.environ["LD_PRELOAD"]
    checkout = Path(__file__).parents[2]
    os.environ["PYTHONPATH"], mc.__file__ = str(checkout), str(checkout / "mtlcompute/__init__.py")
    yield
    gc.collect()
    assert ctypes.CDLL(None).__lsan_do_recoverable_leak_check() == 0, "see the report above"
